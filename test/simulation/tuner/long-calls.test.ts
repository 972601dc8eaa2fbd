import { expect, test } from 'vitest';
import { TimedPod } from './timed-pod.ts';
import { TunedCluster } from './tuned-cluster.ts';

const CASES = [
  { seconds: 1, perSecond: 100 },
  { seconds: 2, perSecond: 100 },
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

test.each([
  { perSecond: 50, ms: 500, servers: 10 },
  { perSecond: 200, ms: 600, servers: 60 },
  { perSecond: 50, ms: 1000, servers: 20 },
  { perSecond: 30, ms: 2000, servers: 20 },
])('long calls to $servers full servers do not drive handlers up', ({ perSecond, ms, servers }) => {
  const cluster = new TunedCluster({}, { startPod: () => new TimedPod(servers) });

  const sizes = follow(cluster, 240, { perSecond, waitMs: () => ms });

  expect(Math.max(...sizes), cluster.changes.join('\n')).toBeLessThan(600);
  expect(sizes.at(-1)).toBeGreaterThanOrEqual(servers);
  expect(cluster.loop.status.limit.cause).toBe('Dependency');
});
