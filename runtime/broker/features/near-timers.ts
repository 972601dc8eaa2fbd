import TinyQueue from 'tinyqueue';
import { compareDeferrals } from '../model/message-record.ts';
import type { Deferral } from '../model/message-record.ts';
import { compareTimers } from '../model/timer.ts';
import type { Timer } from '../model/timer.ts';

/** About this many of the earliest timers are in memory. The rest are only in the segments' indexes. */
export const NEAR_TIMERS = 16_384;
export const TIMER_BATCH = { count: 512, bytes: 1024 * 1024 };
const NEVER: Deferral = { id: Infinity, dueMs: Infinity };

/** The earliest pending timers, in the order in which they are delivered. A timer may be here twice. */
export class NearTimers {
  #queue = new TinyQueue<Timer>([], compareTimers);
  /** Every pending timer up to this one is in the queue. Without it, the queue has to be filled again. */
  #horizon: Deferral | undefined;

  get first(): Timer | undefined {
    return this.#queue.peek();
  }

  get needsFilling(): boolean {
    return !this.#horizon || (this.#queue.length === 0 && this.#horizon !== NEVER);
  }

  add(timer: Timer): void {
    if (!this.#horizon || compareDeferrals(timer, this.#horizon) > 0) return;
    this.#queue.push(timer);
    if (this.#queue.length > 2 * NEAR_TIMERS) this.forget();
  }

  forget(): void {
    this.#horizon = undefined;
  }

  /** Timers that are added from now on are kept, so that those stored while the log is read are not missed. */
  beginFilling(): void {
    this.#queue = new TinyQueue<Timer>([], compareTimers);
    this.#horizon = NEVER;
  }

  /** Takes the first NEAR_TIMERS pending timers of the log. */
  endFilling(earliest: readonly Timer[]): void {
    if (!this.#horizon) return;
    const all = [...earliest, ...this.#queue.data].sort(compareTimers);
    const horizon = all[NEAR_TIMERS - 1] ?? NEVER;
    const near = all.filter((timer) => compareDeferrals(timer, horizon) <= 0);
    this.#queue = new TinyQueue(near, compareTimers);
    this.#horizon = horizon;
  }

  /** Takes out one batch of the timers that come after `last` and are due. */
  takeDue(last: Deferral, isDue: (timer: Timer) => boolean): Timer[] {
    const due: Timer[] = [];
    for (let bytes = 0; due.length < TIMER_BATCH.count && bytes < TIMER_BATCH.bytes; this.#queue.pop()) {
      const timer = this.first;
      if (!timer) break;
      if (compareDeferrals(timer, due.at(-1) ?? last) <= 0) continue;
      if (!isDue(timer)) break;
      due.push(timer);
      bytes += timer.size;
    }
    return due;
  }

  /** Tells whether a timer that was taken out may still be the next, which it is unless an earlier one has come. */
  isNext(timer: Timer): boolean {
    return this.#horizon !== undefined && compareDeferrals(timer, this.first ?? NEVER) <= 0;
  }
}
