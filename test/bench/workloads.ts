import type { SchedulerSettings, Sizes } from '../../runtime/control/settings.ts';
import { createCgroup } from '../support/cgroup.ts';
import { type Pod, type RpcPodOptions, serverCertificate, startRpcPod } from '../support/pod.ts';
import { CREDENTIALS, Shard } from '../support/shard.ts';
import { overHttp, overWebSocket, type Send, type Traffic } from './open-loop.ts';
import { startPostgres } from '../support/postgres.ts';
import { sendFor } from './send-load.ts';

export interface Setting extends Partial<Sizes> {
  readonly scheduler?: Partial<SchedulerSettings>;
}

export interface Stage {
  readonly pods: readonly Pod[];
  readonly send: Send;
  /** What changes at the shift, apart from the traffic. */
  shift?(): void;
}

export interface Workload {
  readonly about: string;
  /** The traffic before a shift, if there is one. */
  readonly before?: readonly Traffic[];
  readonly traffic: readonly Traffic[];
  /** The fixed settings that the tuner is held against, beside HBase's. */
  readonly sweep: readonly Setting[];
  start(setting: Setting, running: AsyncDisposableStack): Promise<Stage>;
}

export const SOURCE = `
import { pbkdf2Sync } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
const around = (ms) => ms * (0.5 + Math.random());
export const wait = ({ ms }) => setTimeout(around(ms), null);
export const read = wait;
export const hash = ({ rounds }) => pbkdf2Sync('a', 'b', rounds, 8, 'sha256').length;
export const accept = () => 1;
// A backend that serves 20 at once, and queues the rest.
const freeAt = Array(20).fill(0);
export function scan({ ms }) {
  const server = freeAt.indexOf(Math.min(...freeAt));
  freeAt[server] = Math.max(freeAt[server], performance.now()) + around(ms);
  return setTimeout(freeAt[server] - performance.now(), null);
}`;

const postgresSource = (host: string) => `
import pg from ${JSON.stringify(import.meta.resolve('pg'))};
const pool = new pg.Pool({ host: ${JSON.stringify(host)}, user: 'postgres', max: 180 });
const text = 'UPDATE accounts SET balance = balance + 1 + length(pg_sleep(0.02)::text) WHERE id = $1';
export async function credit(_, { signal }) {
  const client = await pool.connect();
  try {
    while (!signal.aborted) {
      const values = [1 + Math.floor(Math.random() * 50)];
      if (await client.query({ name: 'credit', text, values }).catch((error) => { if (error.code !== '40001') throw error; })) return 1;
    }
  } finally {
    client.release();
  }
}`;

export const LARGE_PARAMS = Array.from({ length: 4000 }, (_, id) => ({ id, price: id / 7 }));
const WAITING = [{ method: 'wait', params: { ms: 100 }, perSecond: 2500, deadlineMs: 500 }];
const HASHING = [{ method: 'hash', params: { rounds: 10_000 }, perSecond: 1500, deadlineMs: 250 }];
const handlers = (...counts: number[]) => counts.map((count) => ({ handlers: count }));
const BY_WORKERS = [{ handlers: 4 }, ...[2, 3].flatMap((workers) => [{ workers, handlers: 8 }, { workers }])];

async function startService(
  { scheduler, ...sizes }: Setting,
  running: AsyncDisposableStack,
  options: RpcPodOptions = {},
  source = SOURCE,
) {
  const pod = running.use(await startRpcPod(source, { ...options, sizes, scheduler }));
  await pod.until(() => pod.report!.load.workers.length === (sizes.workers ?? 1));
  return pod;
}

async function serve(...args: Parameters<typeof startService>): Promise<Stage> {
  const pod = await startService(...args);
  return { pods: [pod], send: args[1].use(await overWebSocket(`ws://127.0.0.1:${pod.ports.http}`)).send };
}

export const WORKLOADS: Record<string, Workload> = {
  waiting: {
    about: 'calls that wait for 100 ms',
    traffic: WAITING,
    sweep: handlers(120, 300, 1000),
    start: serve,
  },
  cpu: { about: 'calls that hash', traffic: HASHING, sweep: BY_WORKERS, start: serve },
  postgres: {
    about: 'repeatable-read updates of 50 rows in PostgreSQL, tried again on conflict',
    traffic: [{ method: 'credit', perSecond: 2500, deadlineMs: 500 }],
    sweep: handlers(15, 45, 65, 90, 130, 180, 500),
    async start(setting, running) {
      const { host } = running.use(
        await startPostgres(
          'CREATE TABLE accounts AS SELECT generate_series(1, 50) AS id, 0 AS balance; ALTER TABLE accounts ADD PRIMARY KEY (id)\n',
        ),
      );
      return serve(setting, running, {}, postgresSource(host));
    },
  },
  io: {
    about: 'bodies of 150 KB over HTTPS',
    traffic: [{ method: 'accept', params: LARGE_PARAMS, perSecond: 1200, deadlineMs: 500 }],
    sweep: [
      { ioThreads: 2 },
      { ioThreads: 3 },
      { ioThreads: 2, workers: 2 },
      { ioThreads: 2, handlers: 100 },
    ],
    async start(setting, running) {
      const { key, cert } = await serverCertificate();
      const pod = await startService(setting, running, {
        files: { 'server-tls/tls.key': key, 'server-tls/tls.crt': cert },
      });
      return { pods: [pod], send: running.use(overHttp(`https://127.0.0.1:${pod.ports.http}`, cert)).send };
    },
  },
  scans: {
    about: 'reads of 3 ms, beside more scans of 200 ms than their backend can serve',
    traffic: [
      { method: 'read', params: { ms: 3 }, perSecond: 2000, deadlineMs: 100 },
      { method: 'scan', params: { ms: 200 }, perSecond: 300, deadlineMs: 1000 },
    ],
    sweep: [
      ...handlers(100, 1000),
      ...[50, 100].map((count) => ({ handlers: count, scheduler: { readRatio: 0.9, scanRatio: 0.5 } })),
    ],
    start: (setting, running) => serve(setting, running, { methods: { scan: { access: 'Scan' } } }),
  },
  shift: {
    about: 'calls that wait, and then calls that hash',
    before: WAITING,
    traffic: HASHING,
    sweep: BY_WORKERS,
    start: serve,
  },
  quota: {
    about: 'calls that hash, with the CPU quota cut to half a core',
    before: HASHING,
    traffic: HASHING,
    sweep: [{ handlers: 4 }, { workers: 2 }],
    async start(setting, running) {
      const stage = await serve(setting, running);
      const cgroup = running.use(createCgroup('cpu'));
      cgroup.add(stage.pods[0]!.process.pid!);
      return { ...stage, shift: () => cgroup.limitCores(0.5) };
    },
  },
  broker: {
    about: 'sends of 1 KiB to three replicas, beside four consumers that read a backlog as fast as they can',
    traffic: [{ method: 'send', perSecond: 5000, deadlineMs: 100 }],
    sweep: [{ ioThreads: 2 }, ...handlers(4, 300)],
    start: startLaggingBroker,
  },
};

async function startLaggingBroker(sizes: Setting, running: AsyncDisposableStack): Promise<Stage> {
  const shard = running.use(await Shard.start({ sizes }));
  const address = `127.0.0.1:${shard.master.ports.remoting}`;
  await sendFor(
    { address, credentials: CREDENTIALS, topic: 'orders', queues: 8, bodyBytes: 1024, inFlight: 256 },
    2000,
  );
  for (let queueId = 0; queueId < 4; queueId++) {
    const consumer = running.use(await shard.connect());
    const readOn = async () => {
      for (let offset = 0; ;) {
        const { code, nextOffset } = await consumer.pull('orders', queueId, offset);
        offset = code === 0 ? nextOffset : 0;
      }
    };
    readOn().catch(() => undefined);
  }
  const producer = running.use(await shard.connect());
  const body = Buffer.alloc(1024, 'x');
  let sent = 0;
  const send: Send = (_, succeeded) =>
    void producer.send('orders', sent++ % 8, body).then(
      ({ code }) => code === 0 && succeeded(),
      () => undefined,
    );
  return { pods: [...shard.pods.values()], send };
}
