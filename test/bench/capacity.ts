import { readFile } from 'node:fs/promises';
import { RequestCode } from '../../runtime/broker/remoting/codes.ts';
import { createCgroup } from '../support/cgroup.ts';
import { inParallel } from '../support/in-parallel.ts';
import { toProperties } from '../support/remoting-client.ts';
import { CREDENTIALS, Shard } from '../support/shard.ts';
import { until } from '../support/until.ts';
import { sendFor } from './send-load.ts';

const MIB = 2 ** 20;
const LIMIT_BYTES = 256 * MIB;
/** SCALE=0.1 is a quick look. */
const SCALE = Number(process.env.SCALE ?? 1);
const BACKLOG_BYTES = 10e9 * SCALE;
const TIMERS = 1_000_000 * SCALE;
const TOPICS = Array.from({ length: 10 }, (_, at) => ({ name: `wide-${at}`, queues: 1000 }));
const BODY_BYTES = 4096;

export const title =
  'One member under a 256 MiB limit: a 10 GB backlog over 10,000 queues, and a million timers';

async function peakMib(shard: Shard) {
  const status = await readFile(`/proc/${shard.master.process.pid}/status`, 'utf8');
  return Math.round(Number(/VmHWM:\s*(\d+)/.exec(status)![1]) / 1024);
}

async function timed(work: () => Promise<unknown>) {
  const startMs = performance.now();
  await work();
  return (performance.now() - startMs) / 1000;
}

/** The p99 of sends made one at a time, until `work` is done. */
async function sendTimeDuring(shard: Shard, work: Promise<unknown>) {
  using client = await shard.connect();
  const times: number[] = [];
  let isDone = false;
  const done = work.finally(() => (isDone = true));
  while (!isDone) times.push(1000 * (await timed(() => client.send('orders', 0, 'x'))));
  await done;
  return times.sort((a, b) => a - b)[Math.floor(times.length * 0.99)]!.toFixed(1);
}

/** Reads one topic from its start, 16 queues at a time, and returns how many messages it had. */
async function drain(shard: Shard, topic: string) {
  using client = await shard.connect();
  let count = 0;
  await inParallel(1000, 16, async (queueId) => {
    const messages = await client.readMessages(topic, queueId);
    if (messages.some(({ queueOffset }, at) => queueOffset !== at))
      throw new Error(`queue ${queueId} has a gap`);
    count += messages.length;
  });
  return count;
}

export async function run() {
  using cgroup = createCgroup('memory');
  cgroup.limitMemory(LIMIT_BYTES);
  const topics = [...TOPICS, { name: 'orders', queues: 8 }, { name: 'timed', queues: 8 }];
  const settings = { topics, storage: { sizeBytes: 1024 ** 4 } };
  await using shard = await Shard.start({ replicas: 1, settings, execArgv: [cgroup.joinAtStart] });
  const lines: string[] = [];
  const note = async (text: string) =>
    lines.push(`${text}; peak resident memory ${await peakMib(shard)} MiB`);
  let refusals = 0;
  const load = (plan: {
    topic: string;
    queues: number;
    bodyBytes: number;
    inFlight: number;
    count: number;
    properties?: string;
  }) =>
    sendFor(
      {
        ...plan,
        address: `127.0.0.1:${shard.master.ports.remoting}`,
        credentials: CREDENTIALS,
        refused: () => refusals++,
      },
      Infinity,
    );

  const timers = { topic: 'timed', queues: 8, bodyBytes: 100, inFlight: 1024, count: TIMERS };
  const holding = await timed(() =>
    load({ ...timers, properties: toProperties({ TIMER_DELAY_SEC: 86_400 }) }),
  );
  await note(`${TIMERS} timers stored in ${holding.toFixed(0)} s`);
  const count = Math.ceil(BACKLOG_BYTES / BODY_BYTES / TOPICS.length);
  const filling = await timed(() =>
    Promise.all(
      TOPICS.map(({ name, queues }) =>
        load({ topic: name, queues, bodyBytes: BODY_BYTES, inFlight: 100, count }),
      ),
    ),
  );
  await note(`${BACKLOG_BYTES / 1e9} GB stored in ${filling.toFixed(0)} s`);
  await Promise.all(
    Array.from({ length: 64 }, () =>
      load({ topic: 'orders', queues: 1, bodyBytes: 4 * MIB, inFlight: 4, count: 4 }),
    ),
  );
  await note(
    `1 GiB offered at once, in messages of 4 MiB on 64 connections: all stored after ${refusals} refusals`,
  );

  const restart = await timed(async () => {
    await shard.killMaster();
    using client = await shard.connect();
    await until(async () => (await client.send('orders', 0, 'x')).code === 0);
  });
  const { pendingTimers } = await shard.master.until(() => shard.master.report!.broker);
  await note(
    `kill -9 to an acknowledged send in ${restart.toFixed(1)} s, with ${pendingTimers} timers pending`,
  );

  const idleMs = await sendTimeDuring(shard, new Promise((resolve) => setTimeout(resolve, 2000)));
  const draining = drain(shard, 'wide-3');
  let busyMs = '';
  const reading = await timed(async () => (busyMs = await sendTimeDuring(shard, draining)));
  await note(
    `${await draining} of ${count} cold messages read in ${reading.toFixed(0)} s; send p99 ${busyMs} ms meanwhile, and ${idleMs} ms before`,
  );

  using client = await shard.connect();
  const dueMs = Date.now() + 1500 * holding;
  await load({ ...timers, queues: 1, properties: toProperties({ TIMER_DELIVER_MS: Math.round(dueMs) }) });
  await until(async () => (await client.offset(RequestCode.maxOffset, 'timed', 0)) === TIMERS, 600_000);
  await note(
    `${TIMERS} more timers, all due at once, delivered in ${((Date.now() - dueMs) / 1000).toFixed(0)} s`,
  );
  return { lines, met: restart < 5 && pendingTimers === TIMERS && (await draining) === count };
}
