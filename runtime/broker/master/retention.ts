import { toProblem } from '../../control/report.ts';
import { keptFrom, openSegment } from '../model/shard-state.ts';
import type { Segment } from '../model/shard-state.ts';
import type { QueueLengths } from '../model/segment-record.ts';
import { BackgroundTask } from './background-task.ts';
import type { MasterParts } from './master-parts.ts';
import {
  FILLING,
  findHolders,
  isDueToEnd,
  isWorthCopying,
  judgeSegment,
} from '../features/retention-policy.ts';
import { fits, measureSpace } from './space.ts';
import type { Space } from './space.ts';
import type { Timers } from './timers.ts';
import type { Transactions } from './transactions.ts';

/** Planning reads the log, so a stuck one is not looked at on every tick. */
const REST_MS = 1000;
const WARNING_INTERVAL_MS = 60_000;
const HELD_BY_TIMERS = 'the log is taken up by pending timers and open transactions';

/** Deletes the oldest segments, by age or to make room. The trim is a record, so every replica deletes the same. */
export class Retention {
  readonly #parts: MasterParts & { readonly timers: Timers; readonly transactions: Transactions };
  readonly #task: BackgroundTask;
  #holder: string | undefined;
  #restsUntilMs = 0;
  #warnedAtMs = -Infinity;

  constructor(parts: MasterParts & { readonly timers: Timers; readonly transactions: Transactions }) {
    this.#parts = parts;
    this.#task = new BackgroundTask(parts, 'deleting old segments', () => this.#run());
    parts.journal.onRoll = () => this.#task.request();
  }

  /** While the disk is filling, what keeps it from being freed. */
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

  /** The oldest segments that may go, as far as that frees enough for what it has to copy. */
  async #plan(): Promise<Segment[]> {
    const { store, settings, journal, timers, transactions } = this.#parts;
    const sealed = store.state.segments.filter(
      ({ seal, offset }) => seal && offset >= keptFrom(journal.state),
    );
    const { usedBytes, capacityBytes } = this.#space();
    let [count, freedBytes, copiedBytes, holder] = [0, 0, 0, undefined as string | undefined];
    const withCopies = new Set<Segment>();
    for (const [at, segment] of sealed.entries()) {
      const space = { usedBytes: usedBytes - freedBytes, capacityBytes };
      const verdict = judgeSegment(segment, space, settings().storage, this.#parts.clock.wallMs());
      if (verdict === 'Kept') break;
      const lengths = await store.reader.lengthsAfter(segment);
      holder = verdict === 'IfConsumed' ? this.#explainHolding(lengths) : undefined;
      if (holder) break;
      const { end } = segment.seal!;
      const liveBytes =
        (await timers.pendingBytesIn(segment)) + transactions.bytesBetween(segment.offset, end);
      freedBytes += end - segment.offset - liveBytes;
      copiedBytes += liveBytes;
      if (liveBytes > 0) withCopies.add(segment);
      const hasExpiredMessages = verdict === 'Expired' && segment.messages > 0;
      const isLargeEnough = freedBytes >= journal.segmentBytes / 2 && isWorthCopying(freedBytes, copiedBytes);
      // A segment whose end is lost goes with the next.
      if (lengths && (hasExpiredMessages || isLargeEnough)) count = at + 1;
    }
    this.#holder = holder ?? (count === 0 && copiedBytes > 0 ? HELD_BY_TIMERS : undefined);
    // A trim takes a replica round, so segments with nothing to copy go with the next, or fast producers would outrun it.
    return sealed
      .slice(0, count)
      .filter(
        (segment, at) => at === count - 1 || withCopies.has(segment) || withCopies.has(sealed[at + 1]!),
      );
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
    if (!journal.state.segments.some((later) => later.hasSnapshot && later.offset >= offset))
      journal.snapshot();
    const before = new Map(journal.state.groups.values().map(({ name, expired }) => [name, expired]));
    journal.record({ kind: 'trim', offset, lengths });
    this.#warnOfLosses(before);
    await journal.acknowledged();
  }

  #warnOfLosses(before: ReadonlyMap<string, number>): void {
    const losers = [...this.#parts.journal.state.groups.values()].filter(
      ({ name, expired }) => expired > before.get(name)!,
    );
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
