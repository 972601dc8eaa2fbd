import * as fc from 'fast-check';
import { pino } from 'pino';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { StageTimes } from '../../metrics/stages.ts';
import { Scheduler } from '../../scheduler/scheduler.ts';
import { RpcCore } from './core.ts';
import { ABORT_GRACE_MS } from './rpc-call.ts';
import { LOAD_TIMEOUT_MS } from '../model/limits.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const METHODS = ['plain', 'timed', 'safe', 'urgent', 'alone'];
const ORIGIN = { address: '', metadataJson: '{}' };
const log = pino({ enabled: false });
const settings = {
  kind: 'RpcCluster',
  scheduler: {
    type: 'Simple',
    queueType: 'Fifo',
    handlerFactor: 0,
    readRatio: 0,
    scanRatio: 0,
    maxQueueBytes: 1e6,
  },
  methods: {
    timed: { timeoutMs: 100 },
    safe: { idempotent: true },
    urgent: { priority: 'High' },
    alone: { exclusive: true },
  },
};

/** Does only what the test tells it to. The result of a call is its body, so a crossed reply shows. */
class ScriptedWorker {
  state = 'loading';
  unstarted = [];
  running = new Map();
  /** The bodies of all the calls that it has started, and of those that it was told to abort. */
  started = [];
  aborted = [];

  constructor(events) {
    this.events = events;
  }
  post(order) {
    if (order.type === 'stop') return this.kill();
    const { ids, bodies, signals, mark } = order;
    ids.forEach((id, row) => this.unstarted.push({ id, body: bodies[row], mark }));
    for (const [id] of signals) if (this.running.has(id)) this.aborted.push(this.running.get(id));
    if (!this.isBehind) this.start();
  }
  progress() {
    return { started: this.started.length, running: 0 };
  }
  kill() {
    if (this.state === 'gone') return;
    this.state = 'gone';
    setImmediate(() => this.events.ended('it was ended', this.progress()));
  }
  load() {
    if (this.state !== 'loading') return;
    this.state = 'online';
    const methods = Object.fromEntries(METHODS.map((name) => [name, {}]));
    this.events.onMessage({ type: 'loaded', declaration: { methods, executors: {}, grpc: [] }, files: [] });
    const pulse = setInterval(() => (this.state === 'gone' ? clearInterval(pulse) : this.report([])), 250);
  }
  crash() {
    if (this.state === 'gone') return;
    this.state = 'gone';
    this.events.ended('it crashed', this.progress());
  }
  fallBehind() {
    this.isBehind = true;
  }
  start() {
    this.isBehind = false;
    for (const { id, body, mark } of this.state === 'online' ? this.unstarted.splice(0) : []) {
      this.running.set(id, body);
      this.started.push(body);
      this.mark = mark;
    }
    this.report([]);
  }
  finish(count = Infinity) {
    this.start();
    const rows = [...this.running].slice(0, count);
    for (const [id] of rows) this.running.delete(id);
    this.report(rows);
  }
  report(rows) {
    if (this.state !== 'online') return;
    const [ids, outcomes] = [rows.map(([id]) => id), rows.map(([, body]) => body)];
    const costs = METHODS.map((name) => [name, 0.01]);
    this.events.onMessage({ type: 'results', signals: [], ids, outcomes, mark: this.mark ?? 0, costs });
  }
}

function setUp({ handlers = 4, workers: workerCount = 1, methods = { timed: settings.methods.timed } } = {}) {
  vi.clearAllTimers();
  const scheduler = new Scheduler(settings.scheduler, handlers, new StageTimes());
  const workers = [];
  const calls = [];
  const context = {
    log,
    scheduler,
    limits: {},
    config: { settings: { ...settings, methods }, sizes: { handlers, ioThreads: 1, workers: workerCount } },
    reply: (_thread, [, callId, outcome]) => calls[callId].replies.push(outcome.code ?? outcome),
    broadcast() {},
    warn() {},
    noteEvent() {},
    healthChanged() {},
  };
  const core = new RpcCore(
    context,
    {},
    (_name, _heap, events) => workers[workers.push(new ScriptedWorker(events)) - 1],
  );
  function call(method = 'plain', connectionId = 0) {
    const record = { id: calls.length, body: `"call ${calls.length}"`, method, connectionId, replies: [] };
    calls.push(record);
    core.receive(0, ['call', connectionId, record.id, method, record.body, 1, ORIGIN, 0]);
    return record;
  }
  return { core, scheduler, workers, calls, call };
}

const endTurn = () => vi.advanceTimersByTime(1);

function load(worker) {
  worker.load();
  worker.report([]);
  endTurn();
}

test('a module that never finishes loading becomes a problem, and is tried again', () => {
  const { core, workers } = setUp();

  vi.advanceTimersByTime(LOAD_TIMEOUT_MS);
  expect(workers[0].state).toBe('gone');
  expect(core.health()).toEqual({
    ready: false,
    problem: { reason: 'ModuleLoadFailed', message: expect.stringContaining('still loading after 30 s') },
  });

  vi.advanceTimersByTime(550);
  load(workers[1]);
  expect(core.health()).toEqual({ ready: true });
});

test('each call goes to the worker that has the fewest', () => {
  const { workers, call } = setUp({ workers: 2 });
  load(workers[0]);
  call();
  call();
  load(workers[1]);

  call();
  call();
  endTurn();

  expect(workers.map((worker) => worker.running.size)).toEqual([2, 2]);
});

test('workers that keep crashing are replaced ever more slowly, and the pod stays ready', () => {
  const { core, workers } = setUp();

  const delaysMs = Array.from({ length: 4 }, (_, index) => {
    load(workers[index]);
    workers[index].crash();
    const crashedAt = performance.now();
    expect(core.health().ready).toBe(true);
    while (workers.length === index + 1) vi.advanceTimersByTime(1);
    return performance.now() - crashedAt;
  });

  expect(delaysMs).toEqual(delaysMs.toSorted((a, b) => a - b));
  expect(delaysMs[3]).toBeGreaterThan(4 * delaysMs[0]);
});

test('calls that wait for a replacement are refused if it does not load', () => {
  const { workers, call } = setUp();
  load(workers[0]);
  workers[0].crash();
  const waiting = call();

  vi.advanceTimersByTime(50);
  expect(waiting.replies).toEqual([]);
  workers[1].crash();

  expect(waiting.replies).toEqual([-32001]);
});

test('a function that ignores its signal keeps its handler only for the grace, and its late result goes nowhere', () => {
  const { workers, call } = setUp({ handlers: 1 });
  const [worker] = workers;
  load(worker);
  const [stuck, next] = [call('timed'), call()];

  vi.advanceTimersByTime(ABORT_GRACE_MS);
  expect([stuck.replies, worker.aborted, worker.running.size]).toEqual([[-32002], [stuck.body], 1]);
  vi.advanceTimersByTime(200);
  worker.finish();

  expect([stuck.replies, next.replies]).toEqual([[-32002], [next.body]]);
});

const step = fc.oneof(
  { weight: 7, arbitrary: fc.tuple(fc.constant('call'), fc.constantFrom(...METHODS), fc.nat(2)) },
  {
    weight: 8,
    arbitrary: fc.tuple(
      fc.constantFrom('load', 'load', 'load', 'finish', 'finish', 'fallBehind', 'crash'),
      fc.nat(),
      fc.nat(3),
    ),
  },
  { weight: 5, arbitrary: fc.tuple(fc.constant('wait'), fc.constantFrom(1, 1, 1, 60, 600, ABORT_GRACE_MS)) },
  { weight: 2, arbitrary: fc.tuple(fc.constantFrom('disconnect', 'cancel', 'cancel'), fc.nat()) },
  {
    weight: 2,
    arbitrary: fc.tuple(fc.constantFrom('resize', 'reload', 'configure'), fc.integer({ min: 1, max: 3 })),
  },
);

test('through any mix of cancel, expiry, resize, reload and worker death, every call is answered exactly once', async () => {
  await fc.assert(
    fc.property(fc.array(step, { maxLength: 120, size: 'max' }), (steps) => {
      const { core, scheduler, workers, calls, call } = setUp({ methods: settings.methods });
      const connections = [0, 1, 2];
      const alive = () => workers.filter((worker) => worker.state !== 'gone');
      const onWorker = (action) => (index, count) => alive()[index % alive().length]?.[action](count);
      const actions = {
        call: (method, index) => call(method, connections[index]),
        load: onWorker('load'),
        finish: onWorker('finish'),
        fallBehind: onWorker('fallBehind'),
        crash: onWorker('crash'),
        wait: (ms) => vi.advanceTimersByTime(ms),
        resize: (count) => core.resize({ workers: count }),
        reload: () => void core.handleCommand({ name: 'reload' }).catch(() => undefined),
        configure: (choice) =>
          core.configure({
            ...settings,
            methods:
              choice === 1
                ? { timed: settings.methods.timed, safe: settings.methods.safe }
                : settings.methods,
          }),
        cancel: (index) => {
          const chosen = calls[index % calls.length];
          if (chosen)
            core.receive(0, ['signal', chosen.connectionId, chosen.id, { type: 'abort', cause: 'Cancel' }]);
        },
        disconnect: (index) => {
          core.receive(0, ['closed', connections[index % 3]]);
          connections[index % 3] += connections.length;
        },
      };
      const runRounds = (rounds) => {
        for (let round = 0; round < rounds; round++) {
          for (const worker of alive()) worker.load();
          vi.advanceTimersByTime(500);
          for (const worker of alive()) worker.finish();
        }
      };
      runRounds(2);

      for (const [action, ...args] of steps) actions[action](...args);
      runRounds(80);

      const runsOf = ({ body }) => workers.filter((worker) => worker.started.includes(body)).length;
      const answeredWith = (code) => calls.filter(({ replies }) => replies[0] === code);
      const mayAbort = new Set([...answeredWith(-32002), ...answeredWith(-32800)].map(({ body }) => body));
      expect({
        notOnce: calls.filter(({ replies }) => replies.length !== 1),
        crossed: calls.filter(({ replies: [reply], body }) => typeof reply === 'string' && reply !== body),
        ranTwice: calls.filter((it) => it.method !== 'safe' && runsOf(it) > 1),
        refusedButRan: answeredWith(-32001).filter((it) => runsOf(it) > 0),
        unknownButNeverRan: answeredWith(-32003).filter((it) => runsOf(it) === 0),
        wronglyAborted: workers.flatMap((worker) => worker.aborted).filter((body) => !mayAbort.has(body)),
      }).toEqual({
        notOnce: [],
        crossed: [],
        ranTwice: [],
        refusedButRan: [],
        unknownButNeverRan: [],
        wronglyAborted: [],
      });
      expect([scheduler.heldBytes, core.health().ready]).toEqual([0, true]);

      void core.stop();
      runRounds(2);
      expect(alive()).toEqual([]);
    }),
    { numRuns: Number(process.env.PROPERTY_RUNS ?? 300) },
  );
});
