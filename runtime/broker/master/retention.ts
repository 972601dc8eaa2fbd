import { toProblem } from '../../control/report.ts';
import type { Problem } from '../../control/report.ts';
import type { BrokerSettings } from '../../control/settings.ts';
import type { ShardClock } from '../model/clock.ts';
import type { ShardStore } from '../store/shard-store.ts';
import { keptFrom, openSegment } from '../model/shard-state.ts';
import type { Group, Segment } from '../model/shard-state.ts';
import type { QueueLengths } from '../model/segment-record.ts';
import { BackgroundTask } from './background-task.ts';
import type { LogJournal } from './log-journal.ts';
import {
  FILLING,
  TrimPlan,
  findHolders,
  hasSnapshotFrom,
  isDueToEnd,
  logTrim,
} from '../features/retention-policy.ts';
import { fits, measureSpace } from '../features/space.ts';
import type { Space } from '../features/space.ts';
import type { Timers } from './timers.ts';
import type { Transactions } from './transactions.ts';

/** Planning reads the log, so a plan that deletes nothing is not made again for this long. */
const REST_MS = 1000;
const WARNING_INTERVAL_MS = 60_000;
const HELD_BY_TIMERS = 'the log is taken up by pending timers and open transactions';

interface Dependencies {
  readonly journal: LogJournal;
  readonly store: ShardStore;
  readonly replica: { readonly writable: boolean };
  readonly clock: ShardClock;
  readonly timers: Timers;
  readonly transactions: Transactions;
  readonly settings: () => BrokerSettings;
  readonly warn: (problem: Problem) => void;
}

/** Deletes the oldest segments, by age or to make room. The trim is a record, so every replica deletes the same. */
export class Retention {
  readonly #parts: Dependencies;
  readonly #task: BackgroundTask;
  #holder: string | undefined;
  #restsUntilMs = 0;
  #warnedAtMs = -Infinity;

  constructor(parts: Dependencies) {
    this.#parts = parts;
    this.#task = new BackgroundTask(parts, 'deleting old segments', () => this.#run());
    parts.journal.onRoll = () => this.#task.request();
  }

  /** Says what keeps the disk from being freed, while it is filling. */
  get holder(): string | undefined {
    return fits(this.#space(), FILLING, 0) ? undefined : this.#holder;
  }

  tick(): void {
    if (this.#parts.clock.monotonicMs() >= this.#restsUntilMs) this.#task.request();
  }

  /** Segments that are trimmed and not yet deleted count as gone. */
  #space(): Space {
    const { store, settings, journal } = this.#parts;
    const space = measureSpace(store, settings().storage);
    return { ...space, usedBytes: space.usedBytes - Math.max(0, keptFrom(journal.state) - store.log.start) };
  }

  async #run(): Promise<void> {
    const { journal, settings, replica, store } = this.#parts;
    if (!replica.writable) return;
    journal.resize();
    if (isDueToEnd(openSegment(journal.state), settings().storage, this.#parts.clock.wallMs()))
      journal.roll();
    const doomed = await this.#plan();
    this.#restsUntilMs = doomed.length === 0 ? this.#parts.clock.monotonicMs() + REST_MS : 0;
    for (const segment of doomed) {
      await this.#trim(segment);
      await store.reclaimed();
    }
  }

  async #plan(): Promise<Segment[]> {
    const { store, settings, journal, clock, timers, transactions } = this.#parts;
    const plan = new TrimPlan(this.#space(), settings().storage, journal.segmentBytes);
    let holder: string | undefined;
    for (const segment of store.state.segments) {
      const { offset, seal } = segment;
      if (offset < keptFrom(journal.state)) continue;
      const verdict = seal ? plan.judgeNext(clock.provenAgeMs(seal.atMs)) : 'Kept';
      if (verdict === 'Kept') break;
      const lengths = await store.reader.lengthsAfter(segment);
      holder = verdict === 'IfConsumed' ? this.#explainHolding(lengths) : undefined;
      if (holder) break;
      const liveBytes = (await timers.pendingBytesIn(segment)) + transactions.bytesBetween(offset, seal!.end);
      plan.add(segment, { verdict, liveBytes, hasEnd: lengths !== undefined });
    }
    this.#holder = holder ?? (plan.isHeldByCopies ? HELD_BY_TIMERS : undefined);
    return plan.trims();
  }

  #explainHolding(lengths: QueueLengths | undefined): string | undefined {
    const holders = lengths && findHolders(this.#parts.store.state, lengths);
    return holders && `the oldest messages are kept because ${holders}`;
  }

  async #trim(segment: Segment): Promise<void> {
    const { journal, store, timers, transactions } = this.#parts;
    const offset = segment.seal!.end;
    const lengths = await store.reader.lengthsAfter(segment);
    // Copies must not pile up behind deletions that wait for a replica.
    if (store.log.start < keptFrom(journal.state)) journal.checkRoom('move');
    await timers.carryForward(segment);
    await transactions.carryForward(offset);
    if (!lengths) return;
    if (!hasSnapshotFrom(journal.state, offset)) journal.snapshot();
    this.#warnOfLosses(logTrim(journal, offset, lengths));
    await journal.acknowledged();
  }

  #warnOfLosses(losers: readonly Group[]): void {
    if (losers.length === 0 || this.#parts.clock.monotonicMs() - this.#warnedAtMs < WARNING_INTERVAL_MS)
      return;
    this.#warnedAtMs = this.#parts.clock.monotonicMs();
    const counts = losers.map(({ name, expired }) => `${name} (${expired} in all)`).join(', ');
    this.#parts.warn(
      toProblem(
        'UnreadMessagesDeleted',
        `messages were deleted before these groups consumed them: ${counts}`,
      ),
    );
  }
}
