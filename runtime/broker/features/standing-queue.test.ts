import { expect, test } from 'vitest';
import { StandingQueue } from './standing-queue.ts';

/** Plays this many periods, in each of which sends of equal size take these times. */
function play(queue, periods, timesMs, hasWaitingSends = false) {
  for (let period = 0; period < periods; period++) {
    for (const ms of timesMs) queue.note(1024, ms);
    queue.endPeriod(hasWaitingSends);
  }
  return queue.isStanding;
}

test('a queue stands once nearly all sends are slow for two periods, and for as long as sends then wait', () => {
  const queue = new StandingQueue();

  expect(play(queue, 10, [1, 20, 20])).toBe(false);
  expect(play(queue, 1, [20])).toBe(false);
  expect(play(queue, 1, [20])).toBe(true);
  expect(play(queue, 10, [1], true)).toBe(true);
  expect(play(queue, 1, [1])).toBe(false);
});

test('a replica that has moved further away is not taken for a queue for long', () => {
  const queue = new StandingQueue();
  play(queue, 1, [1]);

  expect([play(queue, 10, [20]), play(queue, 240, [20])]).toEqual([true, false]);
});
