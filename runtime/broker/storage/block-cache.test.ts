import { expect, test, vi } from 'vitest';
import { BLOCK_BYTES, BlockCache, LoadPolicy } from './block-cache.ts';

const content = Buffer.from(Uint32Array.from({ length: 2 * BLOCK_BYTES }, (_, at) => at).buffer);

function openFile(stableBytes = content.length) {
  const loaded: number[] = [];
  const read = async (position, into) => {
    loaded.push(position / BLOCK_BYTES);
    content.copy(into, 0, position);
  };
  return { stableBytes, loaded, read };
}

async function readOften(cache, file, number, times = 10) {
  for (let count = 0; count < times; count++) await cache.use(file, number * BLOCK_BYTES)?.loading;
}

test('a block is loaded only after many reads, and the next one with it', async () => {
  const [cache, file] = [new BlockCache(4 * BLOCK_BYTES), openFile()];

  for (const number of [0, 2, 4, 6]) await readOften(cache, file, number, 2);
  expect(file.loaded).toEqual([]);

  await readOften(cache, file, 2);
  expect(file.loaded).toEqual([2, 3]);
  const { bytes, start, end } = cache.find(file, 3 * BLOCK_BYTES + 5)!;
  expect(bytes.equals(content.subarray(start, end))).toBe(true);
  expect(cache.find(openFile(), 3 * BLOCK_BYTES)).toBeUndefined();
});

test('a block that makes way passes on none of its checks, and one that was read ahead waits for its reader', async () => {
  const [cache, file] = [new BlockCache(2 * BLOCK_BYTES), openFile()];
  await readOften(cache, file, 0);
  cache.find(file, 0)!.setChecked(128);

  await readOften(cache, file, 4);

  expect(cache.find(file, 0)).toBeUndefined();
  expect(cache.find(file, 4 * BLOCK_BYTES)!.isChecked(4 * BLOCK_BYTES + 128)).toBe(false);
  expect(cache.find(file, BLOCK_BYTES)).toBeDefined();
});

test('it keeps no bytes that are still being written, and no block that failed', async () => {
  const cache = new BlockCache(4 * BLOCK_BYTES);
  const [growing, failing] = [
    openFile(1000),
    { ...openFile(), read: () => Promise.reject(new Error('EMFILE')) },
  ];

  for (const file of [growing, failing]) await readOften(cache, file, 0);

  expect([cache.find(growing, 0)!.end, growing.loaded]).toEqual([1000, [0]]);
  expect(cache.find(failing, 0)).toBeUndefined();
});

test.each([
  { blocks: 4, loads: true },
  { blocks: 40, loads: false },
])('readers who each pass through $blocks cached blocks load some: $loads', ({ blocks, loads }) => {
  const cache = new BlockCache(16 * BLOCK_BYTES, LoadPolicy.immediate);
  const file = { stableBytes: 100 * BLOCK_BYTES, read: vi.fn<() => undefined>() };

  for (let reader = 0; reader < 100; reader++)
    for (let number = 0; number < blocks; number++) cache.use(file, number * BLOCK_BYTES + reader);

  expect(file.read.mock.calls.length > 0).toBe(loads);
});
