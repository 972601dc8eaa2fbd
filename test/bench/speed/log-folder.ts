import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';

/** The bytes in a folder's files whose names end so. A file may go while they are counted. */
export function bytesIn(folder: string, ending = '') {
  return readdirSync(folder)
    .filter((name) => name.endsWith(ending))
    .reduce((sum, name) => sum + (statSync(join(folder, name), { throwIfNoEntry: false })?.size ?? 0), 0);
}
