import { HELD_BUNDLE_BYTES } from '../model/send-bundle.ts';

/** Front ends make no smaller bundles, so a smaller window would admit no less. */
export const MIN_WINDOW_BYTES = HELD_BUNDLE_BYTES;
export const MAX_WINDOW_BYTES = 4 * 1024 * 1024;
/** The window grows while sends take less than this many times as long as they do with the smallest window. */
const TOLERANCE = 1.2;
const STEP = 1.5;
/** The window goes back to its smallest for one period in this many, to see how quick sends can be now. */
const PROBE_PERIODS = 20;

/**
 * Finds how many bytes of sends can be in flight before they make other sends wait. That is little on a quick disk and
 * network, and much on slow ones, where a fixed window would waste most of the shard. TCP Vegas reasons the same way.
 */
export class SendWindow {
  #bytes = MIN_WINDOW_BYTES;
  /** After a probe the window reopens as sends are answered, since a burst of its whole size would delay others. */
  #answeredBytes = 0;
  #baseMs = Infinity;
  #periods = 0;
  #sumMs = 0;
  #count = 0;

  get bytes(): number {
    return Math.min(this.#bytes, MIN_WINDOW_BYTES + this.#answeredBytes);
  }

  /** Takes the time from the start to the answer of a send that began under this window. */
  note(bytes: number, elapsedMs: number): void {
    if (this.#periods > 0) this.#answeredBytes += bytes;
    this.#sumMs += elapsedMs;
    this.#count++;
  }

  /** `isLimiting` tells whether sends waited for the window in this period. If none did, it has shown nothing. */
  endPeriod(isLimiting: boolean): void {
    const meanMs = this.#sumMs / this.#count;
    this.#sumMs = this.#count = 0;
    if (!isLimiting || Number.isNaN(meanMs)) return;
    const wasProbe = this.#periods === 0;
    this.#periods = (this.#periods + 1) % PROBE_PERIODS;
    this.#baseMs = wasProbe ? meanMs : Math.min(this.#baseMs, meanMs);
    if (this.#periods === 0) this.#answeredBytes = 0;
    // The period after a probe is spent on reopening.
    if (this.#periods === 1 || this.#periods === 2) return;
    const bytes = meanMs <= TOLERANCE * this.#baseMs ? this.#bytes * STEP : this.#bytes / STEP;
    this.#bytes = Math.min(MAX_WINDOW_BYTES, Math.max(MIN_WINDOW_BYTES, bytes));
  }
}
