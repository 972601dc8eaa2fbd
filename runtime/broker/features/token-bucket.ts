/** A bucket holds this much of its rate, so a client that has been quiet may send that in one burst. */
const BURST_MS = 1000;

/** Meters bytes. It may be overdrawn, so that a message larger than the burst passes, and is paid for afterwards. */
export class TokenBucket {
  #bytesPerMs = Infinity;
  /** The bucket is full from this time on. */
  #fullAtMs = -Infinity;

  get bytesPerSecond(): number {
    return this.#bytesPerMs * 1000;
  }

  /** What has been taken is paid off at the new rate, so raising a quota ends a long wait. */
  setRate(bytesPerSecond: number | undefined, nowMs: number): void {
    const bytesPerMs = (bytesPerSecond ?? Infinity) / 1000;
    if (bytesPerMs === this.#bytesPerMs) return;
    const owedBytes = this.#fullAtMs > nowMs ? (this.#fullAtMs - nowMs) * this.#bytesPerMs : 0;
    this.#bytesPerMs = bytesPerMs;
    this.#fullAtMs = nowMs + owedBytes / bytesPerMs;
  }

  /** Returns how long it is until the bucket is no longer overdrawn. */
  waitMs(nowMs: number): number {
    return Math.max(0, this.#fullAtMs - BURST_MS - nowMs);
  }

  /** A negative amount gives back. */
  take(bytes: number, nowMs: number): void {
    this.#fullAtMs = Math.max(this.#fullAtMs, nowMs) + bytes / this.#bytesPerMs;
  }
}
