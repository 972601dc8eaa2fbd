import { toProblem } from '../../control/report.ts';
import type { Problem } from '../../control/report.ts';
import type { StageTimes } from '../../metrics/stages.ts';
import { NEAR_TIMERS, NearTimers, TIMER_BATCH } from '../features/near-timers.ts';
import { dueTimeOf, releaseTimer } from '../features/timers.ts';
import type { ShardClock, Timeout } from '../model/clock.ts';
import { copyMessage } from '../model/message-record.ts';
import type { Message, Placement } from '../model/message-record.ts';
import { isLost } from '../storage/repairs.ts';
import { takeUpTo } from '../store/read-extents.ts';
import type { Timer } from '../model/timer.ts';
import type { ShardStore } from '../store/shard-store.ts';
import { BackgroundTask } from './background-task.ts';
import type { LogJournal } from './log-journal.ts';

/** Ticks come more often than this, so a later timer needs no alarm yet. */
const LONGEST_ALARM_MS = 1000;

interface Dependencies {
  readonly journal: LogJournal;
  readonly store: ShardStore;
  readonly replica: { readonly writable: boolean };
  readonly clock: ShardClock;
  readonly stages: StageTimes;
  readonly warn: (problem: Problem) => void;
}

/** Reads delayed messages as they come due, and has them released in the order of their times. */
export class Timers {
  readonly #parts: Dependencies;
  readonly #task: BackgroundTask;
  readonly #near = new NearTimers();
  #alarm: Timeout | undefined;
  /** The earliest undelivered timer. It is still known after a delivery has failed. */
  #earliest: Timer | undefined;

  constructor(parts: Dependencies) {
    this.#parts = parts;
    this.#task = new BackgroundTask(parts, 'delivering timers', () => this.#deliverDue());
  }

  /** How long the earliest undelivered timer has been due. */
  get overdueMs(): number {
    return Math.max(0, -this.#timeUntil(this.#earliest));
  }

  /** Must be called for each timer record that is appended. */
  noteStored(timer: Timer): void {
    if (timer.dueMs < (this.#earliest?.dueMs ?? Infinity)) this.#earliest = timer;
    this.#near.add(timer);
    if (this.#near.needsFilling || this.#near.first === timer) this.#task.request();
  }

  tick(): void {
    if (this.#parts.journal.state.pendingTimers > 0 || this.#earliest) this.#task.request();
  }

  end(): void {
    this.#alarm?.cancel();
  }

  async #deliverDue(): Promise<void> {
    const { clock } = this.#parts;
    try {
      while (this.#near.needsFilling ? await this.#fill() : await this.#deliverBatch());
    } catch (error) {
      this.#near.forget();
      throw error;
    }
    const { first } = this.#near;
    const waitMs = this.#timeUntil(first);
    this.#alarm?.cancel();
    // A timer that is kept waiting for another reason than its time is tried again by the next tick.
    if (first && waitMs < LONGEST_ALARM_MS && this.#mayWrite() && !this.#isInDoubt(first))
      this.#alarm = clock.after(Math.max(1, waitMs), () => this.#task.request());
  }

  async #fill(): Promise<true> {
    const { journal, store } = this.#parts;
    this.#near.beginFilling();
    await journal.acknowledged();
    this.#near.endFilling(await store.reader.earliestTimers(journal.state.lastTimer, NEAR_TIMERS));
    return true;
  }

  /** Tells whether there may be more to do now. */
  async #deliverBatch(): Promise<boolean> {
    const { journal, clock, stages } = this.#parts;
    const isDue = (timer: Timer): boolean => this.#timeUntil(timer) <= 0 && !this.#isInDoubt(timer);
    let due = this.#mayWrite() ? this.#near.takeDue(journal.state.lastTimer, isDue) : [];
    this.#earliest = due[0] ?? this.#near.first;
    if (due.length === 0) return false;
    while (due.length > 0) {
      const messages = await this.#readSome(due);
      const nowMs = clock.wallMs();
      // To release a timer is to pass all earlier ones for good, so one that came during the read has to go first.
      if (!this.#near.isNext(due.at(-1)!)) return (this.#near.forget(), true);
      for (const [at, message] of messages.entries())
        if (releaseTimer(journal, due[at]!, message, nowMs))
          stages.timerLateness.record(Math.max(0, nowMs - dueTimeOf(journal.state, due[at]!)));
      due = due.slice(messages.length);
    }
    await journal.acknowledged();
    return true;
  }

  #mayWrite(): boolean {
    return this.#parts.replica.writable && !this.#parts.journal.findNoRoom('move');
  }

  #timeUntil(timer: Timer | undefined): number {
    return timer ? dueTimeOf(this.#parts.journal.state, timer) - this.#parts.clock.wallMs() : Infinity;
  }

  #isInDoubt(timer: Timer): boolean {
    return this.#parts.clock.isDueInDoubt(dueTimeOf(this.#parts.journal.state, timer));
  }

  /** Reads the first few messages. One that no replica has is undefined, so that it does not hold up the rest. */
  async #readSome(timers: readonly Timer[]): Promise<((Message & Placement) | undefined)[]> {
    try {
      const records = await this.#parts.store.reader.read(takeUpTo(timers, TIMER_BATCH.bytes));
      return records.map(({ bytes }) => copyMessage(bytes));
    } catch (error) {
      if (!isLost(error)) throw error;
      this.#parts.warn(toProblem('MessageLost', `a delayed message is dropped: ${error.message}`));
      return [undefined];
    }
  }
}
