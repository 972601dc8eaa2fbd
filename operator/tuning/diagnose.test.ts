import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { Report } from '../../runtime/control/report.ts';
import { SimulatedPod } from '../../test/simulation/tuner/queueing.ts';
import { TunedCluster } from '../../test/simulation/tuner/tuned-cluster.ts';
import { diagnose } from './diagnose.ts';
import { explain } from './explain.ts';

const HEALTHY = new SimulatedPod().run(
  { handlers: 30, ioThreads: 1, workers: 1 },
  { perSecond: 100 },
  1000,
  0,
);
const IDLE_METHOD = { arrived: 0, completed: 0, runMs: 0, threadMs: 0 };

function reportWith(method = {}, state = {}, replacements = []) {
  const { load } = HEALTHY;
  const [methods, states] = [[{ ...load.methods[0], ...method }], [{ ...load.states[0], ...state }]];
  return { ...HEALTHY, load: { ...load, methods, states, replacements } };
}
const causesOf = (report) => diagnose('a-0', report).map(({ cause }) => cause);

test('a report of 0.1.0 is read, and its late calls are still named', () => {
  const newFields = new Set(['states', 'replacements', 'cancelled', 'lateOnThread', 'lateHeldUp']);
  const report = reportWith({ completed: 10, late: 10, runMs: 10_000 });
  const sent = { ...report, sinceResizeMs: undefined, settledMs: 1234 };
  const old = JSON.stringify(sent, (key, value) => (newFields.has(key) ? undefined : value));

  expect(Report.parse(JSON.parse(old)).sinceResizeMs).toBe(1234);
  expect(causesOf(Report.parse(JSON.parse(old)))).toEqual(['Dependency']);
});

test('a member that loses over a tenth of the calls of a method is never healthy, whatever else it reports', async () => {
  const calls = fc.nat(20);
  const ms = fc.nat(20_000);
  const counts = {
    timely: calls,
    waiting: calls,
    lateOnThread: calls,
    lateHeldUp: calls,
    failed: calls,
    unserved: calls,
  };
  await fc.assert(
    fc.property(
      fc.record({ ...counts, waitMs: ms, runMs: ms, threadMs: ms, quietMs: ms }),
      ({ timely, waiting, quietMs, ...method }) => {
        const late = waiting + method.lateOnThread + method.lateHeldUp;
        const lost = late + method.failed + method.unserved;
        fc.pre(lost > (lost + timely) / 10);

        const findings = diagnose(
          'a-0',
          reportWith({ ...method, late, completed: timely + late + method.failed }, { quietMs }),
        );

        expect(findings[0]).toMatchObject({ method: 'work', losesCalls: true });
        expect(JSON.stringify(findings)).not.toMatch(/NaN|Infinity|undefined|null/);
      },
    ),
    { numRuns: 2000 },
  );
});

test.each([
  { when: 'a trickle goes on', agoMs: 8000, longestGapMs: 10_000, causes: ['Errors'] },
  { when: 'a trickle has ended', agoMs: 25_000, longestGapMs: 10_000, causes: [] },
  { when: 'a flood has ended', agoMs: 4000, longestGapMs: 20, causes: [] },
])('failures before the window give $causes when $when', ({ agoMs, longestGapMs, causes }) => {
  const streak = { late: 0, lateOnThread: 0, lateHeldUp: 0, failed: 3, forMs: 40_000, agoMs, longestGapMs };

  expect(causesOf(reportWith(IDLE_METHOD, { streak }))).toEqual(causes);
});

test.each([
  { when: 'one has just crashed', agos: [500], causes: ['Crashes'] },
  { when: 'one crashed a while ago', agos: [5000], causes: [] },
  { when: 'one crashes every 10 s', agos: [600_000, 18_000, 8000], causes: ['Crashes'] },
  { when: 'the crashes have ended', agos: [12_000, 11_000, 10_000], causes: [] },
  { when: 'one outgrew its memory', agos: [500], reason: 'WorkerOverMemory', causes: [] },
  { when: 'they keep outgrowing it', agos: [5000, 500], reason: 'WorkerOverMemory', causes: ['Crashes'] },
])('lost workers give $causes when $when', ({ agos, reason = 'WorkerCrashed', causes }) => {
  const replacements = agos.map((agoMs) => ({ agoMs, reason, methods: [], message: 'why' }));

  expect(causesOf(reportWith({}, {}, replacements))).toEqual(causes);
});

test('of the methods that were running, the one that was there at every crash is named', () => {
  const crash = (agoMs, methods) => ({ agoMs, reason: 'WorkerCrashed', methods, message: 'why' });

  const [finding] = diagnose('a-0', reportWith({}, {}, [crash(2000, ['a', 'b']), crash(500, ['c', 'b'])]));

  expect(finding).toMatchObject({ cause: 'Crashes', method: 'b' });
});

const FIRST_CALLS = {
  running: 5,
  oldestMs: 4000,
  quietMs: 4000,
  overdue: 5,
  hung: 5,
  stalled: 5,
  usualMs: undefined,
};
const explainAll = (...reports) =>
  explain(
    reports.map((report, at) => ({ member: `a-${at}`, reports: [report], slowCalls: [], backlogs: [] })),
  );

test("a new pod's first calls are judged by how long they take on the others", () => {
  const newPod = reportWith(IDLE_METHOD, FIRST_CALLS);

  expect(explainAll(newPod, reportWith({}, { usualMs: 8000 }))).toMatchObject({ findings: [], doubts: [] });
  expect(explainAll(newPod, reportWith({}, { usualMs: 10 })).findings).toMatchObject([
    { member: 'a-0', cause: 'Dependency' },
  ]);
});

test('calls that may be slow or hung are neither a fault nor healthy', () => {
  expect(explainAll(reportWith(IDLE_METHOD, { ...FIRST_CALLS, hung: 0 }))).toMatchObject({
    findings: [],
    doubts: [expect.stringMatching(/^work has 5 calls running on a-0 for up to 4 s/)],
  });
});

test('a fault that loses calls does not hide a bottleneck, and a new operator keeps both', () => {
  const cluster = new TunedCluster();
  const failing = reportWith({ completed: 100, failed: 100 });
  const report = { ...failing, load: { ...failing.load, residentBytes: 95, memoryLimitBytes: 100 } };

  for (let second = 0; second < 5; second++) {
    cluster.nowMs += 1000;
    cluster.loop.observe('a-0', report);
  }

  const { status } = cluster.loop;
  expect(status).toMatchObject({ limit: { cause: 'Errors' }, secondLimit: { cause: 'Memory' } });
  expect(new TunedCluster({}, { resumeFrom: status }).loop.status).toEqual(status);
});

test('streams that have never sent anything are neither a fault nor healthy', () => {
  expect(explainAll(reportWith(IDLE_METHOD, { running: 2, silent: 2, oldestMs: 4000 }))).toMatchObject({
    findings: [],
    doubts: [expect.stringMatching(/^work has 2 streams open on a-0 for up to 4 s/)],
  });
});

test('a method that has never finished in time is told of its timeout', () => {
  const report = reportWith({ completed: 5, late: 5 }, { quietMs: 5000, usualMs: undefined, timeoutMs: 500 });

  expect(diagnose('a-0', report)[0].remedy).toContain('raise spec.methods.work.timeout, which is 500 ms');
});

test.each([
  { cause: 'Workers', load: { perSecond: 100, workerMs: 50, deadlineMs: 1e6 } },
  { cause: 'Handlers', load: { perSecond: 1000, waitMs: () => 100 } },
])('when $cause are the limit, the method that loses its calls to another is named', ({ cause, load }) => {
  const report = new SimulatedPod().run(HEALTHY.sizes, load, 1000, 0);
  const [slow] = report.load.methods;
  report.load.methods.push({ ...slow, ...IDLE_METHOD, name: 'ping', arrived: 20, unserved: 20 });

  expect(diagnose('a-0', report)[0]).toMatchObject({
    cause,
    evidence: expect.stringMatching(/ work .*; 100% of the calls of ping get no result$/),
  });
});

test('a first call that computes for long stops being a fault as soon as it has succeeded', () => {
  const cluster = new TunedCluster();
  const observe = (report) => ((cluster.nowMs += 1000), cluster.loop.observe('a-0', report));
  observe(reportWith(IDLE_METHOD, { ...FIRST_CALLS, hung: 0, spinningMs: 4000 }));
  expect(cluster.loop.status.limit.cause).toBe('Spinning');

  observe(HEALTHY);
  observe(HEALTHY);

  expect(cluster.loop.status.limit).toBeUndefined();
});

test('a method whose last calls failed is not healthy just because nobody has called since', () => {
  const streak = {
    late: 0,
    lateOnThread: 0,
    lateHeldUp: 0,
    failed: 5,
    forMs: 8000,
    agoMs: 8000,
    longestGapMs: 1,
  };

  expect(explainAll(reportWith(IDLE_METHOD, { streak })).doubts).toEqual([
    '5 calls of work on a-0 failed, the last 8 s ago, and none has succeeded since',
  ]);
});

test('a pod of 0.1.0 is in doubt if its running calls do not end, and only then', () => {
  const doubtsOf = (load) => {
    const report = new SimulatedPod().run(
      HEALTHY.sizes,
      { perSecond: 20, deadlineMs: 1e9, ...load },
      1000,
      0,
    );
    return explainAll({ ...report, load: { ...report.load, states: [] } }).doubts;
  };

  expect(doubtsOf({ lock: 'Holds' })).toEqual([
    expect.stringMatching(/^a-0 has \d+ calls running and none has ended/),
  ]);
  expect(doubtsOf({ waitMs: () => 100 })).toEqual([]);
});

test.each([
  ['work', 'give spec.methods.work a timeout'],
  ['GET /users/:id', 'name the route GET /users/:id in spec.methods and give it a timeout'],
])('advice about %s says where its settings go', (name, advice) => {
  const report = reportWith({ name }, { name, running: 5, hung: 5, oldestMs: 9000 });

  expect(diagnose('a-0', report)[0]).toMatchObject({ method: name, remedy: expect.stringContaining(advice) });
});
