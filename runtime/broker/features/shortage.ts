/** If space is short for this long, the files hold more than the topics' usage says. */
const STUCK_MS = 5000;

interface Sample {
  readonly isShort: boolean;
  readonly usedBytes: number;
  readonly logEnd: number;
}

/**
 * Tells when DropOldest has to take more than the topics' sizes call for. That helps only if the store frees what is
 * taken, which it cannot while it waits for replicas or is behind. So no more is taken until half of the last is back.
 */
export class Shortage {
  #sinceMs = Infinity;
  #awaitedBytes = 0;
  #last: Sample | undefined;

  note(sample: Sample, nowMs: number): void {
    const last = this.#last ?? sample;
    const freedBytes = Math.max(0, last.usedBytes + (sample.logEnd - last.logEnd) - sample.usedBytes);
    this.#last = sample;
    this.#awaitedBytes = sample.isShort ? this.#awaitedBytes - freedBytes : 0;
    this.#sinceMs = sample.isShort ? Math.min(this.#sinceMs, nowMs) : Infinity;
  }

  isStuck(nowMs: number): boolean {
    return nowMs - this.#sinceMs >= STUCK_MS && this.#awaitedBytes <= 0;
  }

  /** Takes the bytes that were dropped because the volume was stuck. */
  noteDropped(bytes: number): void {
    this.#sinceMs = Infinity;
    this.#awaitedBytes = bytes / 2;
  }
}
