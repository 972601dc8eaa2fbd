import { processClock, type SchedulerClock } from './clock.ts';

/** Sweeps are at least this far apart, which bounds their cost. A deadline may be noticed this much too late. */
const SWEEP_GAP_MS = 10;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Watches any number of deadlines with one timer. Deadlines are in the clock's monotonic time. */
export class DeadlineWatch<Item> {
  readonly #deadlines = new Map<Item, number>();
  readonly #onDue: (item: Item) => void;
  readonly #clock: SchedulerClock;
  #timer: { cancel(): void } | undefined;
  #nextSweepAt = Infinity;

  constructor(onDue: (item: Item) => void, clock = processClock) {
    this.#onDue = onDue;
    this.#clock = clock;
  }

  set(item: Item, deadline: number): void {
    if (deadline === Infinity) return;
    this.#deadlines.set(item, deadline);
    if (deadline + SWEEP_GAP_MS < this.#nextSweepAt) this.#schedule(deadline);
  }

  delete(item: Item): void {
    if (this.#deadlines.size > 0) this.#deadlines.delete(item);
  }

  #schedule(deadline: number): void {
    const now = this.#clock.monotonicMs();
    const delayMs = Math.min(Math.max(Math.ceil(deadline - now), SWEEP_GAP_MS), LONGEST_TIMER_MS);
    if (now + delayMs >= this.#nextSweepAt) return;
    this.#timer?.cancel();
    this.#nextSweepAt = now + delayMs;
    this.#timer = this.#clock.after(delayMs, this.#sweep);
  }

  readonly #sweep = (): void => {
    const now = this.#clock.monotonicMs();
    let earliest = Infinity;
    this.#nextSweepAt = Infinity;
    for (const [item, deadline] of this.#deadlines) {
      if (deadline > now) {
        earliest = Math.min(earliest, deadline);
      } else {
        this.#deadlines.delete(item);
        this.#onDue(item);
      }
    }
    if (earliest < Infinity) this.#schedule(earliest);
  };
}
