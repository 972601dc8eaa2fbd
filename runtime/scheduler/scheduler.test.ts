import * as fc from 'fast-check';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { planExecutors } from '../control/executors.ts';
import { Access, Priority, QueueType, SchedulerType } from '../control/settings.ts';
import { StageTimes } from '../metrics/stages.ts';
import { Call } from './call.ts';
import { Scheduler } from './scheduler.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const DEFAULTS = {
  type: 'Simple',
  queueType: 'Fifo',
  handlerFactor: 0,
  readRatio: 0,
  scanRatio: 0,
  maxQueueBytes: 1e6,
};

class TestCall extends Call {
  fates = [];
  onRun;

  run() {
    this.fates.push('ran');
    this.onRun();
  }
  refuse({ cause }) {
    this.fates.push(cause);
  }
  expire() {
    this.fates.push('expired');
  }
}

function setUp(handlers, overrides = {}) {
  const scheduler = new Scheduler({ ...DEFAULTS, ...overrides }, handlers, new StageTimes());
  const started = [];
  function submit({
    name,
    priority = 'Normal',
    access = 'Read',
    executor,
    bytes = 1,
    caller = 0,
    timeoutMs = Infinity,
    instant = false,
  } = {}) {
    const call = new TestCall(
      { name, priority, access, executor },
      bytes,
      caller,
      performance.now() + timeoutMs,
    );
    call.onRun = () => {
      started.push(call);
      if (instant) scheduler.finish(call);
    };
    scheduler.submit(call);
    return call;
  }
  const submitMany = (count, options) => Array.from({ length: count }, () => submit(options));
  /** Finishes calls in the order that they start, until none is left. */
  const finishAll = () => {
    for (const call of started) scheduler.finish(call);
  };
  return { scheduler, started, submit, submitMany, finishAll };
}

const fatesOf = (calls) => calls.map((call) => call.fates.join() || 'waits');

test('calls run while there are handlers, wait while there is room, and are refused after that', () => {
  const { scheduler, submitMany } = setUp(2, { maxQueueLength: 2 });

  const calls = submitMany(5);
  expect(fatesOf(calls)).toEqual(['ran', 'ran', 'waits', 'waits', 'QueueLength']);

  scheduler.finish(calls[1]);
  expect(fatesOf(calls)).toEqual(['ran', 'ran', 'ran', 'waits', 'QueueLength']);
});

test('a call that has freed its handler still counts against the byte cap', () => {
  const { scheduler, submit } = setUp(1, { maxQueueBytes: 100 });
  const send = submit({ bytes: 80 });

  scheduler.freeHandler(send);
  expect(fatesOf([submit({ bytes: 30 }), submit({ bytes: 20, instant: true })])).toEqual([
    'QueueBytes',
    'ran',
  ]);

  scheduler.releaseBytes(send);
  expect(fatesOf([submit({ bytes: 30 })])).toEqual(['ran']);
});

test('bulk calls at the byte cap leave priority calls a bounded reserve', () => {
  const { submit, submitMany } = setUp(1, { maxQueueBytes: 800 });
  submit({ bytes: 800 });

  expect(fatesOf(submitMany(3, { priority: 'High', bytes: 50 }))).toEqual(['ran', 'ran', 'QueueBytes']);
});

test('scans that fill their executor hold up no read, write or priority call', () => {
  const { submit, submitMany } = setUp(4, { readRatio: 0.5, scanRatio: 0.5 });

  expect(fatesOf(submitMany(2, { access: 'Scan' }))).toEqual(['ran', 'waits']);
  const others = [submit(), submit({ access: 'Write' }), submit({ priority: 'High', access: 'Scan' })];
  expect(fatesOf(others)).toEqual(['ran', 'ran', 'ran']);
});

test('a waiting call expires at its deadline though no handler comes free', () => {
  const { scheduler, submit } = setUp(1);
  submit();
  const [late, soon] = [submit({ timeoutMs: 500 }), submit({ timeoutMs: 100 })];

  vi.advanceTimersByTime(99);
  expect(fatesOf([late, soon])).toEqual(['waits', 'waits']);
  vi.advanceTimersByTime(11);
  expect(fatesOf([late, soon])).toEqual(['waits', 'expired']);
  vi.advanceTimersByTime(400);
  expect(fatesOf([late, soon])).toEqual(['expired', 'expired']);
  expect(scheduler.heldBytes).toBe(1);
});

test('more handlers start waiting calls at once, and fewer lose none', () => {
  const { scheduler, submitMany, finishAll } = setUp(1);
  const calls = submitMany(5);

  scheduler.configure(DEFAULTS, 3);
  expect(fatesOf(calls)).toEqual(['ran', 'ran', 'ran', 'waits', 'waits']);

  scheduler.configure({ ...DEFAULTS, maxQueueLength: 0 }, 1);
  scheduler.finish(calls[0]);
  expect(fatesOf(calls).slice(3)).toEqual(['waits', 'waits']);
  finishAll();
  expect(fatesOf(calls)).toEqual(Array(5).fill('ran'));
});

test('a long queue of calls that finish at once does not overflow the stack', () => {
  const { scheduler, started, submit, submitMany } = setUp(1, { maxQueueLength: 50_000 });
  const first = submit();
  submitMany(50_000, { instant: true });

  scheduler.finish(first);

  expect(started.length).toBe(50_001);
});

test('load counts the time of calls that outlast the window', () => {
  const { scheduler, submitMany } = setUp(2, { maxQueueLength: 1 });
  const calls = submitMany(4);

  vi.advanceTimersByTime(1000);
  expect(scheduler.takeLoad()[0]).toMatchObject({
    arrived: 4,
    refused: 1,
    completed: 0,
    busyMs: 2000,
    waitMs: 1000,
  });

  vi.advanceTimersByTime(250);
  scheduler.finish(calls[0]);
  vi.advanceTimersByTime(750);
  expect(scheduler.takeLoad()[0]).toMatchObject({
    arrived: 0,
    completed: 1,
    busyMs: 2000,
    waitMs: 250,
    peak: 3,
  });
});

test('a Deadline queue runs the earliest deadline first, whatever has been cancelled', async () => {
  const waiting = fc.array(
    fc.record({ timeoutMs: fc.integer({ min: 1, max: 4000 }), isCancelled: fc.boolean() }),
    { size: 'medium' },
  );
  await fc.assert(
    fc.property(waiting, (specs) => {
      const { scheduler, started, submit, finishAll } = setUp(1, {
        queueType: 'Deadline',
        maxQueueLength: 1000,
      });
      submit();
      const calls = specs.map(submit);
      const kept = calls.filter((call, index) => !(specs[index].isCancelled && scheduler.cancel(call)));

      finishAll();

      const indexOf = (call) => calls.indexOf(call);
      expect(started.slice(1).map(indexOf)).toEqual(
        kept.toSorted((a, b) => a.deadline - b.deadline).map(indexOf),
      );
    }),
  );
});

test('a Fair queue takes callers in turn, and a flood makes room for a newcomer', () => {
  const { started, submit, submitMany, finishAll } = setUp(1, { queueType: 'Fair', maxQueueLength: 4 });
  const flood = submitMany(5, { caller: 'flood' });

  submit({ caller: 'other' });
  finishAll();

  expect(started.map((call) => call.caller)).toEqual(['flood', 'flood', 'other', 'flood', 'flood']);
  expect(flood.at(-1).fates).toEqual(['QueueLength']);
});

test('a CoDel queue sheds nothing from a burst', () => {
  const { scheduler, started, submitMany } = setUp(1, { queueType: 'CoDel' });
  const calls = submitMany(11);

  for (const call of started) {
    vi.advanceTimersByTime(200);
    scheduler.finish(call);
  }

  expect(fatesOf(calls)).toEqual(Array(11).fill('ran'));
});

test('a CoDel queue sheds under lasting overload, and keeps the waits of those that run short', () => {
  const { scheduler, started, submitMany } = setUp(1, { queueType: 'CoDel', maxQueueLength: 10_000 });
  const calls = [];

  for (let tick = 0; tick < 500; tick++) {
    calls.push(...submitMany(3));
    vi.advanceTimersByTime(10);
    scheduler.finish(started.at(-1));
  }

  expect(fatesOf(calls)).toContain('QueueDelay');
  expect(
    Math.max(...started.slice(-300).map((call) => call.startedAt - call.submittedAt)),
  ).toBeLessThanOrEqual(200);
});

test('a Deadline queue puts the scans of a caller who has scanned for long behind those of others', () => {
  const { scheduler, started, submit, finishAll } = setUp(1, { queueType: 'Deadline' });
  const long = submit({ access: 'Scan', caller: 'heavy' });
  vi.advanceTimersByTime(1000);
  scheduler.finish(long);
  submit({ caller: 'blocker' });

  for (const caller of ['heavy', 'light']) submit({ access: 'Scan', caller });
  submit({ caller: 'heavy' });
  finishAll();

  expect(started.slice(2).map(({ caller, callClass }) => `${caller} ${callClass.access}`)).toEqual([
    'light Scan',
    'heavy Read',
    'heavy Scan',
  ]);
});

test('an executor with no handlers is removed, and its calls go to the default one', () => {
  const { scheduler, submit } = setUp(1, { executors: { priority: { handlers: 0 } } });

  expect(fatesOf([submit(), submit({ priority: 'High' }), submit({ priority: 'Replication' })])).toEqual([
    'ran',
    'waits',
    'ran',
  ]);
  expect(scheduler.takeLoad().map(({ name }) => name)).toEqual(['default', 'replication', 'metaTransition']);
});

test('calls wait in order at a closed gate, in the places of the free handlers', () => {
  const { scheduler, submitMany } = setUp(2, { maxQueueLength: 1 });
  let isOpen = false;
  scheduler.extend({ gateOf: () => ({ isOpen: () => isOpen }) });

  const calls = submitMany(4);
  expect(fatesOf(calls)).toEqual(['waits', 'waits', 'waits', 'QueueLength']);

  isOpen = true;
  scheduler.resume();
  expect(fatesOf(calls)).toEqual(['ran', 'ran', 'waits', 'QueueLength']);
});

test('executors at one gate share its time evenly, whatever their calls cost', async () => {
  const { scheduler, started, submitMany } = setUp(30, { maxQueueLength: 1000 });
  const costOf = (method) => (method === 'heavy' ? 20 : 1);
  let isHeld = true;
  // One call at a time gets through, and the gate is open again when that call ends.
  const gate = { isOpen: () => !isHeld && started.every(({ state }) => state === 'Done'), costOf };
  scheduler.extend({ executors: { other: { maxQueueLength: 1000 } }, gateOf: () => gate });
  submitMany(100, { name: 'heavy' });
  submitMany(1000, { name: 'light', executor: 'other' });

  isHeld = false;
  scheduler.resume();
  while (started.length < 210) {
    const { length } = started;
    scheduler.finish(started.at(-1));
    await Promise.resolve();
    expect(started).toHaveLength(length + 1);
  }

  expect(started.filter(({ callClass }) => callClass.name === 'heavy')).toHaveLength(10);
});

test.each(['Fifo', 'Deadline', 'CoDel', 'Fair'])(
  'at three times its capacity, a %s queue runs calls that can still finish',
  (queueType) => {
    const { scheduler, started, submitMany } = setUp(1, { queueType, maxQueueLength: 10_000 });
    let inTime = 0;

    for (let tick = 0; tick < 1000; tick++) {
      for (const call of submitMany(3, { timeoutMs: 200 })) call.expectedMs = 10;
      vi.advanceTimersByTime(10);
      inTime += Number(performance.now() < started.at(-1).deadline);
      scheduler.finish(started.at(-1));
    }

    expect(inTime).toBeGreaterThan(990);
  },
);

test.each([
  ['leave after 500 ms', () => true, { atLeast: 900, refuses: true }],
  ['mostly wait', (call) => call.sequence % 10 === 0, { atLeast: 800, refuses: false }],
])('in overload, callers with no deadline that %s get most of what runs', (_, isImpatient, expected) => {
  const { scheduler, started, submitMany } = setUp(1, { maxQueueLength: 10_000 });
  const gate = { isOpen: () => true, costOf: () => 1 };
  scheduler.extend({ gateOf: () => gate });
  const calls = [];
  let wanted = 0;

  for (let tick = 0; tick < 1000; tick++) {
    calls.push(...submitMany(3));
    vi.advanceTimersByTime(20);
    const now = performance.now();
    for (const call of calls.filter((it) => now - it.submittedAt === 500 && isImpatient(it))) {
      call.isUnwanted = true;
      if (!scheduler.cancel(call)) scheduler.countEarly(call, 'late', now);
    }
    wanted += Number(!started.at(-1).isUnwanted);
    scheduler.finish(started.at(-1));
  }

  expect(wanted).toBeGreaterThan(expected.atLeast);
  expect(fatesOf(calls).includes('QueueDelay')).toBe(expected.refuses);
});

test('a lone burst loses no call that can finish by its deadline', () => {
  const { scheduler, started, submitMany } = setUp(1, { maxQueueLength: 100 });
  const calls = submitMany(100, { timeoutMs: 1001 });

  for (const call of started) {
    vi.advanceTimersByTime(10);
    scheduler.finish(call);
  }

  expect(fatesOf(calls)).toEqual(Array(100).fill('ran'));
});

const ratio = fc.constantFrom(0, 0.3, 0.5, 1);
const configuration = fc.record({
  handlers: fc.integer({ min: 1, max: 5 }),
  settings: fc.record({
    type: fc.constantFrom(...SchedulerType.options),
    queueType: fc.constantFrom(...QueueType.options),
    handlerFactor: ratio,
    readRatio: ratio,
    scanRatio: ratio,
    maxQueueLength: fc.option(fc.nat(4), { nil: undefined }),
    maxQueueBytes: fc.constantFrom(200, 1e6),
    executors: fc.dictionary(
      fc.constantFrom('priority', 'replication', 'own'),
      fc.record({ handlers: fc.nat(2) }),
    ),
  }),
});
const submission = fc.record({
  priority: fc.constantFrom('Normal', 'Normal', 'Normal', ...Priority.options),
  access: fc.constantFrom(...Access.options),
  executor: fc.constantFrom(undefined, undefined, 'own'),
  bytes: fc.nat(60),
  caller: fc.nat(2),
  timeoutMs: fc.constantFrom(0, 50, 900, Infinity, Infinity),
  instant: fc.constantFrom(false, false, true),
});
const step = fc.oneof(
  { weight: 8, arbitrary: fc.tuple(fc.constant('submit'), submission) },
  { weight: 4, arbitrary: fc.tuple(fc.constantFrom('finish', 'freeHandler', 'cancel'), fc.nat()) },
  { weight: 2, arbitrary: fc.tuple(fc.constant('wait'), fc.nat(700)) },
  { weight: 1, arbitrary: fc.tuple(fc.constant('configure'), configuration) },
);

test('through any mix of steps, every call ends once, no handler idles while a call waits, and nothing leaks', async () => {
  await fc.assert(
    fc.property(configuration, fc.array(step, { maxLength: 150, size: 'max' }), (first, steps) => {
      const { scheduler, started, submit, finishAll } = setUp(first.handlers, first.settings);
      let plan = planExecutors(first.settings, first.handlers);
      const calls = [];
      const pick = (from, index) => from[index % from.length];
      const actions = {
        submit: (options) => calls.push(submit(options)),
        finish: (index) => started.length > 0 && scheduler.finish(pick(started, index)),
        freeHandler: (index) => started.length > 0 && scheduler.freeHandler(pick(started, index)),
        cancel: (index) =>
          calls.length > 0 &&
          scheduler.cancel(pick(calls, index)) &&
          pick(calls, index).fates.push('cancelled'),
        wait: (ms) => vi.advanceTimersByTime(ms),
        configure: ({ settings, handlers }) => {
          scheduler.configure(settings, handlers);
          plan = planExecutors(settings, handlers);
        },
      };

      for (const [action, argument] of steps) {
        actions[action](argument);
        const load = scheduler.takeLoad();
        const total = (field) => load.reduce((sum, executor) => sum + executor[field], 0);
        expect({
          handlers: load.map((it) => it.handlers),
          idle: load.filter((it) => it.queued > 0 && it.running < it.handlers),
          running: total('running'),
          queued: total('queued'),
        }).toEqual({
          handlers: plan.map((it) => it.handlers),
          idle: [],
          running: calls.filter((call) => call.state === 'Running').length,
          queued: calls.filter((call) => call.fates.length === 0).length,
        });
      }
      finishAll();

      expect(calls.filter((call) => call.fates.length !== 1)).toEqual([]);
      expect(started.filter((call) => call.startedAt >= call.deadline)).toEqual([]);
      expect(scheduler.heldBytes).toBe(0);
    }),
    { numRuns: 200 },
  );
});

test('calls that their service bounds are never refused for length, and leave the queue its places', () => {
  const scheduler = new Scheduler({ ...DEFAULTS, maxQueueLength: 2 }, 1, new StageTimes());
  const submit = (isBoundedByService) => {
    const call = new TestCall(
      { name: `${isBoundedByService}`, priority: 'Normal', access: 'Read', isBoundedByService },
      0,
    );
    call.onRun = () => undefined;
    scheduler.submit(call);
    return call;
  };
  const bounded = Array.from({ length: 20 }, () => submit(true));
  scheduler.cancel(bounded.pop());
  scheduler.finish(bounded[0]);
  scheduler.configure({ ...DEFAULTS, maxQueueLength: 2 }, 1);

  const others = Array.from({ length: 3 }, () => submit(false));

  expect(bounded.flatMap(({ fates }) => fates)).toEqual(['ran', 'ran']);
  expect(others.map(({ fates }) => fates)).toEqual([[], [], ['QueueLength']]);
});

test.each([0.05, 0.25, undefined])(
  'paced at %s, scans are busy for that share of the time, and reads never wait',
  (share) => {
    const { scheduler, submit, submitMany, started } = setUp(3);
    scheduler.configure(DEFAULTS, 3, { 'default.write': 1, 'default.read': 1, 'default.scan': 1 });
    scheduler.paceScans(share);
    submitMany(100, { access: 'Scan' });
    let busyMs = 0;
    const startMs = performance.now();

    for (let done = 0; done < 100; vi.advanceTimersByTime(1)) {
      const scan = started.find((call) => call.state === 'Running');
      if (scan && performance.now() - scan.startedAt === 2) {
        scheduler.finish(scan);
        [done, busyMs] = [done + 1, busyMs + 2];
      }
      expect(submit({ instant: true }).fates).toEqual(['ran']);
    }

    expect(busyMs / (performance.now() - startMs) / (share ?? 1)).toBeCloseTo(1, 0.5);
  },
);
