import { MemoryIndex } from '../index/memory-index.ts';
import { DamagedLogError, visitRecords } from '../model/record.ts';
import type { LogFile } from '../storage/log-files.ts';
import { findSoundRecord, readDespiteContent, readSound } from '../storage/recovery.ts';
import { DamagedFileError, UnrepairedError } from '../storage/repairs.ts';
import type { Repairs } from '../storage/repairs.ts';
import { scanFrames } from '../storage/sorted-file.ts';
import type { Files } from './record-files.ts';

export interface Source extends Files {
  readonly repairs: Repairs;
}

/**
 * Makes a file's index from its records. It throws if the file is replaced meanwhile. `onIncomplete` is called if a
 * sorted file has damage, which nothing could find again without its entry.
 */
export async function rebuildIndex(
  source: Source,
  file: LogFile,
  onIncomplete: () => Promise<void>,
): Promise<MemoryIndex> {
  const { catalog } = source;
  const index = new MemoryIndex(file.kind === 'sorted');
  const checkKept = (): void => {
    if (!catalog.has(file)) throw new DamagedFileError(file.start, file, 0);
  };
  checkKept();
  let isWhole = true;
  for (let next = file.kind === 'sorted' ? 0 : undefined; next !== undefined;) {
    const scanned = await scanFrames(catalog.sourceOf(file), file, next, (bytes, at, offset, position) =>
      index.add(bytes, at, offset, position),
    );
    [next, isWhole] = [scanned.next, isWhole && scanned.isWhole];
  }
  for (let from = file.start; file.kind === 'log' && from < file.end;) {
    const { records, next } = await readPassingLosses(source, file, from, file.end);
    visitRecords(records, from, (bytes, at, offset) => index.add(bytes, at, offset, offset - file.start));
    from = next;
  }
  checkKept();
  if (!isWhole) await onIncomplete();
  return index;
}

/** Reads some records of a `log` file for their heads, or none if the first is lost for good. */
export async function readPassingLosses(
  source: Source,
  file: LogFile,
  from: number,
  to: number,
): Promise<{ records: Buffer; next: number }> {
  try {
    const records = await readRepaired(source, file, from, to);
    return { records, next: from + records.length };
  } catch (error) {
    if (!(error instanceof UnrepairedError)) throw error;
    const bytes = source.catalog.sourceOf(file);
    const records = await readDespiteContent(bytes, from, to);
    if (records.length > 0) return { records, next: from + records.length };
    if (!error.isLost) throw error;
    return { records, next: await findSoundRecord(bytes, from + 1, to) };
  }
}

/** Reads at least one sound record of a `log` file. */
export function readRepaired(
  { catalog, repairs }: Source,
  file: LogFile,
  from: number,
  to: number,
): Promise<Buffer> {
  return repairs.heal(async () => {
    const sound = await readSound(catalog.sourceOf(file), from, to);
    if (sound.length > 0) return sound;
    throw catalog.isInLog(file)
      ? new DamagedLogError(from)
      : new DamagedFileError(from, file, from - file.start);
  });
}
