/** Counts events in each second of `performance.now()`, for work of which callers can cause any amount. */
export class PerSecond {
  #second = 0;
  #count = 0;

  /** Counts one event, and tells whether it is among the first `most` of its second. */
  admits(most: number, now = performance.now()): boolean {
    const second = Math.floor(now / 1000);
    if (second !== this.#second) [this.#second, this.#count] = [second, 0];
    return this.#count++ < most;
  }
}
