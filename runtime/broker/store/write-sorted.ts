import { MemoryIndex } from '../index/memory-index.ts';
import type { LogFile } from '../storage/log-files.ts';
import { visitFrames } from '../storage/sorted-file.ts';
import type { LiveParts } from './live-records.ts';

/**
 * Puts a file with these sound frames in the place of consecutive files, if `mayReplace` agrees once it is written.
 * With no frames, it deletes them. Tells whether it did either.
 */
export async function writeSorted(
  { catalog, indexes }: LiveParts,
  old: readonly LogFile[],
  batches: AsyncIterable<Buffer>,
  mayReplace: () => Promise<boolean>,
): Promise<boolean> {
  const index = new MemoryIndex(true);
  await using writer = await catalog.createSorted({ start: old[0]!.start, end: old.at(-1)!.end });
  for await (const frames of batches) {
    visitFrames(frames, writer.position, (bytes, at, offset, position) =>
      index.add(bytes, at, offset, position),
    );
    await writer.append(frames);
  }
  if (!(await mayReplace()) || !old.every((file) => catalog.has(file))) return false;
  let writeIndex: (() => Promise<void>) | undefined;
  const isEmpty = writer.position === 0;
  // A sorted file with no frame would look like one that was cut short.
  if (isEmpty) for (const file of old) await catalog.discard(file);
  else await catalog.replace(old, writer, (made) => (writeIndex = indexes.add(made, index)));
  await indexes.sweep((range) => catalog.isIndexed(range));
  await writeIndex?.();
  return isEmpty ? catalog.fileAt(old[0]!.start).kind === 'empty' : writeIndex !== undefined;
}
