import { processClock, type SchedulerClock } from '../../scheduler/clock.ts';

/** A first-in, first-out queue whose items all wait for the same time at most, so that one timer serves it. */
export class TimedQueue<Item extends { readonly sinceMs: number }> {
  readonly #limitMs: () => number;
  readonly #onOverdue: (item: Item) => void;
  readonly #clock: SchedulerClock;
  #items: (Item | undefined)[] = [];
  #head = 0;
  #timer: { cancel(): void } | undefined;

  constructor(limitMs: () => number, onOverdue: (item: Item) => void, clock = processClock) {
    this.#clock = clock;
    this.#limitMs = limitMs;
    this.#onOverdue = onOverdue;
  }

  get size(): number {
    return this.#items.length - this.#head;
  }

  get first(): Item | undefined {
    return this.#items[this.#head];
  }

  push(item: Item): void {
    this.#items.push(item);
    this.#watch();
  }

  dropFirst(): void {
    // An item that stayed in the array would outlive the young generation's collections.
    this.#items[this.#head] = undefined;
    if (++this.#head * 2 < this.#items.length) return;
    this.#items = this.#items.slice(this.#head);
    this.#head = 0;
  }

  takeAll(): Item[] {
    const items = this.#items.slice(this.#head) as Item[];
    this.#items = [];
    this.#head = 0;
    return items;
  }

  #watch(): void {
    if (this.#timer || !this.first) return;
    const delayMs = this.first.sinceMs + this.#limitMs() - this.#clock.monotonicMs();
    this.#timer = this.#clock.after(Math.max(1, Math.ceil(delayMs)), () => this.#sweep());
  }

  #sweep(): void {
    const cutoffMs = this.#clock.monotonicMs() - this.#limitMs();
    for (let item = this.first; item && item.sinceMs <= cutoffMs; item = this.first) {
      this.dropFirst();
      this.#onOverdue(item);
    }
    this.#timer = undefined;
    this.#watch();
  }
}
