import { readdir } from 'node:fs/promises';
import { expect, test } from 'vitest';
import { newFolder } from '../../../test/support/stored-shard.ts';
import { segmentFile } from '../storage/log-files.ts';
import { OpenFiles } from '../storage/open-files.ts';
import { Indexes } from './indexes.ts';
import { MemoryIndex } from './memory-index.ts';

test.each([
  { isWanted: true, count: 1 },
  { isWanted: false, count: 0 },
])('a sweep before an index is written leaves $count index files', async ({ isWanted, count }) => {
  const folder = await newFolder();
  const indexes = await Indexes.open({ folder, files: new OpenFiles(() => {}), hasRoom: () => true });
  const write = indexes.add(segmentFile(0, 100), new MemoryIndex());

  await indexes.sweep(() => isWanted);
  await write();

  expect(await readdir(folder)).toHaveLength(count);
  expect(indexes.bytes > 0).toBe(isWanted);
});
