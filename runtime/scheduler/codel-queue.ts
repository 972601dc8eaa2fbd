import type { Call } from './call.ts';
import { FifoQueue } from './fifo-queue.ts';

/** The target wait is longer than the pauses of a garbage collector or a CPU quota, which are not overload. */
const MIN_TARGET_MS = 100;
const TARGET_IN_SERVICE_TIMES = 2;
/** A full queue of the default length drains in ten service times, so a lone burst is never shed. */
const INTERVAL_IN_TARGETS = 5;

/**
 * This queue is first in, first out until the wait has stayed above the target for a whole interval. From then on it
 * sheds calls older than twice the target and serves the newest first, whose callers are the likeliest to be still
 * waiting.
 */
export class CoDelQueue extends FifoQueue {
  #aboveTargetSince = Infinity;
  #overloaded = false;

  override push(call: Call): void {
    if (this.size === 0) this.#aboveTargetSince = Infinity;
    super.push(call);
  }

  findOverdue(now: number, serviceMs: number): Call | undefined {
    if (!this.oldest) return undefined;
    const targetMs = Math.max(MIN_TARGET_MS, TARGET_IN_SERVICE_TIMES * serviceMs);
    const waitedMs = now - this.oldest.submittedAt;
    this.#aboveTargetSince = waitedMs > targetMs ? Math.min(this.#aboveTargetSince, now) : Infinity;
    this.#overloaded = now - this.#aboveTargetSince > INTERVAL_IN_TARGETS * targetMs;
    return this.#overloaded && waitedMs > 2 * targetMs ? this.oldest : undefined;
  }

  override take(): Call | undefined {
    const call = this.#overloaded ? this.newest : this.oldest;
    if (call) this.remove(call);
    return call;
  }
}
