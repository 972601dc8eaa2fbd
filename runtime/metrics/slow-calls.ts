import type { SlowCall } from '../control/messages.ts';

export const SLOW_CALL_MS = 100;
const KEPT_EACH_SAMPLE = 4;

export interface SlowCallSample {
  readonly count: number;
  readonly slowest: readonly SlowCall[];
}

/** Counts one thread's slow calls, and keeps the slowest few since the last sample. */
export class SlowCalls {
  #count = 0;
  #slowest: { totalMs: number; call: SlowCall }[] = [];

  /** Records a call that took `SLOW_CALL_MS` or more. */
  record(method: string, totalMs: number, stagesMs: SlowCall['stagesMs']): void {
    this.#count++;
    if (totalMs <= (this.#slowest[KEPT_EACH_SAMPLE - 1]?.totalMs ?? 0)) return;
    this.#slowest = [...this.#slowest, { totalMs, call: { method, atMs: Date.now(), stagesMs } }]
      .sort((a, b) => b.totalMs - a.totalMs)
      .slice(0, KEPT_EACH_SAMPLE);
  }

  take(): SlowCallSample {
    const sample = { count: this.#count, slowest: this.#slowest.map(({ call }) => call).reverse() };
    [this.#count, this.#slowest] = [0, []];
    return sample;
  }
}
