import { type Heartbeat, HEARTBEAT_INTERVAL_MS } from '../model/messages.ts';

/** Each figure is a share of the time that has passed. */
export interface WorkerUse {
  readonly busy: number;
  readonly cpu: number;
  readonly byMethod: readonly (readonly [method: string, share: number])[];
}

/** Turns a worker's running totals into its use since the last sample. */
export class WorkerMeter {
  #last: Heartbeat | undefined;
  #use: WorkerUse = { busy: 0, cpu: 0, byMethod: [] };

  get busy(): number {
    return this.#use.busy;
  }

  /**
   * A worker that has sent no heartbeat since the last sample counts as blocked, unless that sample was only a moment
   * ago.
   */
  take(heartbeat: Heartbeat, silentMs: number, findBlocker: () => string | undefined): WorkerUse {
    const before = this.#last;
    if (heartbeat.idleMs + heartbeat.activeMs > 0) this.#last = heartbeat;
    if (!before) return this.#use;
    const activeMs = Math.max(0, heartbeat.activeMs - before.activeMs);
    const elapsedMs = activeMs + Math.max(0, heartbeat.idleMs - before.idleMs);
    if (elapsedMs === 0) {
      if (silentMs <= 2 * HEARTBEAT_INTERVAL_MS) return this.#use;
      const blocker = findBlocker();
      return { ...this.#use, busy: 1, byMethod: blocker === undefined ? [] : [[blocker, 1]] };
    }
    const earlier = new Map(before.threadMs);
    this.#use = {
      busy: activeMs / elapsedMs,
      cpu: (heartbeat.cpuMs - before.cpuMs) / elapsedMs,
      byMethod: heartbeat.threadMs.map(([method, ms]) => [
        method,
        (ms - (earlier.get(method) ?? 0)) / elapsedMs,
      ]),
    };
    return this.#use;
  }
}
