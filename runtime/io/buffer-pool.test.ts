import { expect, test } from 'vitest';
import { BufferPool } from './buffer-pool.ts';

const BYTES = 10_000;

test('a buffer that is given back twice is lent only once', () => {
  const pool = new BufferPool(10 * BYTES);
  const lent = pool.take(BYTES);

  pool.recycle(lent.subarray(5, 6));
  pool.recycle(lent);

  expect([pool.take(BYTES), pool.take(BYTES)].map(({ buffer }) => buffer === lent.buffer)).toEqual([
    true,
    false,
  ]);
});

test("a pool does not take another pool's buffer", () => {
  const [own, other] = [new BufferPool(10 * BYTES), new BufferPool(10 * BYTES)];
  const lent = other.take(BYTES);

  own.recycle(lent);

  expect(own.take(BYTES).buffer).not.toBe(lent.buffer);
});

test('a pool keeps no more than its bound', () => {
  const pool = new BufferPool(2.5 * BYTES);
  const lent = Array.from({ length: 8 }, () => pool.take(BYTES));
  const memories = new Set(lent.map(({ buffer }) => buffer));

  for (const bytes of lent) pool.recycle(bytes);

  expect(lent.filter(() => memories.has(pool.take(BYTES).buffer))).toHaveLength(2);
});

test('a full pool keeps the size that is coming back, and lets the others go', () => {
  const pool = new BufferPool(3.5 * BYTES);
  const other = pool.take(BYTES / 2);
  const lent = Array.from({ length: 4 }, () => pool.take(BYTES));
  const memories = new Set(lent.map(({ buffer }) => buffer));

  for (const bytes of [other, ...lent]) pool.recycle(bytes);

  expect(lent.filter(() => memories.has(pool.take(BYTES).buffer))).toHaveLength(3);
  expect(pool.take(BYTES / 2).buffer).not.toBe(other.buffer);
});
