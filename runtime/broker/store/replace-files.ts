import { MemoryIndex } from '../index/memory-index.ts';
import { visitRecords } from '../model/record.ts';
import type { LogFile } from '../storage/log-files.ts';
import { visitFrames } from '../storage/sorted-file.ts';
import type { LiveParts } from './live-records.ts';

interface Replacement {
  /** A `log` file can take the place of a gap only. */
  readonly kind: 'log' | 'sorted';
  /** These have sound frames for a sorted file, and every record of the range for a `log` one. */
  readonly batches: AsyncIterable<Buffer>;
  /** This is asked once the file is written. */
  readonly mayReplace: () => Promise<boolean>;
}

/** Puts a new file in the place of consecutive files, or deletes them if it would be empty. Tells whether it did either. */
export async function replaceFiles(
  { catalog, indexes }: LiveParts,
  old: readonly LogFile[],
  { kind, batches, mayReplace }: Replacement,
): Promise<boolean> {
  const { start } = old[0]!;
  const index = new MemoryIndex(kind === 'sorted');
  await using writer = await catalog.createFile({ start, end: old.at(-1)!.end });
  for await (const batch of batches) {
    if (kind === 'sorted') visitFrames(batch, writer.position, index.add.bind(index));
    else
      visitRecords(batch, start + writer.position, (bytes, at, offset) =>
        index.add(bytes, at, offset, offset - start),
      );
    await writer.append(batch);
  }
  if (!(await mayReplace()) || !old.every((file) => catalog.has(file))) return false;
  let writeIndex: (() => Promise<void>) | undefined;
  const isEmpty = writer.position === 0;
  // A sorted file with no frame would look like one that was cut short.
  if (isEmpty) for (const file of old) await catalog.discard(file);
  else await catalog.replace(old, kind, writer, (made) => (writeIndex = indexes.add(made, index)));
  await sweepIndexes({ catalog, indexes });
  await writeIndex?.();
  return isEmpty ? catalog.fileAt(start).kind === 'empty' : writeIndex !== undefined;
}

/** Deletes the indexes of files that are gone. */
export function sweepIndexes({ catalog, indexes }: Pick<LiveParts, 'catalog' | 'indexes'>): Promise<void> {
  return indexes.sweep((range) => catalog.isIndexed(range));
}
