import { expect, test } from 'vitest';
import { meetingPoint } from './epochs.ts';

const FIRST = { epoch: 1, offset: 0, incarnation: 'a' };
const SECOND = { epoch: 2, offset: 500, incarnation: 'b' };
const MASTER = { epochs: [FIRST, SECOND], start: 300, end: 1000, snapshotStarts: [300, 600, 900] };
const FOLLOWER = { epochs: [FIRST], start: 100, end: 400 };
const USUAL = { isNeeded: false, replicatedOffset: 800, forcedEpoch: 0 };
const goesOn = (from) => ({ from, restarts: false });
const skips = (start, keptEnd) => ({ from: start, skip: { start, keptEnd } });

test.each([
  { when: 'it is within the log', expected: goesOn(400) },
  { when: 'it has a tail that the master lacks', follower: { end: 550 }, expected: goesOn(500) },
  { when: 'it is behind the start', follower: { end: 200 }, expected: skips(600, 200) },
  { when: 'it could not write what it has', follower: { durableEnd: 250 }, expected: skips(600, 250) },
  { when: 'it has no state', follower: { lacksState: true }, expected: skips(600, 400) },
  { when: 'its own start is cut', follower: { start: 520, end: 550 }, expected: skips(600, 500) },
  { when: 'all of its log is cut', follower: { start: 500, end: 550 }, expected: skips(600, 500) },
  {
    when: 'no snapshot is replicated',
    follower: { end: 200 },
    now: { replicatedOffset: 0 },
    expected: skips(300, 200),
  },
  { when: 'it needs an unreadable record', master: { unreadableOffset: 700 }, expected: skips(900, 400) },
  { when: 'it has the unreadable record', master: { unreadableOffset: 350 }, expected: goesOn(400) },
  { when: 'no snapshot follows that record', master: { unreadableOffset: 950 }, expected: goesOn(400) },
  {
    when: 'a forced promotion cuts it',
    follower: { end: 550 },
    now: { forcedEpoch: 2 },
    expected: skips(600, 0),
  },
  { when: 'a forced promotion leaves it whole', now: { forcedEpoch: 2 }, expected: goesOn(400) },
  {
    when: 'it is behind a log of format 1',
    master: { snapshotStarts: [] },
    follower: { end: 200 },
    expected: { from: 300, restarts: true },
  },
])('a follower goes on from $expected.from when $when', ({ master, follower, now, expected }) => {
  const point = meetingPoint({ ...MASTER, ...master }, { ...FOLLOWER, ...follower }, { ...USUAL, ...now });

  expect(point).toMatchObject(expected);
  expect('skip' in point).toBe('skip' in expected);
});
