import { expect, test } from 'vitest';
import { RECORD_OVERHEAD_BYTES } from '../model/fill-limits.ts';
import { ageingSinceMs } from './message-age.ts';
import { Sweep } from './sweep.ts';

const SIZE = 100;
const DAY = 86_400_000;

/** Each queue is a list of stored times. A queue whose index is damaged has `isDamaged`. */
function sweep(queues, { bytes = Infinity, beforeMs = Infinity, heads = new WeakMap() }) {
  const candidates = queues.map((queue) => ({ queue, to: queue.to ?? queue.times.length }));
  const running = new Sweep(candidates, heads, { bytes, mayGo: (storedAtMs) => storedAtMs < beforeMs });
  let lookups = 0;
  for (let lookup; (lookup = running.next()); lookups++) {
    const { queue, from, maxCount } = lookup;
    const times = queue.times.slice(from, from + Math.min(2, maxCount));
    const entries = {
      length: times.length,
      range: { start: 0, end: 1 },
      size: () => SIZE,
      storedAtMs: (at) => times[at],
    };
    running.take(queue.isDamaged ? undefined : entries);
  }
  const firsts = queues.map((queue) => running.cuts.find((cut) => cut.queue === queue)?.first ?? 0);
  return { firsts, lookups };
}

const queueOf = (times, rest = {}) => ({ first: 0, times, ...rest });

test('a sweep for room takes the oldest messages of all its queues, and no more than it needs', () => {
  const queues = [queueOf([1, 2, 3, 8, 9]), queueOf([4, 5, 6, 7])];

  expect(sweep(queues, { bytes: 5 * (SIZE + RECORD_OVERHEAD_BYTES) }).firsts).toEqual([3, 2]);
});

test('a sweep by age stops a queue at a young message, at its limit or at damage, and goes on with the others', () => {
  const queues = [
    queueOf([1, 9, 2]),
    queueOf([1, 2, 3], { to: 2 }),
    queueOf([1], { isDamaged: true }),
    queueOf([1, 2, 3]),
  ];

  expect(sweep(queues, { beforeMs: 5 }).firsts).toEqual([1, 2, 0, 3]);
});

test('a queue whose oldest message is known to be young is not looked up again', () => {
  const [queues, heads] = [[queueOf([8, 9])], new WeakMap()];

  expect([5, 6].map((beforeMs) => sweep(queues, { beforeMs, heads }).lookups)).toEqual([1, 0]);
  expect(sweep(queues, { beforeMs: 9, heads }).firsts).toEqual([1]);
});

test('after a step forwards and back, no message is older than it really is', () => {
  const breaks = [
    { fromMs: 10 * DAY, toMs: 14 * DAY, shiftMs: 4 * DAY },
    { fromMs: 15 * DAY, toMs: 11 * DAY, shiftMs: 0 },
  ];
  const ageOf = (storedDay) => 12 - ageingSinceMs(breaks, storedDay * DAY, 12 * DAY) / DAY;

  // Their true ages are 10, 1.5 and 0.5 days. A step back may make a message younger, and never older.
  expect([2, 14.5, 11.5].map(ageOf)).toEqual([6, 1, 0.5]);
});
