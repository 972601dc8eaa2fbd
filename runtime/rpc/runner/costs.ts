import type { Heartbeat, WorkResults } from '../model/messages.ts';

const SPAN = 8;
/** A pause of the collector or the kernel is not the method's cost, so one call can at most about double it. */
const MAX_SAMPLE_FACTOR = 8;
const MIN_SAMPLE_CAP_MS = 0.1;
const NOTABLE_CHANGE = 1.5;

export interface Cost {
  readonly method: string;
  /** A call occupies the thread for this long before it returns or first waits. This is Infinity until one has run. */
  ms: number;
  /** A call occupies the thread for this long after a wait. */
  laterMs: number;
  reportedMs: number;
  /** The method's calls have occupied the thread for this long in all. */
  threadMs: number;
}

/** Estimates how much of the thread's time a call of each method takes. */
export class Costs {
  readonly #byMethod = new Map<string, Cost>();
  #changes: [string, number][] = [];

  get threadMs(): Heartbeat['threadMs'] {
    return [...this.#byMethod.values()].map(({ method, threadMs }) => [method, threadMs]);
  }

  of(method: string): Cost {
    let cost = this.#byMethod.get(method);
    if (!cost)
      this.#byMethod.set(
        method,
        (cost = { method, ms: Infinity, laterMs: 0, reportedMs: -Infinity, threadMs: 0 }),
      );
    return cost;
  }

  record(cost: Cost, elapsedMs: number): void {
    if (cost.ms === Infinity) cost.ms = elapsedMs;
    cost.ms = follow(cost.ms, elapsedMs);
    this.#noteChange(cost);
  }

  recordLater(cost: Cost, elapsedMs: number): void {
    cost.laterMs = follow(cost.laterMs, elapsedMs);
    this.#noteChange(cost);
  }

  #noteChange(cost: Cost): void {
    const ms = cost.ms + cost.laterMs;
    if (ms < cost.reportedMs * NOTABLE_CHANGE && ms * NOTABLE_CHANGE > cost.reportedMs) return;
    cost.reportedMs = ms;
    this.#changes.push([cost.method, ms]);
  }

  takeChanges(): WorkResults['costs'] {
    const changes = this.#changes;
    this.#changes = [];
    return changes;
  }
}

function follow(meanMs: number, sampleMs: number): number {
  return meanMs + (Math.min(sampleMs, MAX_SAMPLE_FACTOR * meanMs + MIN_SAMPLE_CAP_MS) - meanMs) / SPAN;
}
