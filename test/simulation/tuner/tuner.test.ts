import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { contended, pooled } from './queueing.ts';
import { clusterWith, sweep, TunedCluster } from './tuned-cluster.ts';

const IDLE = { perSecond: 0 };
const WAITING = { perSecond: 2000, waitMs: () => 100 };
const CONTENDED = { perSecond: 3000, waitMs: contended(5, 12) };
const COMPUTING = { perSecond: 3000, workerMs: 2 };

describe.each([1, 2, 3])('with the seed %i', (seed) => {
  test.each(
    Object.entries({
      waiting: WAITING,
      'a knee below the start': CONTENDED,
      'a knee above the start': { perSecond: 20_000, waitMs: contended(30, 400, 0) },
      'a fixed pool': { perSecond: 3000, waitMs: pooled(10, 10) },
      'computing on 16 cores': { ...COMPUTING, cores: 16 },
      'parsing on 64 cores': { perSecond: 40_000, ioMs: 1, cores: 64 },
      'all three on 16 cores': { perSecond: 10_000, ioMs: 0.2, workerMs: 0.8, waitMs: () => 40, cores: 16 },
    }),
  )('%s: near the best within 10 s, and then steady', (_name, load) => {
    const cluster = new TunedCluster({}, { seed });
    cluster.run(10, load);
    const { length } = cluster.changes;

    expect(cluster.run(300, load)).toBeGreaterThan(0.95 * sweep(load).best);
    expect(cluster.changes.length - length).toBeLessThanOrEqual(2);
  });
});

test('a cluster that never had load is never resized', () => {
  const cluster = new TunedCluster();

  cluster.run(1000, IDLE);

  expect(cluster.changes).toEqual([]);
});

test('an idle cluster comes to rest, and then writes nothing', () => {
  const cluster = new TunedCluster({}, { pods: 3 });
  cluster.run(10, WAITING);
  cluster.run(55, IDLE);
  expect(cluster.loop.sizes.handlers).toBeGreaterThan(200);

  cluster.run(130, IDLE);
  const { statusWrites } = cluster;
  cluster.run(900, IDLE);

  expect(cluster.statusWrites).toBe(statusWrites);
  expect(cluster.loop.status).toMatchObject({ handlers: 30, replicasNeeded: 1 });
});

test('a knee is named, calls for no more pods, and is left behind when the dependency recovers', () => {
  const cluster = new TunedCluster();
  cluster.run(20, CONTENDED);
  expect(cluster.loop.status).toMatchObject({ limit: { cause: 'Dependency' }, replicasNeeded: 1 });

  const recovered = { perSecond: 3000, waitMs: () => 50 };
  cluster.run(10, recovered);

  expect(cluster.run(20, recovered)).toBeGreaterThan(2900);
  expect(cluster.loop.status.limit).toBeUndefined();
});

test('a knee is tested again only with a few small steps', () => {
  const cluster = new TunedCluster();
  cluster.run(20, CONTENDED);
  const { length } = cluster.changes;

  expect(cluster.run(1800, CONTENDED)).toBeGreaterThan(0.95 * sweep(CONTENDED).best);
  expect(cluster.changes.length - length).toBeGreaterThan(0);
  expect(cluster.changes.length - length).toBeLessThanOrEqual(12);
});

test('workers that find no CPU on their node are taken back', () => {
  const cluster = new TunedCluster();

  cluster.run(120, { perSecond: 30_000, workerMs: 0.2, freeCores: 1 });

  expect(cluster.changes.filter((it) => it.includes('workers from'))).toEqual([
    expect.stringMatching(/^Raised workers from 1/),
    expect.stringMatching(/^Lowered workers from \d+ to 1: .* no CPU to spare/),
  ]);
});

test('a cut of the quota takes threads away, and the pods that are needed are counted', () => {
  const cluster = new TunedCluster({}, { pods: 2 });
  cluster.run(10, COMPUTING);

  cluster.run(15, { ...COMPUTING, cores: 1.5 });

  // Two pods are offered 6 cores of work each, and a pod is meant to be 70% busy.
  expect(cluster.loop.status).toMatchObject({ workers: 2, limit: { cause: 'Cpu' } });
  expect(cluster.loop.status.replicasNeeded).toBeOneOf([11, 12]);
});

test('nothing grows in a pod that is out of memory', () => {
  const cluster = new TunedCluster();

  cluster.run(20, { ...WAITING, residentBytes: 95, memoryLimitBytes: 100 });

  expect(cluster.changes).toEqual([]);
  expect(cluster.loop.status.limit.cause).toBe('Memory');
});

test('the neediest member sets the sizes, a stale one holds them, and a missing one stops them shrinking', () => {
  const cluster = new TunedCluster({}, { pods: 2 });
  cluster.loop.expect(['a-0', 'a-1']);
  cluster.run(10, [IDLE, WAITING]);
  const { length } = cluster.changes;
  expect(cluster.changes[0]).toContain('a-1 was offered');

  cluster.run(20, [{ ...WAITING, perSecond: 20_000 }]);
  cluster.run(5, [IDLE]);
  cluster.loop.forget('a-1');
  cluster.run(200, [IDLE]);

  expect(cluster.changes).toHaveLength(length);
});

test('Recommend says what Auto would do, and resizes nothing', () => {
  const cluster = new TunedCluster({ tuning: { mode: 'Recommend' } });

  cluster.run(30, WAITING);

  expect(cluster.changes).toEqual([]);
  expect(cluster.loop.status.reason).toContain('would have raised handlers from 30');
  expect(cluster.statusWrites).toBeLessThan(5);
});

test('Disabled goes back to the starting sizes', () => {
  const cluster = new TunedCluster();
  cluster.run(5, WAITING);

  cluster.loop.configure(clusterWith({ tuning: { mode: 'Disabled' } }));
  cluster.run(10, WAITING);

  expect(cluster.loop.status).toMatchObject({ handlers: 30, reason: expect.stringContaining('Disabled') });
});

test('a new operator goes on from the last status, within the present bounds', () => {
  const first = new TunedCluster();
  first.run(10, WAITING);
  const resumeFrom = first.loop.status;

  expect(new TunedCluster({}, { resumeFrom }).loop.status).toEqual(resumeFrom);
  expect(new TunedCluster({ scheduler: { handlers: { max: 50 } } }, { resumeFrom }).loop.sizes.handlers).toBe(
    50,
  );
});

test('whatever the load, sizes are whole numbers within the bounds, and reasons have no missing figure', async () => {
  const between = (min, max) => fc.double({ min, max, noNaN: true });
  const load = fc.record({
    perSecond: fc.nat(50_000),
    waitMs: fc.tuple(between(0.01, 5000), between(1, 1000)).map(([ms, knee]) => contended(ms, knee)),
    workerMs: between(0.001, 50),
    ioMs: between(0.001, 2),
    cores: between(0.1, 64),
    method: fc.constantFrom('a', 'b'),
  });
  const range = fc
    .tuple(fc.integer({ min: 1, max: 8 }), fc.nat(50))
    .map(([min, more]) => ({ min, max: min + more }));
  await fc.assert(
    fc.property(
      range,
      range,
      range,
      fc.array(fc.tuple(fc.nat(30), load), { maxLength: 5 }),
      (handlers, ioThreads, workers, phases) => {
        const cluster = new TunedCluster({ scheduler: { handlers }, ioThreads, workers });
        for (const [seconds, phase] of phases) {
          cluster.run(seconds, phase);
          for (const [pool, { min, max }] of Object.entries({ handlers, ioThreads, workers }))
            expect(cluster.loop.sizes[pool], pool).toSatisfy(
              (size) => Number.isInteger(size) && size >= min && size <= max,
            );
          expect(JSON.stringify([cluster.changes, cluster.loop.status])).not.toMatch(
            /NaN|Infinity|undefined|null/,
          );
        }
      },
    ),
  );
});

test.each([1, 2, 3, 5, 8, 13, 30])('a slowdown of %i s leaves no limit behind', (seconds) => {
  for (const seed of [1, 2, 3, 4, 5]) {
    const cluster = new TunedCluster({}, { seed });
    const healthy = { perSecond: 300, waitMs: () => 50 };
    cluster.run(10, healthy);
    cluster.run(seconds, { ...healthy, waitMs: () => 2000 });
    cluster.run(25, healthy);

    expect(cluster.run(30, healthy), cluster.changes.join('\n')).toBeGreaterThan(285);
  }
});

test('callers that state no deadline do not drive handlers up behind a full dependency', () => {
  const cluster = new TunedCluster();
  cluster.run(10, WAITING);

  cluster.run(120, { perSecond: 500, waitMs: pooled(20, 4), deadlineMs: 1e9 });

  expect(cluster.loop.sizes.handlers).toBeLessThan(100);
});

test('one sick pod does not throttle the others', () => {
  const cluster = new TunedCluster({}, { pods: 3 });
  cluster.run(10, WAITING);
  cluster.run(10, [WAITING, WAITING, CONTENDED]);

  expect(cluster.run(60, [WAITING, WAITING, CONTENDED])).toBeGreaterThan(0.98 * 2 * WAITING.perSecond);
});

test('handlers that an overload lowered come back once it has passed', () => {
  const cluster = new TunedCluster();
  cluster.run(20, CONTENDED);

  cluster.run(25, IDLE);

  expect(cluster.loop.status).toMatchObject({ handlers: 30, reason: expect.stringContaining('has passed') });
  expect(cluster.loop.status.pastKnee).toBeUndefined();
});

test('a burst that comes back finds its handlers still there', () => {
  const cluster = new TunedCluster();
  const rates = Array.from({ length: 5 }, () => (cluster.run(150, IDLE), cluster.run(3, WAITING)));

  expect(rates.at(-1)).toBeGreaterThan(0.9 * WAITING.perSecond);
});

test('idle pods that are full of memory call for no more pods', () => {
  const cluster = new TunedCluster({}, { pods: 4 });

  cluster.run(90, { ...IDLE, residentBytes: 95, memoryLimitBytes: 100 });

  expect(cluster.loop.status.replicasNeeded).toBe(1);
});

describe.each(['Holds', 'TimesOut'])('a locked table that %s its calls', (lock) => {
  test.each([
    { when: 'from the start', before: 0, load: { perSecond: 300, waitMs: () => 50 } },
    { when: 'under a light load', before: 20, load: { perSecond: 300, waitMs: () => 50 } },
    { when: 'under a load that has raised the handlers', before: 20, load: WAITING },
  ])('$when gets no more handlers, is named within 5 s, and leaves nothing behind', ({ before, load }) => {
    for (const seed of [1, 2, 3]) {
      for (const lockedSeconds of [5, 12, 60, 400]) {
        const cluster = new TunedCluster({}, { seed });
        cluster.run(before, load);
        const { handlers } = cluster.loop.sizes;
        const limits = [];

        for (let second = 1; second <= lockedSeconds; second++) {
          cluster.run(1, { ...load, lock });
          expect(cluster.loop.sizes.handlers, cluster.changes.join('\n')).toBeLessThanOrEqual(handlers);
          limits.push(cluster.loop.status.limit);
        }
        for (const limit of limits.slice(4))
          expect(limit).toMatchObject({ cause: 'Dependency', method: 'work' });
        cluster.run(15, load);

        expect(cluster.run(20, load), cluster.changes.join('\n')).toBeGreaterThan(0.95 * load.perSecond);
        expect(cluster.loop.status.limit).toBeUndefined();
      }
    }
  });

  test('calls for no more pods, and is not written to status again and again', () => {
    const cluster = new TunedCluster({}, { pods: 2 });
    cluster.run(20, WAITING);
    cluster.run(90, { ...WAITING, lock });
    const { statusWrites } = cluster;

    cluster.run(200, { ...WAITING, lock });

    expect(cluster.loop.status.replicasNeeded).toBeLessThanOrEqual(2);
    expect(cluster.statusWrites - statusWrites, cluster.changes.join('\n')).toBeLessThanOrEqual(2);
  });
});
