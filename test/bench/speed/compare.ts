// Measures servers in alternating rounds of one run, so that all see the same machine.
import type { Schedule } from '../schedule.ts';
import { Tally } from '../tally.ts';
import { medianOf, type Round } from './figures.ts';
import { cpuUs, watchMemory } from './processes.ts';
import { checkFreeSpace, untilQuiet } from './quiet.ts';
import { summarize, type WantedRatio } from './summary.ts';

/** A round is taken again if a process that had no load used this share of a core, and at least this much time. */
const DISTURBING = { share: 0.15, us: 50_000 };
/** These are shares of the time that a server on a JVM needs to reach its full speed. */
const WARM_UP = { javaClient: 1 / 2, other: 1 / 5 };

export interface Server extends AsyncDisposable {
  readonly label: string;
  /** Their CPU time is counted. Memory is the largest one's. */
  readonly pids: readonly number[];
  readonly isJvm?: boolean;
  readonly maxMemoryMib?: number;
}

export interface Load extends Partial<AsyncDisposable> {
  /** The Java clients that make the load, if this process does not. */
  readonly pids?: readonly number[];
  /** It is disposed of after each round and opened anew, because what it stores would be worked on later. */
  readonly isSingleUse?: boolean;
  /** Comes before each round, and is not timed. */
  prepare?(durationMs: number): Promise<unknown>;
  /** Applies load for about this long, and lets it finish. A wrong answer rejects it. */
  run(durationMs: number, tally: Tally): Promise<unknown>;
  /** Comes after each round, with what it counted, and is not timed. */
  check?(count: number): Promise<unknown>;
  /** Says, after the rounds, what a reader of the figures should know. */
  note?(): string | undefined;
}

export interface Comparison<S extends Server> {
  readonly name: string;
  /** What is counted, in the singular: `call`. */
  readonly unit: string;
  /** Sluice first. */
  readonly servers: readonly S[];
  load(server: S): Load | Promise<Load>;
  readonly ratios: readonly WantedRatio[];
  /** For a load on code that has not run yet: the share of a server's first warm-up that it gets. */
  readonly warmUpShare?: number;
  /** For rounds that are over in a moment: how many times as many are taken. */
  readonly roundsFactor?: number;
  /** The first server's peak memory while it was made ready for this. */
  readonly setUpMib?: number;
}

export async function compare<S extends Server>(comparison: Comparison<S>, schedule: Schedule) {
  const { servers, warmUpShare = 0, roundsFactor = 1 } = comparison;
  await using held = new AsyncDisposableStack();
  const sides: ReturnType<typeof openSide>[] = [];
  for (const server of servers) {
    const side = held.use(openSide(server, comparison));
    sides.push(side);
    await side.take((load) => warmUpMsOf(server, load, warmUpShare, schedule));
  }
  for (let count = 0; count < schedule.rounds * roundsFactor; count++)
    for (const side of count % 2 === 0 ? sides : sides.toReversed()) {
      const first = await side.take(() => schedule.roundMs);
      if (first.isDisturbed) side.retaken++;
      side.rounds.push(first.isDisturbed ? await side.take(() => schedule.roundMs) : first);
    }
  return { ...summarize(comparison, sides), rates: sides.map(({ rounds }) => medianOf(rounds, 'rate')) };
}

function openSide<S extends Server>(server: S, comparison: Comparison<S>) {
  const watch = watchMemory(server.pids);
  const setUpMib = (server === comparison.servers[0] && comparison.setUpMib) || 0;
  let load: Load | undefined;
  const closeLoad = async () => {
    const closing = load;
    load = undefined;
    await closing?.[Symbol.asyncDispose]?.();
  };
  return {
    server: server as Server,
    rounds: [] as Round[],
    retaken: 0,
    peakMib: () => Math.max(watch.peakMib(), setUpMib),
    note: () => load?.note?.(),
    async take(durationMsOf: (load: Load) => number) {
      load ??= await comparison.load(server);
      const round = await measure(server, load, durationMsOf(load), comparison.servers);
      if (load.isSingleUse) await closeLoad();
      return round;
    },
    async [Symbol.asyncDispose]() {
      watch[Symbol.dispose]();
      await closeLoad();
    },
  };
}

export function warmUpMsOf({ isJvm }: Server, { pids }: Load, share: number, schedule: Schedule) {
  const need = isJvm ? 1 : WARM_UP[pids ? 'javaClient' : 'other'];
  return Math.max(schedule.warmUpMs, share * need * schedule.jvmWarmUpMs);
}

/** Takes one round, and then waits until all of `servers` are quiet. */
export async function measure(
  server: Server,
  load: Load,
  durationMs: number,
  servers: readonly Server[] = [],
): Promise<Round> {
  const { pids } = server;
  const others = [...new Set(servers.flatMap((it) => it.pids))].filter((pid) => !pids.includes(pid));
  const generators = [process.pid, ...(load.pids ?? [])];
  const sample = () => ({
    own: cpuUs(pids),
    others: others.map((pid) => cpuUs([pid])),
    load: cpuUs(generators),
    ms: performance.now(),
  });
  await checkFreeSpace();
  await load.prepare?.(durationMs);
  const tally = new Tally();
  const start = sample();
  await load.run(durationMs, tally);
  const elapsedMs = performance.now() - start.ms;
  const end = sample();
  const { count } = tally;
  if (count === 0) throw new Error('the load got nothing done');
  const quiet = await untilQuiet([...pids, ...others, ...(load.pids ?? [])]);
  const quietUs = quiet.cpuUs.slice(0, pids.length).reduce((sum, us) => sum + us);
  const disturbingUs = Math.max(DISTURBING.us, DISTURBING.share * elapsedMs * 1000);
  await load.check?.(count);
  const latenciesMs = Float64Array.from(tally.latenciesMs).sort();
  const percentile = (share: number) => latenciesMs[Math.floor(latenciesMs.length * share)]!;
  return {
    rate: (count * 1000) / elapsedMs,
    p50: percentile(0.5),
    p99: percentile(0.99),
    stall: Math.max(latenciesMs.at(-1)!, tally.longestGapMs),
    CPU: (quietUs - start.own) / count,
    laterCpuUs: (quietUs - end.own) / count,
    loadCpuUs: (end.load - start.load) / count,
    quietAfterMs: quiet.afterMs,
    isQuiet: quiet.isQuiet,
    isDisturbed: end.others.some((us, at) => us - start.others[at]! > disturbingUs),
  };
}
