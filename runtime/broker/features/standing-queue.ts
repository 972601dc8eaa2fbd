/** A send has queued if it takes this much longer than the quickest of late. */
const TARGET_MS = 5;
/** A period is slow if this share of its bytes has queued, and the queue stands after this many slow periods. */
const QUEUED_SHARE = 0.75;
const PERIODS = 2;
/** The quickest send is remembered for one to two times this many periods, since disks and networks change. */
const MEMORY_PERIODS = 120;

/**
 * Tells an overloaded shard from a busy one, whose queue empties again after each burst. Only an overloaded shard holds a
 * tenant back, since that costs the tenant throughput.
 */
export class StandingQueue {
  #quickestMs = Infinity;
  #earlierQuickestMs = Infinity;
  #bytes = 0;
  #queuedBytes = 0;
  #periods = 0;
  #slowPeriods = 0;

  get isStanding(): boolean {
    return this.#slowPeriods >= PERIODS;
  }

  /** Takes the time from the start to the acknowledgement of a send. */
  note(bytes: number, elapsedMs: number): void {
    this.#quickestMs = Math.min(this.#quickestMs, elapsedMs);
    this.#bytes += bytes;
    if (elapsedMs > Math.min(this.#quickestMs, this.#earlierQuickestMs) + TARGET_MS)
      this.#queuedBytes += bytes;
  }

  /** While sends wait to be admitted, the queue has only moved to where they wait. */
  endPeriod(hasWaitingSends: boolean): void {
    const isSlow = hasWaitingSends || this.#queuedBytes > QUEUED_SHARE * this.#bytes;
    this.#slowPeriods = isSlow ? this.#slowPeriods + 1 : 0;
    this.#bytes = this.#queuedBytes = 0;
    if (++this.#periods % MEMORY_PERIODS !== 0) return;
    this.#earlierQuickestMs = this.#quickestMs;
    this.#quickestMs = Infinity;
  }
}
