import { SEND_BOUNDS_MS, type Stage, STAGES } from '../control/report.ts';
import { SlowCalls } from './slow-calls.ts';

const FIRST_BOUND_MS = 0.016;
const BOUND_COUNT = 22;

/** The buckets' upper bounds double from 16 µs to 34 s. One more bucket takes everything slower. */
export const BUCKET_BOUNDS_MS = Array.from(
  { length: BOUND_COUNT },
  (_, index) => FIRST_BOUND_MS * 2 ** index,
);

/** These are the upper bounds of RocketMQ's PAGECACHERT line, whose first bucket is under a millisecond. */
export const STORE_BOUNDS_MS = [1, 10, 50, 100, 200, 500, 1000, 2000, 3000, 4000, 5000, 10_000];

export const TIMER_BOUNDS_MS = [5, 10, 25, 50, 100, 250, 500, 1000, 5000, 15_000, 60_000, 300_000, 3_600_000];

export interface HistogramSample {
  readonly counts: Float64Array;
  readonly sumMs: number;
}

export class Histogram {
  readonly #counts: Float64Array;
  readonly #bounds: readonly number[];
  #sumMs = 0;

  constructor(bounds = BUCKET_BOUNDS_MS) {
    this.#bounds = bounds;
    this.#counts = new Float64Array(bounds.length + 1);
  }

  /** Records a duration. Give `calls` for a step that several calls went through together, such as a flush. */
  record(durationMs: number, calls = 1): void {
    const bounds = this.#bounds;
    let bucket = 0;
    while (bucket < bounds.length && durationMs >= bounds[bucket]!) bucket++;
    this.#counts[bucket]! += calls;
    this.#sumMs += durationMs * calls;
  }

  /** Returns what was recorded since the last call, and starts afresh. */
  take(): HistogramSample {
    const sample = { counts: this.#counts.slice(), sumMs: this.#sumMs };
    this.#counts.fill(0);
    this.#sumMs = 0;
    return sample;
  }
}

export type StageSample = Record<Stage, HistogramSample>;

/** Collects one thread's times for each stage of a call, as in `stages.flush.record(elapsedMs)`. */
export class StageTimes implements Record<Stage, Histogram> {
  readonly read = new Histogram();
  readonly queue = new Histogram();
  readonly handler = new Histogram();
  readonly append = new Histogram();
  readonly flush = new Histogram();
  readonly replica = new Histogram();
  readonly write = new Histogram();
  /** This times a send from its append to its acknowledgement. */
  readonly store = new Histogram(STORE_BOUNDS_MS);
  /** A send, from its arrival to its acknowledgement, in buckets that are fine enough for the tuner. */
  readonly send = new Histogram(SEND_BOUNDS_MS);
  /** This times a timer from when it was due until it is in its queue. */
  readonly timerLateness = new Histogram(TIMER_BOUNDS_MS);
  readonly slowCalls = new SlowCalls();

  take(): StageSample {
    return Object.fromEntries(STAGES.map((stage) => [stage, this[stage].take()])) as StageSample;
  }
}
