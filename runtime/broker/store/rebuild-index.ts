import { MemoryIndex } from '../index/memory-index.ts';
import { DamagedLogError, visitRecords } from '../model/record.ts';
import type { LogFile } from '../storage/log-files.ts';
import { findSoundRecord, readSound } from '../storage/recovery.ts';
import { DamagedFileError, isLost } from '../storage/repairs.ts';
import type { Repairs } from '../storage/repairs.ts';
import { scanFrames } from '../storage/sorted-file.ts';
import type { Files } from './record-files.ts';

export interface Source extends Files {
  readonly repairs: Repairs;
}

/** Makes a file's index from its records. It throws if the file is replaced meanwhile. */
export async function rebuildIndex(source: Source, file: LogFile): Promise<MemoryIndex> {
  const { catalog } = source;
  const index = new MemoryIndex(file.kind === 'sorted');
  const checkKept = (): void => {
    if (!catalog.has(file)) throw new DamagedFileError(file.start, file, 0);
  };
  checkKept();
  if (file.kind === 'sorted')
    await scanFrames(catalog.sourceOf(file), file, (bytes, at, offset, position) =>
      index.add(bytes, at, offset, position),
    );
  for (let from = file.start; file.kind === 'log' && from < file.end;) {
    const { records, next } = await readPassingLosses(source, file, from, file.end);
    visitRecords(records, from, (bytes, at, offset) => index.add(bytes, at, offset, offset - file.start));
    from = next;
  }
  checkKept();
  return index;
}

/** Reads some records of a `log` file, or none if the first is lost for good. */
export async function readPassingLosses(
  { catalog, repairs }: Source,
  file: LogFile,
  from: number,
  to: number,
): Promise<{ records: Buffer; next: number }> {
  const source = catalog.sourceOf(file);
  try {
    const records = await repairs.heal(async () => {
      const sound = await readSound(source, from, to);
      if (sound.length > 0) return sound;
      throw catalog.isInLog(file)
        ? new DamagedLogError(from)
        : new DamagedFileError(from, file, from - file.start);
    });
    return { records, next: from + records.length };
  } catch (error) {
    if (!isLost(error)) throw error;
    return { records: Buffer.alloc(0), next: await findSoundRecord(source, from + 1, to) };
  }
}
