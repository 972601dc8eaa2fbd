import { Histogram, type HistogramSample } from './stages.ts';

export const RESPONSE_BOUNDS_MS = [
  0.25, 0.5, 1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000,
];

export interface ResponseSample {
  readonly method: string;
  readonly durations: HistogramSample;
  readonly statuses: readonly (readonly [status: number, calls: number])[];
}

/** Counts one method's responses by their time and their HTTP status. */
export class Responses {
  readonly #durations = new Histogram(RESPONSE_BOUNDS_MS);
  readonly #others = new Map<number, number>();
  /** Most calls have this status, and are spared the lookup. */
  #ok = 0;

  record(status: number, durationMs: number): void {
    this.#durations.record(durationMs);
    if (status === 200) this.#ok++;
    else this.#others.set(status, (this.#others.get(status) ?? 0) + 1);
  }

  /** Returns what was recorded since the last call, if anything was. */
  take(method: string): ResponseSample[] {
    const statuses = [[200, this.#ok] as const, ...this.#others].filter(([, calls]) => calls > 0);
    this.#ok = 0;
    this.#others.clear();
    return statuses.length > 0 ? [{ method, durations: this.#durations.take(), statuses }] : [];
  }
}
