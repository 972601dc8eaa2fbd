import { expect, test } from 'vitest';
import { SimulatedPod } from '../../test/simulation/tuner/queueing.ts';
import { protectLightCalls } from './heavy-methods.ts';

const WHOLE = { handlers: 30, ioThreads: 1, workers: 1 };
const BASE = new SimulatedPod().run(WHOLE, { perSecond: 100 }, 1000, 0);
const THREADS = { min: 1, max: 1 };
const BOUNDS = { handlers: { min: 2, max: 8192 }, ioThreads: THREADS, workers: THREADS, maySplit: true };
const HEAVY = { name: 'GET /report', completed: 180, threadMs: 900, runMs: 1000, waitMs: 90_000 };
const LIGHT = { name: 'GET /users/:id', completed: 200, threadMs: 20, runMs: 100, waitMs: 100_000 };

/** Calls wait for the workers in every executor, `waiting` of them on average. */
function decide(methods, { sizes = WHOLE, windows = 2, waiting = 200, bounds = BOUNDS } = {}) {
  const executors = Object.entries(sizes.executors ?? { default: sizes.handlers }).map(
    ([name, handlers]) => ({
      ...BASE.load.executors[0],
      name,
      handlers,
      peak: 2 * waiting,
      gatedMs: 1000 * waiting,
    }),
  );
  const load = {
    ...BASE.load,
    executors,
    methods: methods.map((it) => ({ ...BASE.load.methods[0], ...it })),
  };
  const members = [{ name: 'a-0', reports: Array(windows).fill({ ...BASE, sizes, load }) }];
  return protectLightCalls({ members, sizes, bounds, maxWorkers: 1, now: 0 })?.sizes.executors;
}

test.each([
  [{}, 30],
  [{ unserved: 50 }, 10],
])('a heavy route with the losses %o gets a part with %i handlers', (losses, handlers) => {
  expect(decide([{ ...HEAVY, ...losses }, LIGHT])).toMatchObject({
    'default.read': 30,
    'default.method.GET /report': handlers,
  });
});

test.each([
  ['it is alone', [HEAVY], {}],
  ['the other is nearly as heavy', [HEAVY, { ...LIGHT, threadMs: 400 }], {}],
  ['the other waits for only one of its calls', [HEAVY, { ...LIGHT, waitMs: 1000 }], {}],
  ['it has lasted for one window', [HEAVY, LIGHT], { windows: 1 }],
  ['the settings forbid it', [HEAVY, LIGHT], { bounds: { ...BOUNDS, maySplit: false } }],
])('it gets none if %s', (_, methods, options) => {
  expect(decide(methods, options)).toBeUndefined();
});

test('light calls that pile up behind heavy ones get the handlers that a worker can use, once', () => {
  const methods = [
    { ...HEAVY, executor: 'default.method.GET /report' },
    { ...LIGHT, executor: 'default.read' },
  ];
  const withReads = (reads) => ({
    sizes: {
      ...WHOLE,
      handlers: reads + 10,
      executors: { 'default.read': reads, 'default.method.GET /report': 10 },
    },
  });

  expect(decide(methods, withReads(30))).toEqual({ 'default.read': 80, 'default.method.GET /report': 10 });
  expect(decide(methods, withReads(80))).toBeUndefined();
});
