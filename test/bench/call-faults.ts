// Planted faults in which calls hang, time out, fail or lose their workers, and healthy loads that resemble them.
import { setTimeout } from 'node:timers/promises';
import pg from 'pg';
import { type Dev, sluice, startDev } from '../support/dev.ts';
import { brokerCluster, rpcCluster } from '../support/resources.ts';
import { overWebSocket, type Traffic } from './open-loop.ts';
import { calls, type Fault, keepOffering } from './planting.ts';
import { startPostgres } from '../support/postgres.ts';

export const MODULE = `
import { setTimeout } from 'node:timers/promises';
const fail = (code) => { throw Object.assign(new Error('no'), { expose: true, code }); };
export const accept = () => 1;
export const wait = ({ ms }) => setTimeout(ms, null);
export const hang = () => new Promise(() => {});
export const expire = (_, { signal }) => setTimeout(3_600_000, null, { signal });
export const sometimes = () => (Math.random() < 0.1 ? hang() : 1);
export const onSecondPod = () => (process.env.SLUICE_MEMBER_NAME.endsWith('-1') ? hang() : 1);
export const spin = () => { for (;;); };
export const spinLater = () => setTimeout(5).then(spin);
export const spinInTimer = () => new Promise(() => setImmediate(spin));
export const unavailable = () => fail(503);
export const missing = () => fail(404);
export const broken = () => null.field;
export const exit = () => process.exit(1);
export const throwLater = () => new Promise(() => setImmediate(() => null.field));`;

const SPINNING_QUEUE = 'export class CallQueue { push() { for (;;); } take() {} remove() {} }';

const AFTER_MS = 5000;
const BACKGROUND = calls('accept', 50);
const HEALTHY = /^Nothing is wrong/;
const PROCESSES = { workers: { isolation: 'Process' } };

/** Calls whose callers state no deadline. */
const patient = (method: string, perSecond: number, params?: unknown): Traffic => ({
  ...calls(method, perSecond, params),
  tellsDeadline: false,
});
const timeout = (method: string, time: string) => ({ methods: { [method]: { timeout: time } } });

async function start(running: AsyncDisposableStack, spec: object, ...others: object[]) {
  const manifests = [rpcCluster('shop', { replicas: 1, module: { inline: MODULE }, ...spec }), ...others];
  return running.use(await startDev({ manifests }));
}

/** Each connection goes to the next pod. */
async function offer(running: AsyncDisposableStack, dev: Dev, traffic: Traffic[]) {
  const { send } = running.use(await overWebSocket((await dev.endpoints('shop')).webSocket));
  keepOffering(running, send, traffic);
  return dev;
}

function serving(spec: object, ...traffic: Traffic[]): Fault['plant'] {
  return async (running) => offer(running, await start(running, spec), traffic);
}

/** One call by HTTP now, and one each `everyMs`. Each caller leaves after `patienceMs`. */
function ticking(spec: object, method: string, everyMs: number, patienceMs = 60_000): Fault['plant'] {
  return async (running) => {
    const dev = await start(running, spec);
    const { http } = await dev.endpoints('shop');
    const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method });
    const call = () =>
      void fetch(http, { method: 'POST', body, signal: AbortSignal.timeout(patienceMs) })
        .then((response) => response.text())
        .catch(() => undefined);
    call();
    running.use(setInterval(call, everyMs));
    return dev;
  };
}

function subscribed(method: string): Fault['plant'] {
  return async (running) => {
    const spec = { broker: { name: 'events' }, methods: { [method]: { subscribe: { topic: 'orders' } } } };
    const dev = await start(running, spec, brokerCluster('events', { replicasPerShard: 1 }));
    await sluice(['send', 'events', 'orders', '--lines', '--data-dir', dev.dataDir], '{}\n'.repeat(20));
    return dev;
  };
}

/** A healthy load on PostgreSQL, and then a transaction that takes the table's lock. */
async function lockTable(running: AsyncDisposableStack, spec: object = {}) {
  const { host } = running.use(await startPostgres('CREATE TABLE accounts AS SELECT 1 AS id\n'));
  const inline = `
    import pg from ${JSON.stringify(import.meta.resolve('pg'))};
    const pool = new pg.Pool({ host: ${JSON.stringify(host)}, user: 'postgres', max: 20 }).on('error', () => {});
    export const balance = async () => (await pool.query('SELECT id FROM accounts')).rowCount;`;
  const dev = await offer(running, await start(running, { module: { inline }, ...spec }), [
    patient('balance', 100),
  ]);
  const locker = running.adopt(new pg.Client({ host, user: 'postgres' }), (it) => it.end());
  await locker.connect();
  await setTimeout(3000);
  await locker.query('BEGIN; LOCK TABLE accounts');
  return { ...dev, mend: () => locker.query('COMMIT') };
}

const hanging = (method: string, member = 0) =>
  `(${method} has \\d+ calls? hanging|calls of ${method} wait) .*something outside shop-rpc-${member}`;
const spinning = (method: string) =>
  `(the method ${method} kept its thread|calls? of ${method} (keep|has kept) a worker)`;
const crashing = (method: string) => `workers? of shop-rpc-0 crashed .* during calls of ${method}:`;
const UNAVAILABLE = '100% of the calls of unavailable on shop-rpc-0 end in the error 503';

function fault(cause: string, method: string, says: string | string[], plant: Fault['plant']): Fault {
  const [first, ...others] = [says].flat();
  const pattern = `^Cause: .*${first}${others.map((it) => `[^]*\\nAlso: .*${it}`).join('')}`;
  return { says: new RegExp(pattern, 'm'), limit: { cause, method }, afterMs: AFTER_MS, plant };
}
const hangs = (method: string, plant: Fault['plant']) => fault('Dependency', method, hanging(method), plant);
const spins = (method: string, plant: Fault['plant']) => fault('Spinning', method, spinning(method), plant);
const crashes = (method: string, plant: Fault['plant']) => fault('Crashes', method, crashing(method), plant);
const healthy = (plant: Fault['plant'], afterMs = AFTER_MS): Fault => ({
  says: HEALTHY,
  limit: null,
  afterMs,
  plant,
});

export const CALL_FAULTS: Record<string, Fault> = {
  hang: hangs('hang', serving({}, patient('hang', 50))),
  'hang-in-process': hangs('hang', serving(PROCESSES, patient('hang', 50))),
  'hang-with-timeout': hangs('hang', serving(timeout('hang', '1s'), patient('hang', 100))),
  'hang-until-aborted': hangs('expire', serving({}, calls('expire', 200))),
  'hang-among-healthy': hangs('hang', serving({}, BACKGROUND, patient('hang', 20))),
  'hang-of-a-tenth': hangs('sometimes', serving({}, patient('sometimes', 50))),
  'hang-in-a-trickle': hangs('hang', ticking({}, 'hang', 1000)),
  'timeouts-in-a-trickle': {
    ...hangs('hang', ticking(timeout('hang', '200ms'), 'hang', 5000)),
    afterMs: 9500,
  },
  'callers-give-up': hangs('hang', ticking({}, 'hang', 200, 500)),
  'hang-in-a-subscriber': hangs('hang', subscribed('hang')),
  'hang-in-one-pod': fault('Dependency', 'onSecondPod', hanging('onSecondPod', 1), async (running) => {
    const dev = await start(running, { replicas: 3 });
    for (let pod = 0; pod < 3; pod++) await offer(running, dev, [patient('onSecondPod', 20)]);
    return dev;
  }),
  'locked-table': hangs('balance', lockTable),
  'locked-table-with-timeout': hangs('balance', (running) => lockTable(running, timeout('balance', '1s'))),
  spin: spins('spin', serving(timeout('spin', '200ms'), BACKGROUND, patient('spin', 2))),
  'spin-in-process': spins(
    'spinLater',
    serving({ ...PROCESSES, ...timeout('spinLater', '200ms') }, BACKGROUND, patient('spinLater', 2)),
  ),
  'spin-for-ever': spins('spin', ticking({}, 'spin', 60_000)),
  'spin-in-a-timer': fault(
    'Spinning',
    'spinInTimer',
    'a timer or a listener has kept .* calls of spinInTimer',
    ticking({}, 'spinInTimer', 60_000),
  ),
  'spin-in-the-queue': {
    says: /^Trouble: shop-rpc-0: its scheduler's thread has been blocked/m,
    afterMs: AFTER_MS,
    plant: serving(
      {
        module: { inline: `${MODULE}\n${SPINNING_QUEUE}` },
        scheduler: { queueType: 'Custom', handlers: { max: 2 } },
      },
      patient('wait', 100, { ms: 100 }),
    ),
  },
  'error-503': fault('Errors', 'unavailable', UNAVAILABLE, serving({}, BACKGROUND, calls('unavailable', 50))),
  'error-500': fault('Errors', 'broken', 'calls of broken .* unexpected error', ticking({}, 'broken', 1000)),
  'error-in-a-subscriber': {
    says: /calls of broken .* unexpected error/,
    afterMs: 2000,
    plant: subscribed('broken'),
  },
  'crash-loop': crashes('exit', serving({}, BACKGROUND, patient('exit', 2))),
  'crash-loop-in-process': crashes('throwLater', serving(PROCESSES, BACKGROUND, patient('throwLater', 2))),
  'hang-and-errors': fault(
    'Dependency',
    'hang',
    [hanging('hang'), UNAVAILABLE],
    serving({}, patient('hang', 20), calls('unavailable', 50)),
  ),
  'spin-and-errors': fault(
    'Spinning',
    'spin',
    [spinning('spin'), 'calls of unavailable .* the error 503'],
    serving(timeout('spin', '200ms'), patient('spin', 2), calls('unavailable', 50)),
  ),
  'crashes-and-hang': fault(
    'Crashes',
    'exit',
    [crashing('exit'), hanging('hang')],
    serving({ methods: { exit: { exclusive: true } } }, patient('exit', 2), patient('hang', 20)),
  ),
  'spin-and-timeouts': fault(
    'Spinning',
    'spin',
    [spinning('spin'), hanging('expire')],
    serving(
      { methods: { spin: { exclusive: true, timeout: '300ms' } } },
      patient('spin', 2),
      calls('expire', 20),
    ),
  ),
  'errors-and-few-handlers': fault(
    'Errors',
    'unavailable',
    [UNAVAILABLE, 'the 3 handlers of the method.wait executor'],
    serving(
      { methods: { wait: { maxConcurrency: 3 } } },
      calls('wait', 200, { ms: 50 }),
      calls('unavailable', 50),
    ),
  ),
  'healthy-with-404s': healthy(serving({}, calls('missing', 100))),
  'healthy-and-slow': healthy(
    serving(timeout('wait', '30s'), BACKGROUND, patient('wait', 3, { ms: 4000 })),
    7000,
  ),
  'healthy-with-slow-tail': healthy(
    serving(timeout('wait', '30s'), patient('wait', 50, { ms: 10 }), patient('wait', 2, { ms: 8000 })),
  ),
};
