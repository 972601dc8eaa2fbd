import { expect, test } from 'vitest';
import { MethodHistory } from './method-history.ts';
import { describeMethod } from './running-calls.ts';

const NOW = 100_000;

/** `took` lists earlier successes as [how long ago each ended, how long it took]. */
function judge({ ages, took = [], call = {}, ...method }) {
  const history = new MethodHistory();
  history.noteStart(0);
  history.hasReturned = took.length > 0;
  for (const [agoMs, ms] of took) history.noteSuccess(NOW - agoMs - ms, NOW - agoMs);
  const running = ages.map((ageMs) => ({
    startedAt: NOW - ageMs,
    isAnswered: false,
    onThreadMs: 0,
    blockedMs: 0,
    isHeldUp: false,
    ...call,
  }));
  return describeMethod(
    { name: 'a', isStreaming: false, isExclusive: false, ...method },
    history,
    running,
    NOW,
  );
}

const THREE = [5000, 4000, 3500];
const FAST_BEFORE = [[6000, 10]];
const FAST_SINCE = [[5, 10]];

test.each([
  { when: 'none has ever finished', ages: THREE, hung: 3 },
  { when: 'they trickle in and none finishes', ages: [3100, 2100, 1100], hung: 1 },
  { when: 'they were fast until now', ages: THREE, took: FAST_BEFORE, hung: 3 },
  {
    when: 'they were fast until now, whatever their timeout',
    ages: THREE,
    took: FAST_BEFORE,
    timeoutMs: 30_000,
    hung: 3,
  },
  { when: 'some never end while others do', ages: THREE, took: FAST_SINCE, hung: 3 },
  { when: 'the only one has run for over a minute', ages: [61_000], hung: 1 },
  { when: 'the only one may just be large', ages: [20_000], took: [[30_000, 10]], hung: 0, overdue: 1 },
  { when: 'the first ones are within their timeout', ages: THREE, timeoutMs: 30_000, hung: 0, overdue: 3 },
  { when: 'they are young', ages: [2000, 2000, 2000], hung: 0, overdue: 0 },
  { when: 'they always take that long', ages: THREE, took: [[6000, 8000]], hung: 0, overdue: 0, stalled: 0 },
  {
    when: 'some have taken that long before',
    ages: THREE,
    took: [[9000, 8000], ...FAST_SINCE],
    hung: 0,
    overdue: 0,
  },
  {
    when: 'a slow tail is within its timeout',
    ages: THREE,
    took: FAST_SINCE,
    timeoutMs: 30_000,
    hung: 0,
    overdue: 0,
  },
  {
    when: 'they are streams',
    ages: [90_000, 80_000, 70_000],
    isStreaming: true,
    hung: 0,
    overdue: 0,
    stalled: 0,
    silent: 3,
  },
  {
    when: 'a timer keeps their worker',
    ages: THREE,
    call: { isHeldUp: true, blockedMs: 3500 },
    hung: 0,
    blockedMs: 3500,
  },
  {
    when: 'streams that were quick send nothing',
    ages: THREE,
    isStreaming: true,
    took: FAST_BEFORE,
    hung: 3,
  },
  {
    when: 'such streams have sent something',
    ages: THREE,
    isStreaming: true,
    took: FAST_BEFORE,
    call: { hasStreamed: true },
    hung: 0,
    stalled: 0,
  },
  {
    when: 'such streams wait for their callers',
    ages: THREE,
    isStreaming: true,
    readsStream: true,
    took: FAST_BEFORE,
    hung: 0,
    stalled: 0,
  },
  { when: 'their callers were answered', ages: THREE, call: { isAnswered: true }, hung: 0, stalled: 3 },
  { when: 'other code keeps their worker', ages: THREE, call: { isHeldUp: true }, hung: 0, stalled: 0 },
  {
    when: 'a stream keeps its thread',
    ages: [9000],
    isStreaming: true,
    call: { onThreadMs: 4000 },
    hung: 0,
    spinningMs: 4000,
  },
])(
  '$hung calls are hung when $when',
  ({ when: _when, ages, took, call, timeoutMs, isStreaming, readsStream, ...expected }) => {
    expect(judge({ ages, took, call, timeoutMs, isStreaming, readsStream })).toMatchObject({
      running: ages.length,
      oldestMs: ages[0],
      ...expected,
    });
  },
);

test('a second lock is noticed, though the calls behind the first ended well after a long time', () => {
  const released = Array.from({ length: 30 }, () => [60_000, 20_000]);
  const since = Array.from({ length: 300 }, (_, at) => [50_000 - at * 100, 10]);

  expect(judge({ ages: THREE, took: [...released, ...since] }).hung).toBe(3);
});

test("a caller who leaves early is not the server's fault, unless the method has stopped answering", () => {
  const history = new MethodHistory();
  history.noteSuccess(0, 2000);
  history.noteStart(3000);

  expect(history.hasKeptWaiting(3000, 3500)).toBe(false);
  expect(history.hasKeptWaiting(5000, 5500)).toBe(true);
});

test('a call that was given up long ago does not make the next one overdue', () => {
  const history = new MethodHistory();
  history.noteStart(0);
  history.noteStart(600_000);

  expect(history.quietMs(600_000, 600_020)).toBe(20);
  expect(history.hasKeptWaiting(600_000, 600_020)).toBe(false);
});
