// Turns the rounds of a comparison into its verdict.
import type { Ratio, Verdict } from '../schedule.ts';
import { describeRounds, figureOf, judgeMemory, median, type Round, threeDigits, times } from './figures.ts';

interface Side {
  readonly server: { readonly label: string; readonly maxMemoryMib?: number };
  readonly rounds: Round[];
  /** How many rounds were disturbed, and taken again. */
  readonly retaken: number;
  readonly peakMib: () => number;
  readonly note: () => string | undefined;
}

/** How many times better the side at `own`, or the first, should be than that at `peer`, or the second. */
export interface WantedRatio {
  readonly of: 'rate' | 'p50' | 'p99' | 'stall' | 'CPU';
  readonly own?: number;
  readonly peer?: number;
  readonly target?: number;
}

interface Subject {
  readonly name: string;
  readonly unit: string;
  readonly ratios: readonly WantedRatio[];
}

export function summarize(subject: Subject, sides: readonly Side[]): Verdict {
  const { name, unit } = subject;
  const width = Math.max(...sides.map(({ server }) => server.label.length));
  const memories = sides.map(({ server, peakMib }) => judgeMemory(name, peakMib(), server.maxMemoryMib));
  const ratios = subject.ratios.map((wanted) => ratioOf(subject, sides, wanted));
  const lines = [
    ...sides.map(
      ({ server, rounds }, at) =>
        `${server.label.padEnd(width)} ${describeRounds(rounds, unit)}; ${memories[at]!.line}`,
    ),
    ...sides.flatMap((side) => remarksOn(side).map((remark) => `${side.server.label}: ${remark}`)),
    ...ratios.map((ratio) => describeRatio(name, ratio)),
  ];
  return {
    lines: [name, ...lines.map((line) => `  ${line}`)],
    met: memories.every(({ met }) => met) && ratios.every(isMet),
    ratios,
    memory: memories.flatMap(({ memory }) => memory ?? []).toSorted((a, b) => b.mib - a.mib)[0],
  };
}

export function isMet({ value, target = 0 }: Ratio) {
  return value >= target;
}

export function describeRatio(caseName: string, ratio: Ratio) {
  const { name, figure, peer, value, low, high, target } = ratio;
  const verdict = target === undefined ? '' : `; target ${target}x ${isMet(ratio) ? 'met' : 'MISSED'}`;
  const what = `${figure}${name.slice(caseName.length)}, beside ${peer}`;
  return `${what}: ${times(value)} (${times(low)} to ${times(high)})${verdict}`;
}

/** A ratio is the median of the rounds' own ratios, which a change in the machine's load disturbs least. */
export function spreadOf(ratios: readonly number[]) {
  return { value: median(ratios), low: Math.min(...ratios), high: Math.max(...ratios) };
}

function ratioOf({ name, unit }: Subject, sides: readonly Side[], wanted: WantedRatio): Ratio {
  const { of, target } = wanted;
  const [own, peer] = [sides[wanted.own ?? 0]!, sides[wanted.peer ?? 1]!];
  const each = own.rounds.map((round, at) => (round[of] / peer.rounds[at]![of]) ** (of === 'rate' ? 1 : -1));
  const names = {
    rate: `${unit}s a second`,
    p50: 'p50 in ms',
    p99: 'p99 in ms',
    stall: 'longest stall in ms',
    CPU: 'CPU in µs',
  };
  return {
    name: own.server.label === 'Sluice' ? name : `${name}, ${own.server.label}`,
    figure: names[of],
    peer: peer.server.label,
    figures: [threeDigits(figureOf(own.rounds, of)), threeDigits(figureOf(peer.rounds, of))],
    ...spreadOf(each),
    target,
  };
}

function remarksOn({ rounds, retaken, note }: Side) {
  const disturbed = rounds.filter((it) => it.isDisturbed).length;
  const restless = rounds.filter((it) => !it.isQuiet).length;
  return [
    note(),
    retaken > 0 &&
      `another side worked during ${retaken} of its rounds, and during ${disturbed} of their repeats`,
    restless > 0 && `the servers did not fall quiet after ${restless} of its rounds`,
  ].filter((remark) => typeof remark === 'string');
}
