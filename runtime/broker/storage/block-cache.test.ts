import { expect, test } from 'vitest';
import { BlockCache } from './block-cache.ts';

const BLOCK = 256 * 1024;
const file = Buffer.from(Uint32Array.from({ length: BLOCK }, (_, at) => at).buffer);
const open = (read = async (from, into) => void file.copy(into, 0, from)) => new BlockCache(2 * BLOCK, read);
const copy = (cache, offset) => {
  const into = Buffer.alloc(8);
  return cache.copy(offset, into) ? into : undefined;
};

test('it gives bytes across blocks, and none of a block that has made way', async () => {
  const cache = open();
  for (const block of [0, 1, 2]) await cache.load(block * BLOCK, file.length);

  expect(copy(cache, 2 * BLOCK - 4)).toEqual(file.subarray(2 * BLOCK - 4, 2 * BLOCK + 4));
  expect(copy(cache, BLOCK - 4)).toBeUndefined();
});

test('it keeps no block that is still being written, failed, or was on its way when the log was cut', async () => {
  const [unwritten, failed, cut] = [open(), open(() => Promise.reject(new Error('EMFILE'))), open()];

  await unwritten.load(0, BLOCK - 1);
  await failed.load(0, BLOCK);
  const loading = cut.load(0, BLOCK);
  cut.clear();
  await loading;

  expect([unwritten, failed, cut].map((cache) => copy(cache, 0))).toEqual([undefined, undefined, undefined]);
});
