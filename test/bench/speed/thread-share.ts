// IO thread 0 owns the scheduler and any log, so its share of the work limits what more cores can give a pod.
import type { Ratio, Schedule, Verdict } from '../schedule.ts';
import { Tally } from '../tally.ts';
import { type Load, measure, type Server, warmUpMsOf } from './compare.ts';
import { judgeMemory, median, threeDigits } from './figures.ts';
import { threadCpuUs, watchMemory } from './processes.ts';
import { describeRatio, isMet, spreadOf } from './summary.ts';

/** The pod's CPU should be this many times thread 0's. */
const TARGET = 4;
const PROBING_MS = 200;
const MAX_TRIES = 4;

interface Member extends Server {
  /** Of the pod whose threads are timed. */
  readonly pid: number;
  readonly role: string;
}

export async function measureShare(
  name: string,
  pod: Member,
  open: () => Promise<Load>,
  schedule: Schedule,
): Promise<Verdict> {
  await using held = new AsyncDisposableStack();
  const watch = held.use(watchMemory(pod.pids));
  const load = await openOnThread1(pod, open, held);
  await measure(pod, load, warmUpMsOf(pod, load, 1 / 2, schedule));
  const rounds: Awaited<ReturnType<typeof timeThreads>>[] = [];
  const run: Load['run'] = async (durationMs, tally) =>
    rounds.push(await timeThreads(pod, load, durationMs, tally));
  while (rounds.length < schedule.rounds) await measure(pod, { ...load, run }, schedule.roundMs);
  const us = (part: keyof (typeof rounds)[number]) => threeDigits(median(rounds.map((it) => it[part])));
  const ratio: Ratio = {
    name,
    figure: 'CPU in µs',
    peer: `the whole ${pod.role}`,
    figures: [us('thread0'), us('all')],
    ...spreadOf(rounds.map(({ all, thread0 }) => all / thread0)),
    target: TARGET,
  };
  const { met, memory, line } = judgeMemory(name, watch.peakMib(), pod.maxMemoryMib);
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
async function openOnThread1(pod: Member, open: () => Promise<Load>, held: AsyncDisposableStack) {
  for (let tries = 0; tries < MAX_TRIES; tries++) {
    const load = held.adopt(await open(), (it) => it[Symbol.asyncDispose]?.());
    const tally = new Tally();
    const { thread0, thread1 } = await timeThreads(pod, load, PROBING_MS, tally);
    await load.check?.(tally.count);
    if (thread1 > thread0 / 10) return load;
  }
  throw new Error('no connection went to IO thread 1');
}

/** Resolves to the pod's microseconds for each message or call. */
async function timeThreads({ pid }: Member, load: Load, durationMs: number, tally: Tally) {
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
