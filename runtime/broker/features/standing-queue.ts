/** A send has queued if it takes this much longer than the quickest ever. */
const TARGET_MS = 5;
/** The queue stands once this share of the bytes has queued in each of this many periods. */
const QUEUED_SHARE = 0.75;
const PERIODS = 2;

/**
 * Tells an overloaded shard from a busy one, whose queue empties again after each burst. Only an overloaded shard holds a
 * tenant back, since that costs the tenant throughput.
 */
export class StandingQueue {
  isStanding = false;
  #quickestMs = Infinity;
  #bytes = 0;
  #queuedBytes = 0;
  #slowPeriods = 0;

  /** Takes the time from the start to the answer of a send. */
  note(bytes: number, elapsedMs: number): void {
    this.#quickestMs = Math.min(this.#quickestMs, elapsedMs);
    this.#bytes += bytes;
    if (elapsedMs > this.#quickestMs + TARGET_MS) this.#queuedBytes += bytes;
  }

  /** While sends wait to be admitted, the queue has only moved to where they wait. */
  endPeriod(hasWaitingSends: boolean): void {
    this.#slowPeriods = this.#queuedBytes > QUEUED_SHARE * this.#bytes ? this.#slowPeriods + 1 : 0;
    this.#bytes = this.#queuedBytes = 0;
    this.isStanding = this.#slowPeriods >= PERIODS || (this.isStanding && hasWaitingSends);
  }
}
