// The 99th percentile of a broker's sends. One bad second, or one flood, would decide it for a whole histogram, so
// it is taken for each short stretch of time, and the middle one of those counts.
import { type Report, SEND_BOUNDS_MS } from '../../runtime/control/report.ts';
import { sum } from './figures.ts';

/** A stretch ends with the first window in which it has this many sends. */
const ENOUGH_SENDS = 100;
const KEPT_STRETCHES = 9;

export interface SendTimes {
  /** Of each whole stretch, the oldest first. */
  readonly p99sMs: readonly number[];
  /** The histogram of the stretch that has begun. */
  readonly counts: readonly number[];
}

export function addSendTimes(
  reports: readonly Report[],
  before: SendTimes = { p99sMs: [], counts: [] },
): SendTimes {
  return reports.reduce((times, { load: { sendTimes } }) => {
    if (!sendTimes) return times;
    const counts = sendTimes.map((count, at) => count + (times.counts[at] ?? 0));
    if (sum(counts) < ENOUGH_SENDS) return { ...times, counts };
    return { p99sMs: [...times.p99sMs, p99Of(counts)].slice(-KEPT_STRETCHES), counts: [] };
  }, before);
}

/** It is undefined until a stretch is whole. */
export function usualP99Ms({ p99sMs }: SendTimes): number | undefined {
  return p99sMs.toSorted((a, b) => a - b)[Math.floor((p99sMs.length - 1) / 2)];
}

/** It takes the sends of a bucket to be spread evenly over it. */
function p99Of(counts: readonly number[]): number {
  let rank = 0.99 * sum(counts);
  for (const [at, upperMs] of SEND_BOUNDS_MS.entries()) {
    const [count = 0, lowerMs = 0] = [counts[at], SEND_BOUNDS_MS[at - 1]];
    if (rank <= count) return lowerMs + ((upperMs - lowerMs) * rank) / count;
    rank -= count;
  }
  return SEND_BOUNDS_MS.at(-1)!;
}
