import { expect, test } from 'vitest';
import { planExecutors } from '../../runtime/control/executors.ts';
import { Report, SEND_BOUNDS_MS } from '../../runtime/control/report.ts';
import { SimulatedPod } from '../../test/simulation/tuner/queueing.ts';
import { brokerCluster } from '../../test/support/resources.ts';
import { validateResource } from '../api/validate.ts';
import { TuningLoop } from '../control/tuning-loop.ts';
import { resolveBounds, startingSizes } from './bounds.ts';
import { diagnose } from './diagnose.ts';
import { tune } from './tune.ts';

const IDLE = new SimulatedPod().run({ handlers: 30, ioThreads: 1, workers: 1 }, { perSecond: 1 }, 1000, 0);
const SCHEDULER = { type: 'Simple', queueType: 'Fifo', handlerFactor: 0.1, readRatio: 0, scanRatio: 0 };
const SCAN_BYTES_PER_SECOND = 150e6;

/**
 * A broker whose slowest sends are delayed in proportion to the time that scans run. With `handlerRate`, each handler
 * reads that many bytes a second and adds its own delay.
 */
function reportOf(sizes, given) {
  const { sends = 500, sendBytes = 1000, sendMs = 1, readers = 0, harmMs = 10, holder, handlerRate } = given;
  const plans = planExecutors(SCHEDULER, sizes.handlers, {}, sizes.executors);
  const executorOf = (part) => (sizes.executors ? `default.${part}` : 'default');
  const scanHandlers = plans.find(({ name }) => name === executorOf('scan')).handlers;
  const running = Math.min(readers, sizes.scanShare ?? scanHandlers);
  const busy = Math.min(1, running);
  const sendWaitMs = sizes.executors || readers === 0 ? 0 : 30;
  const times = SEND_BOUNDS_MS.map(() => 0);
  const record = (ms, count) => (times[SEND_BOUNDS_MS.findIndex((bound) => ms < bound)] += count);
  record(sendMs / 2, sends * 0.9);
  record(sendMs + (handlerRate ? running : busy) * harmMs + sendWaitMs, sends * 0.1);
  const method = (name, access, part, calls, more) => ({
    ...IDLE.load.methods[0],
    name,
    access,
    executor: executorOf(part),
    arrived: calls,
    completed: calls,
    threadMs: 0,
    ...more,
  });
  const scans = { busyMs: 1000 * running, waitMs: 1000 * (readers - running), peak: readers };
  const none = { arrived: 0, completed: 0, busyMs: 0, waitMs: 0, gatedMs: 0, peak: 0, running: 0, queued: 0 };
  const load = {
    ...IDLE.load,
    workers: [],
    states: [],
    sendTimes: times,
    executors: plans.map(({ name, handlers }) => ({
      ...IDLE.load.executors[0],
      name,
      handlers,
      ...none,
      ...(name === executorOf('scan') && scans),
    })),
    methods: [
      method('send', 'Write', 'write', sends, {
        bytes: sends * sendBytes,
        runMs: 1,
        waitMs: sends * sendWaitMs,
      }),
      method('scan', 'Scan', 'scan', 4000 * busy, {
        bytes: handlerRate ? running * handlerRate : busy * SCAN_BYTES_PER_SECOND,
        runMs: scans.busyMs,
      }),
    ],
  };
  return {
    ...Report.parse({ ...IDLE, sizes, sinceResizeMs: 250, load }),
    broker: { holder, scanFanOut: given.groups },
  };
}

function startBroker(handlers) {
  const bounds = resolveBounds('BrokerCluster', { handlers });
  const broker = { sizes: startingSizes(bounds), changes: [], run };
  let [history, reports, now] = [{}, [], 0];
  function run(seconds, ...loads) {
    for (const end = now + seconds * 1000; now < end; now += 1000) {
      reports = loads.map((load, at) => [...(reports[at] ?? []), reportOf(broker.sizes, load)].slice(-10));
      const decision = tune({
        members: reports.map((own, at) => ({ name: `a-${at}`, reports: own, ageMs: 0 })),
        bounds,
        sizes: broker.sizes,
        history,
        now,
      });
      if (decision.changed) broker.changes.push(decision.history.lastChange);
      ({ sizes: broker.sizes, limits: broker.limits, history } = decision);
    }
    return broker.sizes.scanShare ?? broker.sizes.executors?.['default.scan'];
  }
  return broker;
}

test.each([2, 5, 10, 25])(
  'scans that would add %d ms to sends are held back within seconds, and then left alone',
  (harmMs) => {
    const broker = startBroker();
    broker.run(5, {});

    const share = broker.run(8, { readers: 200, harmMs });
    const { length } = broker.changes;

    expect(1 + share * harmMs).toBeLessThanOrEqual(2);
    expect(1 + 4 * share * harmMs).toBeGreaterThan(1.5);
    expect(broker.changes[0]).toMatch(
      /let scans run for \d+% of the time: the sends of a-0 take .* without them/,
    );
    broker.run(200, { readers: 200, harmMs });
    expect(broker.changes.length - length).toBeLessThanOrEqual(1);
  },
);

test.each([
  ['do sends no harm', { harmMs: 0.05 }],
  ['have no sends beside them', { sends: 0 }],
  ['are what frees a disk that is filling', { holder: 'the group slow' }],
])('scans that %s keep their handlers', (_, load) => {
  const broker = startBroker();
  broker.run(5, {});

  expect(broker.run(30, { readers: 200, ...load })).toBe(8);
  expect(broker.changes).toEqual([]);
});

test.each([
  ['the sends stop', 3, { readers: 200, sends: 0 }],
  ['the scans end', 62, {}],
  ['the disk begins to fill', 3, { readers: 200, holder: 'the group slow' }],
])('scans get their handlers back when %s', (_, seconds, load) => {
  const broker = startBroker();
  broker.run(5, {});
  expect(broker.run(10, { readers: 200 })).toBeLessThan(1);

  expect(broker.run(seconds + 5, load)).toBe(8);
  expect(broker.sizes).toEqual(startBroker().sizes);
});

test.each([10e6, 30e6, 100e6])('beside sends of %d bytes a second, consumers can still catch up', (bytes) => {
  const broker = startBroker();
  broker.run(5, {});
  broker.run(10, { readers: 200 });

  const capacity = broker.run(20, { readers: 200, sendBytes: bytes / 500 });

  expect(Math.min(1, capacity) * SCAN_BYTES_PER_SECOND).toBeGreaterThanOrEqual(
    Math.min(2 * bytes, SCAN_BYTES_PER_SECOND),
  );
});

test.each([
  [10, 0.03, 0.1],
  [0.05, 8, 8],
])('a tuner that starts beside scans which add %d ms finds out what they cost', (harmMs, least, most) => {
  const capacity = startBroker().run(60, { readers: 200, harmMs });

  expect(capacity).toBeGreaterThanOrEqual(least);
  expect(capacity).toBeLessThanOrEqual(most);
});

test.each([2, 4, 20, 200])(
  'sends that take %d ms for another reason do not keep scans held back',
  (sendMs) => {
    const broker = startBroker();
    const load = { readers: 200, sendMs, harmMs: 0.05 };
    broker.run(5, {});

    expect(broker.run(25, load)).toBe(8);
    expect(broker.run(700, load)).toBe(8);
    const { length } = broker.changes;
    broker.run(700, load);
    expect(broker.changes).toHaveLength(length);
  },
);

test('sends are protected again once a slow disk has recovered', () => {
  const broker = startBroker();
  broker.run(5, {});
  expect(broker.run(25, { readers: 200, sendMs: 100 })).toBe(8);

  expect(broker.run(20, { readers: 200 })).toBeLessThanOrEqual(0.1);
});

test('a few bad seconds cost scans their speed for about a minute', () => {
  const broker = startBroker();
  broker.run(5, {});
  expect(broker.run(4, { readers: 200, sendMs: 20, harmMs: 0.05 })).toBeLessThan(1);

  expect(broker.run(70, { readers: 200, harmMs: 0.05 })).toBe(8);
});

test.each([5, 20, 30])('each of %d groups that are behind on one topic gains on its producers', (groups) => {
  const broker = startBroker();
  broker.run(5, {});

  const capacity = broker.run(20, { readers: 200, sendBytes: 2000, groups });

  expect(capacity).toBeLessThan(8);
  expect((Math.min(1, capacity) * SCAN_BYTES_PER_SECOND) / groups).toBeGreaterThan(1.4 * 500 * 2000);
});

test('on a disk where one handler cannot outrun the producers, scans keep several', () => {
  const broker = startBroker();
  const load = { readers: 200, sendBytes: 10_000, handlerRate: 4e6 };
  broker.run(5, {});

  expect(broker.run(20, load) * load.handlerRate).toBeGreaterThan(2 * 500 * load.sendBytes);
  const { length } = broker.changes;
  broker.run(200, load);
  expect(broker.changes).toHaveLength(length);
});

test.each([
  ['a share of the time', {}],
  ['fewer handlers', { sendBytes: 10_000, handlerRate: 8e6 }],
])('scans that are held to %s are no limit of the pod', (_, load) => {
  const broker = startBroker();
  broker.run(5, {});

  expect(broker.run(30, { readers: 200, ...load })).toBeLessThan(8);
  expect(broker.limits).toEqual([]);
});

test('a member of 0.1.0, which drops scanShare from its sizes, does not stop the tuner', () => {
  let now = 0;
  const { value: cluster } = validateResource('BrokerCluster', brokerCluster('a', {}));
  const loop = new TuningLoop(
    cluster,
    undefined,
    () => undefined,
    () => now,
  );
  const run = (seconds, load) => {
    for (const end = now + seconds * 1000; now < end; now += 1000) {
      const { scanShare: _, ...known } = loop.sizes;
      const { sinceResizeMs: settledMs, broker: _broker, ...old } = reportOf(known, { sends: 0 });
      const report = reportOf(loop.sizes, load);
      loop.observe('a-0', Report.parse({ ...old, settledMs }));
      loop.observe('a-1', report);
    }
  };
  run(5, {});
  run(10, { readers: 200 });
  expect(loop.sizes.scanShare).toBeLessThan(1);

  run(8, { readers: 200, sends: 0 });

  expect(loop.sizes.scanShare).toBeUndefined();
});

test('a flood of sends before the scans does not pass for their usual time', () => {
  const broker = startBroker();
  broker.run(3, { sends: 50_000, sendMs: 40 });
  broker.run(5, {});

  expect(broker.run(10, { readers: 200 })).toBeLessThanOrEqual(0.1);
});

test('a shard whose disk is filling keeps its scans, though they slow the sends of another', () => {
  const broker = startBroker();
  broker.run(5, {}, {});

  expect(broker.run(20, { readers: 200 }, { readers: 200, holder: 'the group slow' })).toBe(8);
  expect(broker.changes).toEqual([]);
  expect(broker.run(10, { readers: 200 }, { readers: 200, sends: 0 })).toBeLessThanOrEqual(0.1);
});

test('the handlers stay within the range that the user gave', () => {
  const broker = startBroker({ min: 60, max: 61 });
  broker.run(5, {});

  expect(broker.run(10, { readers: 200 })).toBeLessThan(1);
  expect(broker.sizes.handlers).toBe(60);
  broker.run(70, {});
  expect(broker.sizes.handlers).toBeLessThanOrEqual(61);
  expect(broker.sizes.scanShare).toBeUndefined();
});

test('explain says who waits for scans, and why', () => {
  const paced = { ...startBroker().sizes, scanShare: 0.05 };
  const pinned = startBroker({ min: 30, max: 30 }).sizes;

  expect(diagnose('a-0', reportOf(paced, { readers: 200 }))).toMatchObject([
    {
      evidence: expect.stringContaining(
        'holds back reads of backlogs on a-0, so that its sends stay fast, and 200 wait',
      ),
    },
  ]);
  expect(diagnose('a-0', reportOf(pinned, { readers: 200 }))).toMatchObject([
    {
      evidence: expect.stringMatching(/^sends on a-0 wait 30.* ms for the 30 handlers/),
      remedy: expect.stringContaining('readRatio'),
    },
  ]);
  expect(diagnose('a-0', reportOf(paced, {}))).toEqual([]);
});
