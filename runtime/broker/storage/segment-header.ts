import { HEADER_BYTES } from './log-files.ts';
import type { OpenFiles } from './open-files.ts';
import { VOLUME_FORMAT } from '../model/shard-state.ts';

const MAGIC = 'SLUICELG';

/** A header has a magic value, and then the volume format as a u32. Release 0.1 refuses any format but 1. */
export function headerOf(format: number): Buffer {
  const header = Buffer.alloc(HEADER_BYTES, MAGIC);
  header.writeUInt32BE(format, MAGIC.length);
  return header;
}

/** Returns the format in a file's header, or nothing if the header is damaged. `identity.json` tells of later formats. */
export async function readFormat(files: OpenFiles, path: string): Promise<number | undefined> {
  const header = Buffer.alloc(HEADER_BYTES);
  await files.read(path, header, 0);
  return [1, VOLUME_FORMAT].find((format) => header.equals(headerOf(format)));
}

export async function writeFormat(files: OpenFiles, path: string, format: number): Promise<void> {
  const file = await files.get(path);
  await file.write(headerOf(format), 0, HEADER_BYTES, 0);
  await file.datasync();
}
