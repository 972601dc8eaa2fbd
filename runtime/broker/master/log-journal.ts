import pLimit from 'p-limit';
import type { LimitFunction } from 'p-limit';
import { getOrInsert } from '../../control/maps.ts';
import type { BrokerSettings } from '../../control/settings.ts';
import type { StageTimes } from '../../metrics/stages.ts';
import { Refusal } from '../model/failure.ts';
import type { Clock } from '../model/clock.ts';
import type { MemoryPlan } from '../model/memory-plan.ts';
import type { Stored } from '../model/send-bundle.ts';
import type { Timer } from '../model/timer.ts';
import type { ShardStore } from '../store/shard-store.ts';
import type { BrokerCall } from './broker-call.ts';
import { StateBudget } from '../features/state-budget.ts';
import type { Growth } from '../features/state-budget.ts';
import { TenantUsage } from '../features/tenant-usage.ts';
import { applyRecord } from '../state/apply.ts';
import { encodeChange } from '../model/changes.ts';
import type { Change } from '../model/changes.ts';
import type { Journal, WriteKind } from '../features/journal.ts';
import {
  isInQueue,
  layOutMessage,
  messageRecordBytes,
  placeMessage,
  writeDeferral,
} from '../model/message-record.ts';
import type { Deferral, Message } from '../model/message-record.ts';
import { segmentBytesFor } from '../model/segment-size.ts';
import { VOLUME_FORMAT } from '../model/shard-state.ts';
import type { AppendedQueue, AppendedState } from '../model/shard-state.ts';
import { decodeState, encodeState, snapshotPieces } from '../state/snapshot.ts';
import { ENVELOPE_BYTES, RecordType, recordSize } from '../model/record.ts';
import type { Extent } from '../model/record.ts';
import { Acknowledgements } from './acknowledgements.ts';
import { SNAPSHOT_SPACING } from '../features/snapshot-policy.ts';
import { NO_FREE_SPACE, describeFull, measureSpace } from '../features/space.ts';
import type { Space } from '../features/space.ts';
import { fillLimits } from '../model/fill-limits.ts';
import type { FillLimits } from '../model/fill-limits.ts';

const CONCURRENT_MOVES = 4;
/** Messages are copied to the log in runs of about this size. A run takes one piece of its memory. */
const RUN_BYTES = 32 * 1024;
/** Freeing space takes this much of the log, apart from a snapshot. */
const EXPIRY_BYTES = 8192;
/** A snapshot may take this many times what the budget has counted. */
const SNAPSHOT_MARGIN = 1.5;

/** This member is no longer the master. A call that fails with this error goes to the next master. */
export class TermEndedError extends Error {
  override readonly name = 'TermEndedError';
}

interface Dependencies {
  readonly store: ShardStore;
  readonly clock: Clock;
  readonly memory: MemoryPlan;
  readonly stages: StageTimes;
  readonly settings: () => BrokerSettings;
}

/** Appends a master's records to its log, and lets callers wait until the replicas have them. */
export class LogJournal implements Journal {
  readonly state: AppendedState;
  readonly budget: StateBudget;
  readonly tenantUsage: TenantUsage;
  /** Called when a segment has ended. */
  onRoll: (() => void) | undefined;
  /** Called for each delayed message that is appended. */
  onTimer: ((timer: Timer) => void) | undefined;
  readonly #parts: Dependencies;
  readonly #acknowledgements: Acknowledgements;
  readonly #moves = pLimit(CONCURRENT_MOVES);
  readonly #movesByConnection = new WeakMap<object, LimitFunction>();
  #segmentBytes = 0;
  #hasEnded = false;

  /** The store must have applied its whole log, so that the two views of the state begin equal. */
  constructor(parts: Dependencies) {
    this.#parts = parts;
    this.state = decodeState(encodeState(parts.store.state));
    this.budget = new StateBudget(this.state, parts.memory.state);
    this.tenantUsage = new TenantUsage(this.state, parts.settings);
    this.#acknowledgements = new Acknowledgements(parts);
    this.resize();
    if (this.state.format < VOLUME_FORMAT)
      this.#apply(parts.store.log.appendText(RecordType.format, String(VOLUME_FORMAT)));
  }

  get hasEnded(): boolean {
    return this.#hasEnded;
  }

  get hasSiblings(): boolean {
    return this.#parts.settings().shards.length > 1;
  }

  get hasStateToSpare(): boolean {
    return this.budget.hasLeasesToSpare;
  }

  get segmentBytes(): number {
    return this.#segmentBytes;
  }

  /** Follows the settings and the volume's size. */
  resize(): void {
    this.budget.assign(this.tenantUsage.ownership);
    this.#segmentBytes = segmentBytesFor(
      measureSpace(this.#parts.store, this.#parts.settings().storage).capacityBytes,
    );
  }

  findNoRoom(kind: WriteKind, bytes = 0): string | undefined {
    const { store, settings } = this.#parts;
    const { storage } = settings();
    // Offsets are what frees a full disk, so they go on for as long as a snapshot would still fit.
    if (kind === 'bookkeeping')
      return store.freeBytes > SNAPSHOT_MARGIN * this.budget.usedBytes + EXPIRY_BYTES
        ? undefined
        : NO_FREE_SPACE;
    const room = this.room(kind === 'send' || kind === 'lightSend' ? bytes : 0);
    const limit = room.limits[kind];
    return room.usedBytes + bytes < limit ? undefined : describeFull(room, limit, storage.sizeBytes);
  }

  /** The limits keep room to store any message again, and so one of `sentBytes` that is about to be taken. */
  room(sentBytes = 0): Space & { readonly limits: FillLimits } {
    const { usedBytes, capacityBytes } = measureSpace(this.#parts.store, this.#parts.settings().storage);
    const largestBytes = Math.max(this.state.largestBytes, sentBytes);
    const owed = { stateBytes: this.budget.usedBytes, indexBytes: this.#parts.store.indexes.owedBytes };
    return { usedBytes, capacityBytes, limits: fillLimits(capacityBytes, this.state, largestBytes, owed) };
  }

  checkRoom(kind: WriteKind, bytes = 0): void {
    const cause = this.findNoRoom(kind, bytes);
    if (cause) throw new Refusal('Unavailable', `the disk is full: ${cause}`);
  }

  mayGrow(amount: number, growth: Growth): boolean {
    return this.budget.allows(amount, growth);
  }

  checkGrowth(amount: number, growth: Growth): void {
    this.checkRoom('bookkeeping');
    this.budget.check(amount, growth);
  }

  describeFullState(): string | undefined {
    return this.budget.describeShortage();
  }

  /**
   * Runs work that reads a stored message and appends it again. Few run at once, since a tiny request can ask for
   * 4 MiB. Only a few of one connection's wait for that, so connections take turns.
   */
  move<Result>(work: () => Promise<Result>, connection: object): Promise<Result> {
    const ofConnection = getOrInsert(this.#movesByConnection, connection, () => pLimit(CONCURRENT_MOVES));
    const run = async (): Promise<Result> => {
      const { store, memory } = this.#parts;
      if (store.log.end - store.log.durableEnd > memory.unwritten / 2) await this.acknowledged();
      return work();
    };
    return ofConnection(() => this.#moves(run));
  }

  record(change: Change): void {
    this.#prepare();
    const record = this.#parts.store.log.appendText(RecordType.change, encodeChange(change));
    this.budget.countChange(change, () => this.#apply(record));
  }

  append(
    type: RecordType,
    message: Message,
    queue: AppendedQueue,
    storedAtMs: number,
    deferral?: Partial<Deferral>,
  ): Extent {
    this.#prepare();
    const { log } = this.#parts.store;
    const offset = log.end;
    const { topicId, queueId, length } = queue;
    const due = deferral && { id: deferral.id ?? offset, dueMs: deferral.dueMs ?? 0 };
    const topic = this.state.topicsById.get(topicId)?.name ?? '';
    const record = log.append(type, messageRecordBytes(type, message, topic) - ENVELOPE_BYTES, (bytes) => {
      layOutMessage(bytes, type, message, topic);
      placeMessage(bytes, {
        topicId,
        queueId,
        queueOffset: isInQueue(type) ? length : 0,
        storedAtMs,
      });
      if (due) writeDeferral(bytes, due);
    });
    if (type === RecordType.prepared || type === RecordType.committed)
      this.#applyToTransaction(due!.id, record);
    else this.#apply(record);
    if (type === RecordType.timer) this.onTimer?.({ ...due!, topicId, offset, size: record.length });
    return { offset, size: record.length };
  }

  appendLaidOut(records: Buffer, queue: AppendedQueue, storedAtMs: number, logOffsets: number[]): void {
    const { log } = this.#parts.store;
    const { topicId, queueId } = queue;
    const placement = { topicId, queueId, queueOffset: queue.length, storedAtMs };
    const place = (bytes: Buffer, position: number, offset: number): void => {
      placeMessage(bytes, placement, position);
      placement.queueOffset++;
      logOffsets.push(offset);
    };
    for (let start = 0, end = 0; start < records.length; start = end) {
      this.#prepare();
      const limit = Math.min(records.length, start + Math.min(RUN_BYTES, this.#segmentRoom()));
      do end += recordSize(records, end);
      while (end < limit);
      const run = log.appendLaidOut(records.subarray(start, end), place);
      for (let at = 0; at < run.length; at += recordSize(run, at)) applyRecord(this.state, run, at);
    }
  }

  /** Begins a segment with the whole state, after which the store can free what is dead in the segments before it. */
  snapshot(): void {
    this.#startSegment(true);
    const { log } = this.#parts.store;
    for (const piece of snapshotPieces(this.state))
      this.#apply(
        log.append(RecordType.snapshot, piece.length, (record) => record.set(piece, ENVELOPE_BYTES)),
      );
  }

  /** Answers a send once all that has been appended is acknowledged and applied. */
  answerOnceAcknowledged(call: BrokerCall, stored: Stored): void {
    this.#acknowledgements.answerAt(this.state.appliedOffset, call, stored);
  }

  /** Resolves once all that has been appended is acknowledged and applied. */
  async acknowledged(): Promise<void> {
    this.#checkTerm();
    await this.#acknowledgements.reach(this.state.appliedOffset);
  }

  /** Resolves once the replicas have shown that this was still the master when it was called. */
  async confirmed(): Promise<void> {
    this.checkRoom('bookkeeping');
    this.#prepare();
    this.#apply(this.#parts.store.log.appendText(RecordType.barrier, ''));
    await this.acknowledged();
  }

  applied(): void {
    this.#acknowledgements.advance();
  }

  /** Returns the sends that the next master has to answer. */
  end(): BrokerCall[] {
    this.#hasEnded = true;
    return this.#acknowledgements.abandon(new TermEndedError());
  }

  #checkTerm(): void {
    if (this.#hasEnded) throw new TermEndedError();
  }

  #prepare(): void {
    this.#checkTerm();
    if (this.#segmentRoom() <= 0 || this.#parts.store.isIndexFull(this.state.segment.offset)) this.#roll();
  }

  /** The record that passes this many bytes is the segment's last. */
  #segmentRoom(): number {
    return this.state.segment.offset + this.#segmentBytes - this.state.appliedOffset;
  }

  #roll(): void {
    const { appliedOffset, snapshot } = this.state;
    if (appliedOffset - (snapshot?.end ?? 0) >= SNAPSHOT_SPACING * this.budget.usedBytes) this.snapshot();
    else this.#startSegment(false);
  }

  #startSegment(hasSnapshot: boolean): void {
    this.#checkTerm();
    const { store, clock } = this.#parts;
    this.#apply(store.log.startSegment({ atMs: clock.wallMs(), format: VOLUME_FORMAT, hasSnapshot }));
    this.onRoll?.();
  }

  #applyToTransaction(id: number, record: Buffer): void {
    this.budget.countTransaction(id, () => this.#apply(record));
  }

  #apply(record: Buffer): void {
    applyRecord(this.state, record, 0);
  }
}
