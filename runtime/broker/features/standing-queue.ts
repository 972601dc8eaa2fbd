/** Sends are queuing once the quickest of a period takes this much longer than the quickest ever. */
const TARGET_MS = 5;
const PERIODS = 2;

/**
 * Tells an overloaded shard from a busy one. A busy shard's queue empties now and then, so some send is always quick.
 * CoDel reasons the same way. Only an overloaded shard holds a tenant back, since that costs the tenant throughput.
 */
export class StandingQueue {
  isStanding = false;
  #quickestEverMs = Infinity;
  #quickestMs = Infinity;
  #slowPeriods = 0;

  /** Takes the time from the start to the answer of a send. */
  note(elapsedMs: number): void {
    this.#quickestMs = Math.min(this.#quickestMs, elapsedMs);
  }

  /** While sends wait to be admitted, the queue has only moved to where they wait. */
  endPeriod(hasWaitingSends: boolean): void {
    this.#quickestEverMs = Math.min(this.#quickestEverMs, this.#quickestMs);
    const isSlow = this.#quickestMs < Infinity && this.#quickestMs > this.#quickestEverMs + TARGET_MS;
    this.#slowPeriods = isSlow ? this.#slowPeriods + 1 : 0;
    this.#quickestMs = Infinity;
    this.isStanding = this.#slowPeriods >= PERIODS || (this.isStanding && hasWaitingSends);
  }
}
