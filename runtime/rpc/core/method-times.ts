const SPAN = 16;
const DEVIATIONS = 3;

/** Estimates how long a method's calls occupy a handler, in the way that TCP estimates a round trip time. */
export class MethodTimes {
  #meanMs = 0;
  #deviationMs = 0;

  get meanMs(): number {
    return this.#meanMs;
  }

  /** Returns a time that few calls exceed. */
  get expectedMs(): number {
    return this.#meanMs + DEVIATIONS * this.#deviationMs;
  }

  record(heldMs: number): void {
    if (this.#meanMs === 0) this.#meanMs = heldMs;
    this.#deviationMs += (Math.abs(heldMs - this.#meanMs) - this.#deviationMs) / SPAN;
    this.#meanMs += (heldMs - this.#meanMs) / SPAN;
  }
}
