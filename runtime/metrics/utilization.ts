import type { EventLoopUtilization } from 'node:perf_hooks';
import type { Worker } from 'node:worker_threads';

/** Reads how busy another thread's event loop is, which works even while that thread is blocked. */
export class UtilizationMeter {
  readonly #thread: Worker;
  #last: EventLoopUtilization | undefined;

  constructor(thread: Worker) {
    this.#thread = thread;
  }

  /** Returns the share of the time since the last call in which the loop was not idle. */
  take(): number {
    const now = this.#thread.performance.eventLoopUtilization();
    const activeMs = now.active - (this.#last?.active ?? 0);
    const idleMs = now.idle - (this.#last?.idle ?? 0);
    this.#last = now;
    // The two counters are not read at the same moment, so a short window can come out below zero.
    return activeMs > 0 ? activeMs / (activeMs + Math.max(0, idleMs)) : 0;
  }
}
