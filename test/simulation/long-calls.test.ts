import { expect, test } from 'vitest';
import { TimedPod } from './timed-pod.ts';
import { TunedCluster } from './tuned-cluster.ts';

const CASES = [
  { seconds: 1, perSecond: 100 },
  { seconds: 5, perSecond: 40 },
  { seconds: 10, perSecond: 20 },
  { seconds: 20, perSecond: 15 },
];

/** The handlers after each second. */
function follow(cluster, seconds, load) {
  return Array.from({ length: seconds }, () => (cluster.run(1, load), cluster.loop.sizes.handlers));
}

test.each(CASES)(
  'calls of $seconds s get their handlers once the first has ended, and keep them',
  ({ seconds, perSecond }) => {
    const cluster = new TunedCluster({}, { startPod: () => new TimedPod() });

    const sizes = follow(cluster, 90, { perSecond, waitMs: () => seconds * 1000 });

    expect(Math.min(...sizes.slice(seconds + 3)), cluster.changes.join('\n')).toBeGreaterThanOrEqual(
      seconds * perSecond,
    );
    expect(cluster.loop.status.limit).toBeUndefined();
  },
);

test.each(CASES)(
  'known calls of $seconds s get their handlers by the time a crowd needs them all',
  ({ seconds, perSecond }) => {
    const cluster = new TunedCluster({}, { startPod: () => new TimedPod() });
    const load = { perSecond, waitMs: () => seconds * 1000 };
    cluster.run(30, { ...load, perSecond: 0.5 });

    const sizes = follow(cluster, 60, load);

    expect(Math.min(...sizes.slice(seconds + 3)), cluster.changes.join('\n')).toBeGreaterThanOrEqual(
      seconds * perSecond,
    );
  },
);

test('long calls whose table is then locked get no more handlers', () => {
  const cluster = new TunedCluster({}, { startPod: () => new TimedPod() });
  cluster.run(30, { perSecond: 10, waitMs: () => 2000 });

  expect(new Set(follow(cluster, 60, { perSecond: 10, waitMs: () => Infinity }))).toEqual(new Set([30]));
  expect(cluster.loop.status.limit).toMatchObject({ cause: 'Dependency', method: 'work' });
});
