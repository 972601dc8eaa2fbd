/** The flush that ends a segment holds up writes, so no more than about this much is left for it. */
const STEP_BYTES = 4 * 1024 * 1024;
/** Writes wait for a flush that has taken this long, so that a stuck disk shows and the unflushed part stays short. */
const PATIENCE_MS = 500;

/** Flushes a log that is acknowledged unflushed, while its writes go on. */
export class TrailingFlush {
  readonly #flush: () => Promise<void>;
  /** These are the flushes under way, the oldest first, with the times from which writes wait for them. */
  readonly #running = new Set<{ readonly done: Promise<void>; overdueAtMs: number }>();
  #unflushedBytes = 0;

  constructor(flush: () => Promise<void>) {
    this.#flush = flush;
  }

  /** Returns the flush that the next write must wait for, if there is one. One that has failed stays so. */
  get overdue(): Promise<void> | undefined {
    const [oldest] = this.#running;
    return oldest && performance.now() >= oldest.overdueAtMs ? oldest.done : undefined;
  }

  /** Notes a write, and returns the flush that it has begun, if any. */
  wrote(bytes: number): Promise<void> | undefined {
    this.#unflushedBytes += bytes;
    return this.#unflushedBytes >= STEP_BYTES && this.#running.size === 0 ? this.run() : undefined;
  }

  /** Resolves once all that was written before the call is flushed. */
  async run(): Promise<void> {
    const flush = { done: this.#flush(), overdueAtMs: performance.now() + PATIENCE_MS };
    this.#unflushedBytes = 0;
    this.#running.add(flush);
    try {
      await flush.done;
    } catch (error) {
      flush.overdueAtMs = -Infinity;
      throw error;
    }
    this.#running.delete(flush);
  }
}
