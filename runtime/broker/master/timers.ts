import { toProblem } from '../../control/report.ts';
import type { Problem } from '../../control/report.ts';
import type { StageTimes } from '../../metrics/stages.ts';
import { NEAR_TIMERS, NearTimers, TIMER_BATCH } from '../features/near-timers.ts';
import { dueTimeOf, logEndedTimers, releaseTimer } from '../features/timers.ts';
import type { ShardClock, Timeout } from '../model/clock.ts';
import { copyMessage } from '../model/message-record.ts';
import type { Deferral, Message, Placement } from '../model/message-record.ts';
import { isLost } from '../storage/repairs.ts';
import { takeUpTo } from '../store/read-extents.ts';
import type { Timer } from '../model/timer.ts';
import type { ShardStore } from '../store/shard-store.ts';
import { BackgroundTask } from './background-task.ts';
import type { LogJournal } from './log-journal.ts';
import { measureTimers } from './measurements.ts';

/** Ticks come more often than this, so a later timer needs no alarm yet. */
const LONGEST_ALARM_MS = 1000;
/** A released message has about this many more bytes of properties than its timer. */
const RELEASE_BYTES = 256;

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
    const { pendingTimers, hasUnmeasuredTimers } = this.#parts.journal.state;
    if (pendingTimers > 0 || hasUnmeasuredTimers || this.#earliest) this.#task.request();
  }

  end(): void {
    this.#alarm?.cancel();
  }

  async #deliverDue(): Promise<void> {
    const { journal, store, clock } = this.#parts;
    if (journal.state.hasUnmeasuredTimers) await measureTimers(journal, store);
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
    if (
      first &&
      waitMs < LONGEST_ALARM_MS &&
      this.#mayWrite(first.size + RELEASE_BYTES) &&
      !this.#isInDoubt(first)
    )
      this.#alarm = clock.after(Math.max(1, waitMs), () => this.#task.request());
  }

  async #fill(): Promise<true> {
    const { journal, store } = this.#parts;
    this.#near.beginFilling();
    await journal.acknowledged();
    let live: Timer[] = [];
    for (let after: Deferral | undefined = journal.state.lastTimer; after && live.length < NEAR_TIMERS;) {
      const timers = await store.reader.earliestTimers(after, NEAR_TIMERS);
      live = [...live, ...timers.filter((timer) => !this.#isDead(timer))];
      after = timers[NEAR_TIMERS - 1];
    }
    this.#near.endFilling(live);
    return true;
  }

  /** Tells whether there may be more to do now. */
  async #deliverBatch(): Promise<boolean> {
    const { journal, clock, stages } = this.#parts;
    let bytes = 0;
    const isDue = (timer: Timer): boolean =>
      this.#isDead(timer) ||
      (this.#timeUntil(timer) <= 0 &&
        !this.#isInDoubt(timer) &&
        this.#mayWrite((bytes += timer.size + RELEASE_BYTES)));
    let due = this.#near.takeDue(journal.state.lastTimer, isDue);
    this.#earliest = due[0] ?? this.#near.first;
    if (due.length === 0) return false;
    while ((due = due.filter((timer) => !this.#isDead(timer))).length > 0) {
      const messages = await this.#readSome(due);
      const nowMs = clock.wallMs();
      // To release a timer is to pass all earlier ones for good, so one that came during the read has to go first.
      if (!this.#near.isNext(due.at(-1)!)) return (this.#near.forget(), true);
      for (const [at, message] of messages.entries())
        if (!this.#isDead(due[at]!) && releaseTimer(journal, due[at]!, message, nowMs))
          stages.timerLateness.record(Math.max(0, nowMs - dueTimeOf(journal.state, due[at]!)));
      logEndedTimers(journal, due.slice(0, messages.length));
      due = due.slice(messages.length);
    }
    await journal.acknowledged();
    return true;
  }

  /** A timer dies with its topic, and needs no record of its own for that. */
  #isDead({ topicId }: Timer): boolean {
    return !this.#parts.journal.state.topicsById.has(topicId);
  }

  #mayWrite(bytes: number): boolean {
    return this.#parts.replica.writable && !this.#parts.journal.findNoRoom('release', bytes);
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
      if (this.#isDead(timers[0]!)) return [undefined];
      if (!isLost(error)) throw error;
      this.#parts.warn(toProblem('MessageLost', `a delayed message is dropped: ${error.message}`));
      return [undefined];
    }
  }
}
