// Measures servers in alternating rounds of one run, so that all see the same machine.
import { percentile } from '../open-loop.ts';
import type { Ratio, Schedule, Verdict } from '../schedule.ts';
import { Tally } from '../tally.ts';
import { cpuUs, ownMemoryMib, untilQuiet } from './processes.ts';

const MEMORY_INTERVAL_MS = 200;

export interface Server extends AsyncDisposable {
  readonly label: string;
  /** Their CPU time is counted. Memory is the largest one's. */
  readonly pids: readonly number[];
}

export interface Load extends Partial<AsyncDisposable> {
  /** Comes before each round, and is not timed. */
  prepare?(durationMs: number): Promise<unknown>;
  /** Applies load for about this long, and lets it finish. A wrong answer rejects it. */
  run(durationMs: number, tally: Tally): Promise<unknown>;
  /** Comes after each round, with what it counted, and is not timed. */
  check?(count: number): Promise<unknown>;
}

export type Round = Record<'rate' | 'p50' | 'p99' | 'CPU' | 'memory', number>;

export interface Comparison<S extends Server> {
  readonly name: string;
  /** What is counted, in the singular: `call`. */
  readonly unit: string;
  /** Sluice first. */
  readonly servers: readonly S[];
  load(server: S): Load | Promise<Load>;
  /** How many times better than the server at `peer`, or the second, Sluice should be. */
  readonly ratios: readonly { of: keyof Round; peer?: number; target?: number }[];
  readonly maxMemoryMib?: number;
  readonly warmUpMs?: number;
}

export async function compare<S extends Server>(comparison: Comparison<S>, schedule: Schedule) {
  await using loads = new AsyncDisposableStack();
  const sides: { server: S; load: Load; rounds: Round[] }[] = [];
  for (const server of comparison.servers) {
    const load = await comparison.load(server);
    loads.defer(() => load[Symbol.asyncDispose]?.());
    sides.push({ server, load, rounds: [] });
    await measure(server, load, comparison.warmUpMs ?? schedule.warmUpMs);
  }
  for (let round = 0; round < schedule.rounds; round++)
    for (const { server, load, rounds } of round % 2 === 0 ? sides : sides.toReversed())
      rounds.push(await measure(server, load, schedule.roundMs));
  const results = sides.map(({ rounds }) => rounds);
  return { ...summarize(comparison, results), rates: results.map((rounds) => medianOf(rounds, 'rate')) };
}

export async function measure({ pids }: Server, load: Load, durationMs: number): Promise<Round> {
  await load.prepare?.(durationMs);
  const tally = new Tally();
  let memory = 0;
  const noteMemory = () => (memory = Math.max(memory, ...pids.map(ownMemoryMib)));
  const [cpuBeforeUs, startMs] = [cpuUs(pids), performance.now()];
  const watch = setInterval(noteMemory, MEMORY_INTERVAL_MS);
  await load.run(durationMs, tally).finally(() => clearInterval(watch));
  const rate = (tally.count * 1000) / (performance.now() - startMs);
  const CPU = (cpuUs(pids) - cpuBeforeUs) / tally.count;
  if (tally.count === 0) throw new Error('the load got nothing done');
  noteMemory();
  await load.check?.(tally.count);
  await untilQuiet(pids);
  const [p50, p99] = [0.5, 0.99].map((share) => percentile(tally.latenciesMs, share)) as [number, number];
  return { rate, p50, p99, CPU, memory };
}

export const whole = (value: number) => Math.round(value).toLocaleString('en-US');
/** Rounded down, so that a near miss does not read as the target. */
export const times = (value: number) => `${(Math.floor(value * 100) / 100).toFixed(2)}x`;

export function describeRounds(rounds: readonly Round[], unit: string) {
  const [p50, p99, cpu] = (['p50', 'p99', 'CPU'] as const).map((of) => medianOf(rounds, of));
  const rate = `${whole(medianOf(rounds, 'rate')).padStart(9)} ${unit}s/s`;
  return `${rate}, p50 ${p50!.toFixed(2)} ms, p99 ${p99!.toFixed(2)} ms, CPU ${cpu!.toFixed(1)} µs, ${whole(peakMemory(rounds))} MiB`;
}

/** A ratio is the median of the rounds' own ratios, which a change in the machine's load disturbs least. */
function summarize<S extends Server>(comparison: Comparison<S>, results: readonly Round[][]): Verdict {
  const { name, unit, servers, maxMemoryMib = Infinity } = comparison;
  const own = results[0]!;
  const width = Math.max(...servers.map(({ label }) => label.length));
  const lines = [
    name,
    ...servers.map(({ label }, at) => `  ${label.padEnd(width)} ${describeRounds(results[at]!, unit)}`),
  ];
  let met = peakMemory(own) < maxMemoryMib;
  if (!met) lines.push(`  memory: target under ${maxMemoryMib} MiB MISSED`);
  const ratios = comparison.ratios.map(({ of, peer = 1, target }): Ratio => {
    const each = own.map((round, at) => (round[of] / results[peer]![at]![of]) ** (of === 'rate' ? 1 : -1));
    const [value, low, high] = [median(each), Math.min(...each), Math.max(...each)];
    const what = `${of} beside ${servers[peer]!.label}`;
    const verdict = target === undefined ? '' : `; target ${target}x ${value >= target ? 'met' : 'MISSED'}`;
    met &&= value >= (target ?? 0);
    lines.push(`  ${what}: ${times(value)} (${times(low)} to ${times(high)})${verdict}`);
    return { name: `${name}: ${what}`, value, low, high, target };
  });
  return { lines, met, ratios };
}

function peakMemory(rounds: readonly Round[]) {
  return Math.max(...rounds.map(({ memory }) => memory));
}

function medianOf(rounds: readonly Round[], of: keyof Round) {
  return median(rounds.map((round) => round[of]));
}

function median(values: readonly number[]) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1]! + sorted[sorted.length >> 1]!) / 2;
}
