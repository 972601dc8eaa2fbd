import { MemoryIndex } from '../index/memory-index.ts';
import type { LogFile } from '../storage/log-files.ts';
import { visitFrames } from '../storage/sorted-file.ts';
import type { LiveParts } from './live-records.ts';

/**
 * Puts a file with these sound frames in the place of consecutive files, if `mayReplace` agrees once it is written.
 * Tells whether it did.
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
  let writeIndex: (() => Promise<void>) | undefined;
  if (await mayReplace())
    await catalog.replace(old, writer, (made) => (writeIndex = indexes.add(made, index)));
  await indexes.sweep((range) => catalog.isIndexed(range));
  await writeIndex?.();
  return writeIndex !== undefined;
}
