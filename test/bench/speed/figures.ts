// The figures of a round, and how they are written.

export interface Round {
  readonly rate: number;
  /** These three are in milliseconds. A stall is the longest that any request or consumer waited. */
  readonly p50: number;
  readonly p99: number;
  readonly stall: number;
  /** The server's microseconds for each thing counted, from the round's start until it was quiet again. */
  readonly CPU: number;
  /** The part of that which came after the round. */
  readonly laterCpuUs: number;
  /** The load generator's microseconds for each thing counted. */
  readonly loadCpuUs: number;
  readonly quietAfterMs: number;
  /** This is false if the wait for quiet was given up. */
  readonly isQuiet: boolean;
  /** Another side's server worked during the round. */
  readonly isDisturbed: boolean;
}

export type Figure = Exclude<keyof Round, 'isQuiet' | 'isDisturbed'>;

export const whole = (value: number) => Math.round(value).toLocaleString('en-US');
/** Rounded down, so that a near miss does not read as the target. */
export const times = (value: number) => `${(Math.floor(value * 100) / 100).toFixed(2)}x`;
export const threeDigits = (value: number) => value.toLocaleString('en-US', { maximumSignificantDigits: 3 });

export function median(values: readonly number[]) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1]! + sorted[sorted.length >> 1]!) / 2;
}

export function medianOf(rounds: readonly Round[], of: Figure) {
  return median(rounds.map((round) => round[of]));
}

/** A stall is the longest of all the rounds, and every other figure is their median. */
export function figureOf(rounds: readonly Round[], of: Figure) {
  return of === 'stall' ? Math.max(...rounds.map(({ stall }) => stall)) : medianOf(rounds, of);
}

export function describeRounds(rounds: readonly Round[], unit: string) {
  const text = (of: Figure) => threeDigits(figureOf(rounds, of));
  return (
    `${whole(figureOf(rounds, 'rate')).padStart(9)} ${unit}s/s, ` +
    `p50 ${text('p50')}, p99 ${text('p99')}, longest ${text('stall')} ms; ` +
    `CPU ${text('CPU')} µs (${text('laterCpuUs')} in ${text('quietAfterMs')} ms afterwards), the load's ${text('loadCpuUs')}`
  );
}

export function judgeMemory(name: string, mib: number, maxMib?: number) {
  const met = mib < (maxMib ?? Infinity);
  return {
    met,
    memory: maxMib === undefined ? undefined : { name, mib, maxMib },
    line: `${whole(mib)} MiB${met ? '' : `, target under ${maxMib} MISSED`}`,
  };
}
