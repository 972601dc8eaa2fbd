// IO thread 0 owns the log and the scheduler, so its share of the work limits what more cores can give a pod.
import { isChosen, orFailure, type Ratio, type Schedule, type Verdict } from '../schedule.ts';
import { Tally } from '../tally.ts';
import { draining, fill, sending } from './broker-loads.ts';
import { type Sluice, startSluice } from './brokers.ts';
import { type Load, measure, warmUpMsOf } from './compare.ts';
import { judgeMemory, median, threeDigits } from './figures.ts';
import { threadCpuUs, watchMemory } from './processes.ts';
import { describeRatio, isMet, spreadOf } from './summary.ts';

export const title =
  "With the clients on IO thread 1: thread 0's share of the master's CPU (one replica, flush Sync, signed)";

/** The master's CPU should be this many times thread 0's. */
const TARGET = 4;
const BACKLOG = 300_000;
const PROBING_MS = 200;
const MAX_TRIES = 4;

/** Each resolves to a function that opens the load. */
const LOADS: Record<string, (broker: Sluice) => Promise<() => Promise<Load>>> = {
  'a send': async (broker) => () => sending(broker),
  'a pulled message': async (broker) => {
    const topic = await fill(broker, { count: BACKLOG });
    return () => draining(broker, topic);
  },
};

export async function* run(schedule: Schedule) {
  for (const [what, prepare] of Object.entries(LOADS)) {
    const name = `IO thread 0, for ${what}`;
    if (!isChosen(schedule, name)) continue;
    const plan = { copies: 2, flush: 'Sync', isSigned: true } as const;
    await using broker = await startSluice(plan, { isPinned: true, sizes: { ioThreads: 2 } });
    await broker.shard.master.until(() => broker.shard.master.report?.load.ioThreads.length === 2);
    yield await orFailure(name, measureShare(name, broker, await prepare(broker), schedule));
  }
}

async function measureShare(
  name: string,
  broker: Sluice,
  open: () => Promise<Load>,
  schedule: Schedule,
): Promise<Verdict> {
  await using held = new AsyncDisposableStack();
  const watch = held.use(watchMemory(broker.pids));
  const load = await openOnThread1(broker, open, held);
  await measure(broker, load, warmUpMsOf(broker, load, 1 / 2, schedule));
  const rounds: Awaited<ReturnType<typeof timeThreads>>[] = [];
  const run: Load['run'] = async (durationMs, tally) =>
    rounds.push(await timeThreads(broker, load, durationMs, tally));
  while (rounds.length < schedule.rounds) await measure(broker, { ...load, run }, schedule.roundMs);
  const us = (part: keyof (typeof rounds)[number]) => threeDigits(median(rounds.map((it) => it[part])));
  const ratio: Ratio = {
    name,
    figure: 'CPU in µs',
    peer: 'the whole master',
    figures: [us('thread0'), us('all')],
    ...spreadOf(rounds.map(({ all, thread0 }) => all / thread0)),
    target: TARGET,
  };
  const { met, memory, line } = judgeMemory(name, watch.peakMib(), broker.maxMemoryMib);
  const share = `${Math.ceil(100 / ratio.value)}% on thread 0`;
  return {
    lines: [
      name,
      `  thread 0 ${us('thread0')} µs, thread 1 ${us('thread1')}, all other threads ${us('rest')}: ${share}; ${line}`,
      `  ${describeRatio(name, ratio)}`,
    ],
    met: met && isMet(ratio),
    ratios: [ratio],
    memory,
  };
}

/** Connections are dealt out in turn, and only a thread's CPU time shows which one has a connection. */
async function openOnThread1(broker: Sluice, open: () => Promise<Load>, held: AsyncDisposableStack) {
  for (let tries = 0; tries < MAX_TRIES; tries++) {
    const load = held.adopt(await open(), (it) => it[Symbol.asyncDispose]?.());
    const tally = new Tally();
    const { thread0, thread1 } = await timeThreads(broker, load, PROBING_MS, tally);
    await load.check?.(tally.count);
    if (thread1 > thread0 / 10) return load;
  }
  throw new Error('no connection went to IO thread 1');
}

/** Resolves to the master's microseconds for each message. */
async function timeThreads({ shard }: Sluice, load: Load, durationMs: number, tally: Tally) {
  const pid = shard.master.process.pid!;
  const before = threadCpuUs(pid);
  await load.run(durationMs, tally);
  const used = new Map(
    threadCpuUs(pid)
      .entries()
      .map(([name, us]) => [name, (us - (before.get(name) ?? 0)) / tally.count]),
  );
  const all = used.values().reduce((sum, us) => sum + us);
  const [thread0, thread1] = [used.get('io-0')!, used.get('io-1')!];
  return { all, thread0, thread1, rest: all - thread0 - thread1 };
}
