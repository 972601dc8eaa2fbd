import { expect, test } from 'vitest';
import { Tail } from './tail.ts';

const MIB = 1024 * 1024;

function writeSlabs(tail: Tail, count: number, byte: number) {
  for (let slab = 0; slab < count; slab++) {
    tail.extend(MIB).fill(byte);
    tail.evict(tail.end);
  }
}

test.each([
  [true, 1],
  [false, 2],
])('with a hold: %s, an evicted slab then has the byte %i', (isHeld, byte) => {
  const tail = new Tail(0, 2 * MIB);
  writeSlabs(tail, 1, 1);
  const [view] = tail.views(0, MIB);
  const release = tail.pin(MIB - 1);
  if (!isHeld) release();

  writeSlabs(tail, 5, 2);

  expect([tail.start, view![0]]).toEqual([4 * MIB, byte]);
});

test.each([false, true])('the memory of a large record is used again, unless it was cut: %s', (isCut) => {
  const tail = new Tail(0, MIB);
  const first = tail.extend(4 * MIB + 100);
  if (isCut) tail.cut(2 * MIB);
  tail.evict(tail.end);

  expect(tail.extend(4 * MIB + 200).buffer === first.buffer).toBe(!isCut);
});
