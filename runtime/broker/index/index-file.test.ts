import { expect, test } from 'vitest';
import { DamagedIndexError, IndexFile, PAGE_BYTES, checkPage, encodeIndex } from './index-file.ts';

const SEAL = 7;
/** The count of lists and the row of the only one come before its numbers. */
const HEAD_WORDS = 6;

function encode(words) {
  const list = { key: 1, first: 0, bytes: 0, length: words.length, read: () => words };
  return encodeIndex({ finish: () => [list] }, SEAL);
}

async function decode(bytes) {
  const load = async (number) => {
    const page = new Uint8Array(PAGE_BYTES);
    page.set(bytes.subarray(number * PAGE_BYTES, (number + 1) * PAGE_BYTES));
    return checkPage(new Float64Array(page.buffer), number, SEAL);
  };
  const list = await new IndexFile({ cached: () => undefined, load }).list(1);
  return [...(await list.read(0, list.length))];
}

/** The last two numbers are zeros, as is all that is past the end of a file. */
const wordsOf = (total) => Array.from({ length: total - HEAD_WORDS }, (_, at) => Math.max(0, total - 8 - at));

test.each([
  { total: 10, pages: 1 },
  { total: 511, pages: 1 },
  { total: 512, pages: 2 },
  { total: 1022, pages: 2 },
])('an index of $total numbers takes only those and $pages checksums', async ({ total, pages }) => {
  const bytes = encode(wordsOf(total));

  expect(bytes.length).toBe(8 * (total + pages));
  expect(await decode(bytes)).toEqual(wordsOf(total));
});

test.each([10, 512])('an index of %i numbers is damaged wherever it is cut off', async (total) => {
  const bytes = encode(wordsOf(total));

  for (let length = 0; length < bytes.length; length += 4)
    await expect(decode(bytes.subarray(0, length))).rejects.toThrow(DamagedIndexError);
});
