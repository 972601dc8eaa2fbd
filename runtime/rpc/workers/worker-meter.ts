import { type Vitals, VITALS_INTERVAL_MS } from '../messages.ts';

/** Each is a share of the time that passed. */
export interface WorkerUse {
  readonly busy: number;
  readonly cpu: number;
  readonly byMethod: readonly (readonly [method: string, share: number])[];
}

/** Turns a worker's running totals into its use since the last sample. */
export class WorkerMeter {
  #last: Vitals | undefined;
  #use: WorkerUse = { busy: 0, cpu: 0, byMethod: [] };

  /** A worker that has said nothing since is blocked, unless that was only a moment ago. */
  take(vitals: Vitals, silentMs: number, findBlocker: () => string | undefined): WorkerUse {
    const before = this.#last;
    if (vitals.idleMs + vitals.activeMs > 0) this.#last = vitals;
    if (!before) return this.#use;
    const activeMs = Math.max(0, vitals.activeMs - before.activeMs);
    const elapsedMs = activeMs + Math.max(0, vitals.idleMs - before.idleMs);
    if (elapsedMs === 0) {
      if (silentMs <= 2 * VITALS_INTERVAL_MS) return this.#use;
      const blocker = findBlocker();
      return { ...this.#use, busy: 1, byMethod: blocker === undefined ? [] : [[blocker, 1]] };
    }
    const earlier = new Map(before.threadMs);
    this.#use = {
      busy: activeMs / elapsedMs,
      cpu: (vitals.cpuMs - before.cpuMs) / elapsedMs,
      byMethod: vitals.threadMs.map(([method, ms]) => [
        method,
        (ms - (earlier.get(method) ?? 0)) / elapsedMs,
      ]),
    };
    return this.#use;
  }
}
