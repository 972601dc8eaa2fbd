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
