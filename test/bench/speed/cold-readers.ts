// Send latency beside 200 consumers that read a backlog from the disk: unloaded, with the tuner, and with a bad setting.
import { type ChildProcess, execFileSync, fork } from 'node:child_process';
import { once } from 'node:events';
import { globSync } from 'node:fs';
import { join } from 'node:path';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout } from 'node:timers/promises';
import { brokerCluster } from '../../support/resources.ts';
import type { RemotingClient } from '../../support/remoting-client.ts';
import { attachTuner } from '../../support/tuner.ts';
import { validateResource } from '../../../operator/api/validate.ts';
import type { Cluster } from '../../../operator/api/kinds.ts';
import { percentile } from '../open-loop.ts';
import type { Schedule, Verdict } from '../schedule.ts';
import type { ReadersPlan } from './backlog-readers.ts';
import { fill } from './broker-loads.ts';
import { QUEUES, startSluice } from './brokers.ts';
import { judgeMemory, times, whole } from './figures.ts';
import { diskReadBytes, watchMemory } from './processes.ts';

export const title = 'Sends beside 200 readers of a cold backlog (three copies, flush, signatures)';

const READERS = 200;
const BODY = Buffer.alloc(1024);
/** More than the readers can finish, so that none reaches what another has brought into the cache. */
const BACKLOG_PER_SECOND = 250_000;
/** The log's end is in the broker's memory, so this many messages follow those that are read. */
const IN_MEMORY_COUNT = 40_000;
const SEND_EVERY_MS = 2;
/** The readers all begin at once, which is not what is measured. */
const LEAD_MS = 200;
const TUNING_ROUNDS = 4;
const MAX_SLOWDOWN = 2;
const BAD_SPEC = { scheduler: { handlers: { min: 30, max: 30 } } };

interface Round {
  readonly p99Ms: number;
  readonly p50Ms: number;
  readonly readPerSecond: number;
  /** How late the producer's own event loop ran, which the latencies include. */
  readonly ownDelayMs: number;
}

export async function run({ rounds, roundMs, warmUpMs }: Schedule): Promise<Verdict> {
  await using broker = await startSluice({ copies: 3, flush: 'Sync', isSigned: true }, { isPinned: true });
  using watch = watchMemory(broker.pids);
  const { address, credentials, shard } = broker;
  const queueLength = Math.ceil((BACKLOG_PER_SECOND * (roundMs + LEAD_MS)) / 1000 / QUEUES);
  const topic = await fill(broker, { count: queueLength * QUEUES + IN_MEMORY_COUNT });
  execFileSync('sync');
  await using readers = await startReaders({
    address,
    credentials,
    topic,
    queues: QUEUES,
    queueLength,
    readers: READERS,
  });
  using producer = await broker.connect();
  const { loop } = attachTuner([...shard.pods.values()]);

  const unloadedRound = async (): Promise<Round> => ({
    ...(await timeSends(producer, roundMs)),
    readPerSecond: 0,
  });
  const loadedRound = async (): Promise<Round> => {
    const pids = [shard.master.process.pid!];
    dropCache(shard.dataDir(shard.master.name));
    const bytesBefore = diskReadBytes(pids);
    const reading = readers.read(roundMs + LEAD_MS);
    const sendBeside = async () => {
      await timeSends(producer, LEAD_MS);
      const timed = await timeSends(producer, roundMs);
      await sendUntil(producer, reading);
      return timed;
    };
    const [count, sends] = await Promise.all([reading, sendBeside()]);
    if (count < READERS) throw new Error(`${READERS} readers got only ${count} messages`);
    if (diskReadBytes(pids) - bytesBefore < count * BODY.length * 0.9)
      throw new Error('the backlog was cached');
    return { ...sends, readPerSecond: (count * 1000) / (roundMs + LEAD_MS) };
  };

  await timeSends(producer, warmUpMs);
  const unloaded: Round[] = [];
  const tuned: Round[] = [];
  await repeat(TUNING_ROUNDS, loadedRound);
  // These two take turns, so that a change in the machine's own speed falls on both.
  for (let round = 0; round < rounds; round++) {
    unloaded.push(await unloadedRound());
    tuned.push(await loadedRound());
  }
  const { executors, scanShare = 1 } = loop.sizes;
  loop.configure(clusterWith(BAD_SPEC));
  await shard.master.until(() => shard.master.report?.sizes.executors === undefined);
  const fixed = await repeat(rounds, loadedRound);

  const slowdownOf = (loaded: Round[]) => median(loaded, 'p99Ms') / median(unloaded, 'p99Ms');
  const [isProtected, isHarmed] = [slowdownOf(tuned) <= MAX_SLOWDOWN, slowdownOf(fixed) > MAX_SLOWDOWN];
  const mark = (isMet: boolean) => (isMet ? '' : ' MISSED');
  const { memory, met, line } = judgeMemory(
    'Sends beside cold readers',
    watch.peakMib(),
    broker.maxMemoryMib,
  );
  return {
    met: isProtected && isHarmed && met,
    memory,
    lines: [
      `unloaded: ${describe(unloaded)}`,
      `tuned (${executors?.['default.scan']} scan handlers, ${Math.round(scanShare * 100)}% of the time): ${describe(tuned)}`,
      `30 fixed handlers for all calls: ${describe(fixed)}`,
      `p99 over unloaded: tuned ${times(slowdownOf(tuned))} (at most ${MAX_SLOWDOWN}x)${mark(isProtected)}, ` +
        `fixed ${times(slowdownOf(fixed))} (over ${MAX_SLOWDOWN}x)${mark(isHarmed)}`,
      line,
    ],
  };
}

function clusterWith(spec: object) {
  return (validateResource('BrokerCluster', brokerCluster('a', spec)) as { value: Cluster }).value;
}

async function startReaders(plan: ReadersPlan) {
  const child: ChildProcess = fork(join(import.meta.dirname, 'backlog-readers.ts'), [JSON.stringify(plan)]);
  const exited = once(child, 'exit');
  const answer = async () => {
    const [count] = await Promise.race([once(child, 'message'), exited.then(() => [])]);
    if (count === undefined) throw new Error('the readers failed');
    return count as number;
  };
  await answer();
  return {
    read: (durationMs: number) => (child.send(durationMs), answer()),
    async [Symbol.asyncDispose]() {
      child.kill();
      await exited;
    },
  };
}

/** Sluice maps no files, so advising the kernel is enough. Each round checks that its bytes came from the disk. */
function dropCache(folder: string) {
  for (const file of globSync(join(folder, '**/*.log')))
    execFileSync('dd', [`if=${file}`, 'iflag=nocache', 'count=0', 'status=none']);
}

/** It sends at a steady rate whatever the answers do, and times each send from when it was made. */
async function timeSends(producer: RemotingClient, durationMs: number) {
  const ownDelay = monitorEventLoopDelay({ resolution: 1 });
  const sends: Promise<number>[] = [];
  const sendOne = async () => {
    const startMs = performance.now();
    const { code, remark } = await producer.send('orders', 0, BODY);
    if (code !== 0) throw new Error(`a send failed with ${code}: ${remark}`);
    return performance.now() - startMs;
  };
  ownDelay.enable();
  const pace = setInterval(() => {
    const send = sendOne();
    // A failure is thrown below. Unhandled until then, it would end the process and leave the brokers running.
    send.catch(() => undefined);
    sends.push(send);
  }, SEND_EVERY_MS);
  await setTimeout(durationMs);
  clearInterval(pace);
  const latenciesMs = await Promise.all(sends);
  ownDelay.disable();
  return {
    p99Ms: percentile(latenciesMs, 0.99),
    p50Ms: percentile(latenciesMs, 0.5),
    ownDelayMs: Math.max(0, ownDelay.percentile(99) / 1e6 - 1),
  };
}

/** The tuner would give scans all of the time if the sends stopped before the last pulls were answered. */
async function sendUntil(producer: RemotingClient, end: Promise<unknown>) {
  const state = { isOver: false };
  void end.catch(() => undefined).then(() => (state.isOver = true));
  while (!state.isOver) await timeSends(producer, 50);
}

async function repeat(count: number, round: () => Promise<Round>) {
  const rounds = [];
  while (rounds.length < count) rounds.push(await round());
  return rounds;
}

function median(rounds: readonly Round[], figure: keyof Round) {
  return percentile(
    rounds.map((it) => it[figure]),
    0.5,
  );
}

function describe(rounds: readonly Round[]) {
  const ms = (figure: keyof Round) => median(rounds, figure).toFixed(2);
  const p99s = rounds.map(({ p99Ms }) => p99Ms);
  const read = median(rounds, 'readPerSecond');
  return (
    `send p50 ${ms('p50Ms')} ms, p99 ${ms('p99Ms')} ms (${Math.min(...p99s).toFixed(2)} to ${Math.max(...p99s).toFixed(2)}), ` +
    `the producer's own delay ${ms('ownDelayMs')} ms at p99${read > 0 ? `; ${whole(read)} messages read a second` : ''}`
  );
}
