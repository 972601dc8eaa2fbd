import TinyQueue from 'tinyqueue';
import { toProblem } from '../../control/report.ts';
import { compareDeferrals, copyMessage } from '../model/message-record.ts';
import type { Deferral, Message, Placement } from '../model/message-record.ts';
import { compareTimers, earliestTimers, timersIn } from '../store/pending-timers.ts';
import type { Timer } from '../store/pending-timers.ts';
import { Property, findProperty, withOptionalProperties } from '../model/properties.ts';
import { takeUpTo } from '../store/read-extents.ts';
import type { AppendedQueue, Segment } from '../model/shard-state.ts';
import { RecordType } from '../model/record.ts';
import { isLost } from '../storage/repairs.ts';
import type { Timeout } from '../model/clock.ts';
import { BackgroundTask } from './background-task.ts';
import type { MasterParts } from './master-parts.ts';

/** About this many of the earliest timers are in memory. The rest are only in the segments' indexes. */
const NEAR_TIMERS = 16_384;
const BATCH = { count: 512, bytes: 1024 * 1024 };
/** Ticks come more often than this. */
const LONGEST_SLEEP_MS = 1000;
const NEVER: Deferral = { id: Infinity, dueMs: Infinity };

/** Delivers delayed messages in the order of their times. */
export class Timers {
  readonly #parts: MasterParts;
  readonly #task: BackgroundTask;
  #near = new TinyQueue<Timer>([], compareTimers);
  /** `near` has every pending timer up to this one. Undefined, it has to be filled again. */
  #horizon: Deferral | undefined;
  /** No new timer may come before the last that was taken for delivery. */
  #floorMs: number;
  #alarm: Timeout | undefined;
  /** When the earliest undelivered timer is due. Unlike `near`, it outlasts a delivery that fails. */
  #earliestDueMs = Infinity;

  constructor(parts: MasterParts) {
    this.#parts = parts;
    this.#floorMs = parts.journal.state.lastTimer.dueMs;
    this.#task = new BackgroundTask(parts, 'delivering timers', () => this.#deliverDue());
  }

  /** How long the earliest undelivered timer has been due. */
  get overdueMs(): number {
    return Math.max(0, this.#parts.clock.wallMs() - this.#earliestDueMs);
  }

  /** Returns its log offset. */
  add(message: Message, queue: AppendedQueue, dueMs: number): number {
    return this.#store(message, queue, this.#parts.clock.wallMs(), {
      dueMs: Math.max(dueMs, this.#floorMs),
    });
  }

  tick(): void {
    if (this.#parts.journal.state.pendingTimers > 0 || this.#earliestDueMs < Infinity) this.#task.request();
  }

  end(): void {
    this.#alarm?.cancel();
  }

  async pendingBytesIn(segment: Segment): Promise<number> {
    let bytes = 0;
    for await (const timers of timersIn(
      this.#parts.store.indexes,
      segment,
      this.#parts.journal.state.lastTimer,
    ))
      for (const { size } of timers) bytes += size;
    return bytes;
  }

  /** Copies a segment's pending timers to the end of the log. */
  async carryForward(segment: Segment): Promise<void> {
    const { store, journal } = this.#parts;
    for await (let timers of timersIn(store.indexes, segment, journal.state.lastTimer)) {
      while (timers.length > 0) {
        const records = await this.#read(timers);
        for (const [at, record] of records.entries()) {
          const message = record && copyMessage(record);
          if (message && compareDeferrals(timers[at]!, journal.state.lastTimer) > 0)
            this.#store(message, { ...message, length: 0 }, message.storedAtMs, timers[at]!);
        }
        timers = timers.slice(records.length);
        await journal.acknowledged();
      }
    }
  }

  #store(
    message: Message,
    queue: Omit<AppendedQueue, 'first'>,
    storedAtMs: number,
    deferral: Partial<Deferral> & { dueMs: number },
  ): number {
    const extent = this.#parts.journal.append(RecordType.timer, message, queue, storedAtMs, deferral);
    this.noteStored({ id: deferral.id ?? extent.offset, dueMs: deferral.dueMs, ...extent });
    return extent.offset;
  }

  /** Must be called for each timer record that is appended. */
  noteStored(timer: Timer): void {
    this.#earliestDueMs = Math.min(this.#earliestDueMs, timer.dueMs);
    if (this.#horizon && compareDeferrals(timer, this.#horizon) <= 0) {
      this.#near.push(timer);
      if (this.#near.length > 2 * NEAR_TIMERS) this.#horizon = undefined;
    }
    if (!this.#horizon || this.#near.peek() === timer) this.#task.request();
  }

  async #deliverDue(): Promise<void> {
    try {
      while (await this.#step());
    } catch (error) {
      this.#horizon = undefined;
      throw error;
    }
    const waitMs = (this.#near.peek()?.dueMs ?? Infinity) - this.#parts.clock.wallMs();
    this.#alarm?.cancel();
    if (waitMs < LONGEST_SLEEP_MS && !this.#parts.journal.findNoRoom('move'))
      this.#alarm = this.#parts.clock.after(Math.max(0, waitMs), () => this.#task.request());
  }

  /** Tells whether there may be more to do now. */
  async #step(): Promise<boolean> {
    const { journal, replica } = this.#parts;
    if (!this.#horizon || (this.#near.length === 0 && this.#horizon !== NEVER))
      return this.#fill().then(() => true);
    this.#earliestDueMs = this.#near.peek()?.dueMs ?? Infinity;
    if (journal.findNoRoom('move') || !replica.writable) return false;
    let due = this.#takeDue();
    if (due.length === 0) {
      // It may have dropped second copies of timers that are delivered.
      this.#earliestDueMs = this.#near.peek()?.dueMs ?? Infinity;
      return false;
    }
    while (due.length > 0) {
      const records = await this.#read(due);
      for (const [at, record] of records.entries()) this.#release(due[at]!, record);
      due = due.slice(records.length);
    }
    await journal.acknowledged();
    return true;
  }

  /** Timers that are stored meanwhile join `near` directly, and a timer that is there twice is taken once. */
  async #fill(): Promise<void> {
    const { journal, store } = this.#parts;
    const near = new TinyQueue<Timer>([], compareTimers);
    [this.#near, this.#horizon] = [near, NEVER];
    await journal.acknowledged();
    const earliest = await earliestTimers(
      store.indexes,
      store.state.segments,
      journal.state.lastTimer,
      NEAR_TIMERS,
    );
    const all = [...earliest, ...near.data].sort(compareTimers);
    if (!this.#horizon) return;
    const horizon = all.length < NEAR_TIMERS ? NEVER : all[NEAR_TIMERS - 1]!;
    this.#near = new TinyQueue(
      all.filter((timer) => compareDeferrals(timer, horizon) <= 0),
      compareTimers,
    );
    this.#horizon = horizon;
  }

  #takeDue(): Timer[] {
    const nowMs = this.#parts.clock.wallMs();
    const due: Timer[] = [];
    for (
      let bytes = 0;
      due.length < BATCH.count && bytes < BATCH.bytes && (this.#near.peek()?.dueMs ?? Infinity) <= nowMs;
    ) {
      const timer = this.#near.pop()!;
      if (compareDeferrals(timer, due.at(-1) ?? this.#parts.journal.state.lastTimer) <= 0) continue;
      due.push(timer);
      bytes += timer.size;
      this.#floorMs = Math.max(this.#floorMs, timer.dueMs);
    }
    return due;
  }

  #release({ id, dueMs }: Timer, record: Buffer | undefined): void {
    const { journal, stages } = this.#parts;
    const nowMs = this.#parts.clock.wallMs();
    const message = record && copyMessage(record);
    // Its topic may have been deleted.
    const topic = message && journal.state.topicsById.get(message.topicId);
    const queue = message && topic?.queues[message.queueId];
    if (!message || !topic || !queue) return journal.record({ kind: 'timerDropped', id, dueMs });
    const properties = releasedProperties(message, topic.name, dueMs, nowMs);
    journal.append(RecordType.released, { ...message, properties }, queue, nowMs, { id, dueMs });
    stages.timerLateness.record(Math.max(0, nowMs - dueMs));
  }

  /** The records of some of the first timers. One that no replica has is undefined: it must not hold up the rest. */
  async #read(timers: readonly Timer[]): Promise<(Buffer | undefined)[]> {
    try {
      return (await this.#parts.store.reader.read(takeUpTo(timers, BATCH.bytes))).map(({ bytes }) => bytes);
    } catch (error) {
      if (!isLost(error)) throw error;
      this.#parts.warn(toProblem('MessageLost', `a delayed message is dropped: ${error.message}`));
      return [undefined];
    }
  }
}

/** With those that RocketMQ gives a message which it has held back. */
function releasedProperties(
  { properties, queueId, storedAtMs }: Message & Placement,
  topic: string,
  dueMs: number,
  nowMs: number,
): string {
  const hasLevel = Number(findProperty(properties, Property.delayLevel)) > 0;
  return withOptionalProperties(properties, {
    [Property.realTopic]: topic,
    [Property.realQueueId]: String(queueId),
    ...(!hasLevel && {
      [Property.timerDueMs]: String(dueMs),
      [Property.timerStoredMs]: String(storedAtMs),
      [Property.timerReleasedMs]: String(nowMs),
    }),
  });
}
