import { expect, test } from 'vitest';
import { type Consumption, decideBacklog, type Trial } from './backlog.ts';

interface Case extends Partial<Consumption> {
  lag: number;
  /** The messages that arrive in each of the last 8 seconds. */
  arriving?: number | number[];
  /** The messages that the group's place moves past each second. */
  passing?: number;
  leased?: number;
  maxAtOnce?: number;
  atMs?: number;
}

/** Unless the case says otherwise, each pod is kept full and consumes 10 messages a second. */
function decide(
  { lag, arriving = 0, passing, leased = 0, maxAtOnce = Infinity, atMs = 8000, ...given }: Case,
  trial?: Trial,
) {
  const { pods = 2, handledRate = 10 * pods } = given;
  const arrivals = Array.isArray(arriving) ? arriving : Array(8).fill(arriving);
  const samples = Array.from({ length: 9 }, (_, second) => {
    const toCome = arrivals.slice(second).reduce((sum, it) => sum + it, 0);
    const unconsumed = Math.max(0, lag - toCome + (8 - second) * (passing ?? handledRate));
    const waiting = Math.max(0, unconsumed - leased);
    return {
      atMs: atMs - (8 - second) * 1000,
      shards: 'a',
      arrived: 1e6 - toCome,
      unconsumed,
      waiting,
      maxAtOnce,
    };
  });
  const calm = { failedRate: 0, fedShare: 1, busyPods: pods, isHeldByDependency: false, isGrowing: false };
  return decideBacklog(samples, { pods, handledRate, ...calm, ...given }, trial);
}

test.each([
  { when: 'a backlog stands', lag: 3000, needed: 5, cause: 'Pods' },
  { when: 'a smaller one keeps growing', lag: 600, arriving: 35, needed: 6, cause: 'Pods' },
  {
    when: 'a burst has just added to it',
    lag: 3000,
    arriving: [0, 0, 0, 0, 0, 0, 2000, 0],
    needed: 5,
    cause: 'Pods',
  },
  { when: 'it is huge', lag: 1e6, needed: 8, cause: 'Pods' },
  { when: 'it is nearly worked off', pods: 8, lag: 900, needed: 2, cause: 'Pods' },
  { when: 'a filter skips most of it', lag: 60_000, passing: 2000, needed: 1, cause: 'Pods' },
  { when: 'there is none, and the pods are idle', lag: 0, handledRate: 0, busyPods: 0, needed: 0 },
  {
    when: 'there is none, and the pods are busy',
    pods: 4,
    lag: 0,
    arriving: 25,
    handledRate: 25,
    busyPods: 2.5,
    needed: 4,
  },
  {
    when: 'all of it is running or waits for a retry',
    lag: 50,
    leased: 50,
    handledRate: 0,
    busyPods: 0,
    needed: 0,
  },
  { when: 'its last messages keep the pods full', pods: 4, lag: 100, arriving: 8, needed: 2 },
  { when: 'it has only just begun', lag: 3000, arriving: [0, 0, 0, 0, 0, 0, 0, 3500], needed: 2 },
  { when: 'most tries fail', lag: 1e5, handledRate: 1, failedRate: 19, needed: 2, cause: 'Failing' },
  {
    when: 'tries fail at once',
    lag: 1e5,
    handledRate: 0,
    failedRate: 5,
    busyPods: 0.1,
    needed: 1,
    cause: 'Failing',
  },
  { when: 'nothing is consumed', lag: 1e5, handledRate: 0, busyPods: 0, needed: 0, cause: 'Stopped' },
  { when: 'a dependency is slow', lag: 1e5, isHeldByDependency: true, needed: 2, cause: 'Dependency' },
  { when: 'the group is ordered on 3 queues', lag: 1e5, maxAtOnce: 3, needed: 3, cause: 'Order' },
  {
    when: 'two message groups feed 6 pods',
    pods: 6,
    lag: 1e5,
    fedShare: 0,
    busyPods: 1.9,
    needed: 2,
    cause: 'Order',
  },
  { when: 'the tuner is adding handlers', lag: 1e5, isGrowing: true, needed: 2, cause: 'Growing' },
])('when $when, $needed pods are needed', ({ needed, cause, ...given }) => {
  const decision = decide(given);

  expect([decision.pods, decision.cause]).toEqual([needed, cause]);
});

test('the reason has the figures', () => {
  expect(decide({ lag: 600, arriving: 35 }).why).toBe(
    'is 600 messages behind; 35 arrive each second, and 2 pods consume 20. 6 pods would catch up in about 60 s',
  );
});

test('pods that add throughput are followed by more', () => {
  const { trial } = decide({ lag: 1e6 });

  expect(decide({ lag: 1e6, pods: 8, handledRate: 70 }, trial).pods).toBe(32);
});

test('pods that add little are given up, and are tried again after 10 minutes', () => {
  const first = decide({ lag: 1e6 });
  const second = decide({ lag: 1e6, pods: 8, handledRate: 30 }, first.trial);
  const later = { lag: 1e6, pods: 3, handledRate: 30 };

  expect(second).toMatchObject({ pods: 3, cause: 'NoGain' });
  expect(decide({ ...later, atMs: 500_000 }, second.trial).pods).toBe(3);
  expect(decide({ ...later, atMs: 700_000 }, second.trial).pods).toBe(12);
});

test('pods that come one at a time are judged together', () => {
  let decision = decide({ lag: 1e6, pods: 10 });
  const causes = [11, 13, 15].map(
    (pods) => (decision = decide({ lag: 1e6, pods, handledRate: 100 }, decision.trial)).cause,
  );

  expect([causes, decision.pods]).toEqual([['Pods', 'Pods', 'NoGain'], 10]);
});

test('busy pods with no backlog ask for no more than a dependency or a trial allows', () => {
  const steady = { pods: 4, lag: 0, arriving: 40 };
  const trial = { atMs: 0, pods: 1, rate: 40, ceiling: 1 };

  expect(decide(steady)).toEqual({ pods: 6, lastingShare: 1 });
  expect(decide({ ...steady, isHeldByDependency: true })).toEqual({ pods: 4 });
  expect(decide(steady, trial)).toEqual({ pods: 1, trial });
});
