import type { Call } from './call.ts';

const WINDOW_MS = 500;
/** One client that disconnects can fill a window, so it takes several in a row. */
const WINDOWS = 3;
const WASTED_SHARE = 1 / 8;
/** Shedding hides the evidence for it, so it stops after this long to see whether it is still needed. */
const LASTS_MS = 30_000;

/**
 * Learns how long callers wait when they state no deadline. In a queue that is longer than that, each call starts just
 * before its caller leaves, and all the work is wasted.
 */
export class Patience {
  #ms = Infinity;
  #until = 0;
  #windowEnd = 0;
  #streak = 0;
  #ended = 0;
  #wasted = 0;
  #wastedMs = 0;

  /** Returns Infinity unless callers have lately been leaving because of the queue. */
  at(now: number): number {
    return now < this.#until ? this.#ms : Infinity;
  }

  noteEnd({ isUnwanted, submittedAt, startedAt, countedAt: leftAt }: Call, now: number): void {
    if (now >= this.#windowEnd) this.#closeWindow(now);
    this.#ended++;
    // A call that ran for longer than it waited is slow by itself, and shedding would not save it.
    if (!isUnwanted || leftAt === undefined || startedAt - submittedAt < now - startedAt) return;
    this.#wasted++;
    this.#wastedMs += leftAt - submittedAt;
  }

  #closeWindow(now: number): void {
    const isWasteful = this.#wasted > WASTED_SHARE * this.#ended && now - this.#windowEnd < LASTS_MS;
    this.#streak = isWasteful ? this.#streak + 1 : 0;
    if (this.#streak >= WINDOWS) [this.#ms, this.#until] = [this.#wastedMs / this.#wasted, now + LASTS_MS];
    [this.#windowEnd, this.#ended, this.#wasted, this.#wastedMs] = [now + WINDOW_MS, 0, 0, 0];
  }
}
