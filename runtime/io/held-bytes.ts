const DEFAULT_LIMIT_BYTES = 512 * 1024 * 1024;
const MIN_LIMIT_BYTES = 32 * 1024 * 1024;
const MEMORY_SHARE = 1 / 8;
/** A holder of less than this is not worth tracking. */
const SMALL_BYTES = 16 * 1024;

export interface Holder {
  destroy(): void;
}

/**
 * Counts the memory that one IO thread uses for its clients: requests that are still arriving, and responses that are
 * not yet sent. Past the limit the largest holder is destroyed, so that clients who stall cannot shut out the rest.
 */
export class HeldBytes {
  readonly limitBytes: number;
  readonly #onShed: () => void;
  readonly #holders = new Map<Holder, number>();
  #total = 0;

  constructor(memoryLimitBytes: number | undefined, onShed: () => void) {
    this.limitBytes = memoryLimitBytes
      ? Math.max(MIN_LIMIT_BYTES, memoryLimitBytes * MEMORY_SHARE)
      : DEFAULT_LIMIT_BYTES;
    this.#onShed = onShed;
  }

  /** Sets how much a holder has in memory. Set it to 0 when the holder closes. */
  set(holder: Holder, bytes: number): void {
    if (bytes < SMALL_BYTES && this.#total === 0) return;
    this.#total -= this.#holders.get(holder) ?? 0;
    if (bytes < SMALL_BYTES) return void this.#holders.delete(holder);
    this.#holders.set(holder, bytes);
    this.#total += bytes;
    if (this.#total <= this.limitBytes) return;
    const [largest] = this.#holders.entries().reduce((most, other) => (other[1] > most[1] ? other : most));
    this.set(largest, 0);
    this.#onShed();
    largest.destroy();
  }
}
