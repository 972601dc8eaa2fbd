import pLimit from 'p-limit';
import { SLOW_CALL_MS } from '../../metrics/slow-calls.ts';
import type { Stored } from '../model/client-calls.ts';
import { Refusal } from '../model/failure.ts';
import { result } from '../model/messages.ts';
import type { BrokerCall } from './broker-call.ts';
import { TimedQueue } from './timed-queue.ts';
import { applyRecord } from '../state/apply.ts';
import { encodeChange } from '../model/changes.ts';
import type { Change } from '../model/changes.ts';
import type { Journal, WriteKind } from '../features/journal.ts';
import {
  DEFERRAL_BYTES,
  isInQueue,
  messagePayloadBytes,
  writeDeferral,
  writeMessage,
} from '../model/message-record.ts';
import type { Deferral, Message } from '../model/message-record.ts';
import { openSegment } from '../model/shard-state.ts';
import type { AppendedQueue, AppendedState } from '../model/shard-state.ts';
import { decodeState, encodeState, snapshotPieces } from '../state/snapshot.ts';
import { ENVELOPE_BYTES, RecordType } from '../model/record.ts';
import type { Extent } from '../model/record.ts';
import type { BrokerParts } from './master-parts.ts';
import { FillLimit, NO_FREE_SPACE, describeFull, fits, measureSpace, segmentBytesFor } from './space.ts';

const CONCURRENT_MOVES = 4;
/** Beside its snapshot. */
const TRIM_BYTES = 8192;
const MEASURE_INTERVAL_MS = 1000;
const SPARE_MEASURE_INTERVAL_MS = 10_000;

/** This replica is master no more. A call that meets this goes to the next one. */
export class TermEndedError extends Error {
  override readonly name = 'TermEndedError';
}

type Waiter = { readonly endOffset: number; readonly sinceMs: number } & (
  | { readonly call: BrokerCall; readonly stored: Stored }
  | { readonly call: undefined; readonly done: PromiseWithResolvers<void> }
);

/** The master's way to write: append to the log, and go on once that is acknowledged. */
export class LogJournal implements Journal {
  /** As the end of the log has it, which is ahead of what is acknowledged. Writes are decided on it. */
  readonly state: AppendedState;
  /** Called when a segment has ended. */
  onRoll: (() => void) | undefined;
  readonly #parts: BrokerParts;
  readonly #waiters: TimedQueue<Waiter>;
  readonly #moves = pLimit(CONCURRENT_MOVES);
  #segmentBytes = 0;
  /** As last measured, and what may have been added since. */
  #stateBytes: number;
  #addedBytes = 0;
  #measuredAtMs = 0;
  #refusedGrowthBytes = 0;
  #hasEnded = false;

  /** The store has the whole log applied. */
  constructor(parts: BrokerParts) {
    this.#parts = parts;
    const text = encodeState(parts.store.state);
    this.state = decodeState(text);
    this.#stateBytes = text.length;
    this.#waiters = new TimedQueue(
      () => parts.settings().replication.timeoutMs,
      (waiter) => this.#timeOut(waiter),
    );
    this.resize();
  }

  get hasEnded(): boolean {
    return this.#hasEnded;
  }

  /** Whether the cluster has other shards. */
  get hasSiblings(): boolean {
    return this.#parts.settings().shards.length > 1;
  }

  /** Whether the state is small enough for growth that only makes things faster. */
  get hasStateToSpare(): boolean {
    const isSmall = (): boolean => this.#stateBytes + this.#addedBytes < this.#parts.memory.state / 2;
    // Only a measurement notices that the state has shrunk.
    if (!isSmall() && performance.now() - this.#measuredAtMs > SPARE_MEASURE_INTERVAL_MS)
      this.#measureState();
    return isSmall();
  }

  get segmentBytes(): number {
    return this.#segmentBytes;
  }

  resize(): void {
    this.#segmentBytes = segmentBytesFor(measureSpace(this.#parts.store, this.#parts.settings().storage));
  }

  /** Why `bytes` more of this kind of write cannot be taken. */
  findNoRoom(kind: WriteKind, bytes = 0): string | undefined {
    const { store, settings } = this.#parts;
    const { storage } = settings();
    // Offsets are what frees a full disk, so they go on for as long as a trim would still fit.
    if (kind === 'bookkeeping')
      return store.freeBytes > this.#stateBytes + Math.min(this.#addedBytes, this.#stateBytes) + TRIM_BYTES
        ? undefined
        : NO_FREE_SPACE;
    const space = measureSpace(store, storage);
    return fits(space, FillLimit[kind], bytes)
      ? undefined
      : describeFull(space, FillLimit[kind], storage.sizeBytes);
  }

  checkRoom(kind: WriteKind, bytes = 0): void {
    const cause = this.findNoRoom(kind, bytes);
    if (cause) throw new Refusal('Unavailable', `the disk is full: ${cause}`);
  }

  /** Comes before a record that makes the state about this much larger, which every replica has to hold in memory. */
  checkGrowth(bytes: number): void {
    this.checkRoom('bookkeeping');
    const cause = this.#findNoGrowth(bytes);
    if (cause) {
      this.#refusedGrowthBytes = bytes;
      throw new Refusal('Unavailable', cause);
    }
    this.#addedBytes += bytes;
  }

  /** Says so from the first refused growth of the state until that would fit. */
  describeFullState(): string | undefined {
    const cause = this.#refusedGrowthBytes > 0 && this.#findNoGrowth(this.#refusedGrowthBytes);
    if (cause) return `new topics, groups, pops and transactions are refused: ${cause}`;
    this.#refusedGrowthBytes = 0;
    return undefined;
  }

  /** For work that reads a stored message and appends it again. A few at a time, since their requests are tiny. */
  move<Result>(work: () => Promise<Result>): Promise<Result> {
    return this.#moves(async () => {
      const { store, memory } = this.#parts;
      if (store.log.end - store.log.durableEnd > memory.unwritten / 2) await this.acknowledged();
      return work();
    });
  }

  record(change: Change): void {
    this.#prepare();
    this.#apply(this.#parts.store.log.appendText(RecordType.change, encodeChange(change)));
  }

  /** A `hold` with no id takes the record's offset for one. */
  append(
    type: RecordType,
    message: Message,
    queue: Omit<AppendedQueue, 'first'>,
    storedAtMs: number,
    deferral?: Partial<Deferral>,
  ): Extent {
    this.#prepare();
    const { log } = this.#parts.store;
    const offset = log.end;
    const { topicId, queueId, length } = queue;
    const record = log.append(
      type,
      messagePayloadBytes(message) + (deferral ? DEFERRAL_BYTES : 0),
      (bytes) => {
        writeMessage(bytes, message, {
          topicId,
          queueId,
          queueOffset: isInQueue(type) ? length : 0,
          storedAtMs,
        });
        if (deferral) writeDeferral(bytes, { id: deferral.id ?? offset, dueMs: deferral.dueMs ?? 0 });
      },
    );
    this.#apply(record);
    return { offset, size: record.length };
  }

  roll(): void {
    this.#checkTerm();
    const lengths = [...this.state.topics.values()]
      .filter(({ queues }) => queues.some(({ length }) => length > 0))
      .map(({ id, queues }) => [id, ...queues.map(({ length }) => length)] as const);
    this.#apply(this.#parts.store.log.startSegment({ atMs: Date.now(), lengths }));
    this.onRoll?.();
  }

  /** Begins a segment with the whole state, after which the segments before it can go. */
  snapshot(): void {
    this.roll();
    const { log } = this.#parts.store;
    for (const piece of snapshotPieces(this.state))
      this.#apply(
        log.append(RecordType.snapshot, piece.length, (record) => record.set(piece, ENVELOPE_BYTES)),
      );
  }

  /** Answers a send once all that has been appended is acknowledged and applied. */
  answerOnceAcknowledged(call: BrokerCall, stored: Stored): void {
    this.#waiters.push({ endOffset: this.state.appliedOffset, sinceMs: performance.now(), call, stored });
  }

  /** Resolves once all that has been appended is acknowledged and applied. */
  async acknowledged(): Promise<void> {
    this.#checkTerm();
    const endOffset = this.state.appliedOffset;
    if (endOffset === this.#parts.store.state.appliedOffset) return;
    const done = Promise.withResolvers<void>();
    this.#waiters.push({ endOffset, sinceMs: performance.now(), call: undefined, done });
    await done.promise;
  }

  /** Resolves once the replicas have shown that this was still the master when it was called. */
  async confirmed(): Promise<void> {
    this.checkRoom('bookkeeping');
    this.#prepare();
    this.#apply(this.#parts.store.log.appendText(RecordType.barrier, ''));
    await this.acknowledged();
  }

  applied(): void {
    const offset = this.#parts.store.state.appliedOffset;
    const nowMs = performance.now();
    for (let waiter; (waiter = this.#waiters.first) && waiter.endOffset <= offset;) {
      this.#waiters.dropFirst();
      this.#time(waiter, nowMs);
      if (waiter.call) waiter.call.answer(result(waiter.stored));
      else waiter.done.resolve();
    }
  }

  /** Returns the sends that the next master has to answer. */
  end(): BrokerCall[] {
    this.#hasEnded = true;
    return this.#waiters
      .takeAll()
      .flatMap((waiter) => waiter.call ?? (waiter.done.reject(new TermEndedError()), []));
  }

  #findNoGrowth(bytes: number): string | undefined {
    const limit = this.#parts.memory.state;
    const isNear = (): boolean => this.#stateBytes + this.#addedBytes + bytes > limit;
    const isStale = this.#addedBytes > Math.max(this.#stateBytes, limit / 4);
    if (isStale || (isNear() && performance.now() - this.#measuredAtMs > MEASURE_INTERVAL_MS))
      this.#measureState();
    if (!isNear()) return undefined;
    const what = `topics, groups, offsets, locks and open transactions take up the ${limit} bytes that a shard has for them`;
    return `${what}; delete some, or raise spec.resources.limits.memory to as much as 1Gi`;
  }

  #measureState(): void {
    this.#stateBytes = encodeState(this.state).length;
    this.#addedBytes = 0;
    this.#measuredAtMs = performance.now();
  }

  #checkTerm(): void {
    if (this.#hasEnded) throw new TermEndedError();
  }

  #prepare(): void {
    this.#checkTerm();
    const { offset } = openSegment(this.state);
    const { open } = this.#parts.store.indexes;
    if (this.state.appliedOffset - offset >= this.#segmentBytes || (open.isFull && open.offset === offset))
      this.roll();
  }

  #apply(record: Buffer): void {
    applyRecord(this.state, record, 0);
  }

  #time({ call, sinceMs }: Waiter, nowMs: number): void {
    const { stages } = this.#parts;
    const replica = nowMs - sinceMs;
    stages.replica.record(replica);
    if (!call) return;
    stages.store.record(replica);
    if (replica < SLOW_CALL_MS) return;
    const stagesMs = { queue: call.startedAt - call.submittedAt, append: sinceMs - call.startedAt, replica };
    stages.slowCalls.record(call.callClass.name, nowMs - call.submittedAt, stagesMs);
  }

  #timeOut(waiter: Waiter): void {
    this.#time(waiter, performance.now());
    const { timeoutMs, onTimeout } = this.#parts.settings().replication;
    const flushed = this.#parts.store.log.durableEnd >= waiter.endOffset;
    if (onTimeout === 'RocketMQCodes' && waiter.call)
      return waiter.call.answer(
        result({ ...waiter.stored, status: flushed ? 'ReplicaTimeout' : 'FlushTimeout' }),
      );
    const cause = flushed ? 'FLUSH_SLAVE_TIMEOUT: the replicas' : "FLUSH_DISK_TIMEOUT: the master's disk";
    const refusal = new Refusal(
      'Unavailable',
      `${cause} took over ${timeoutMs} ms (spec.replication.timeout); the write may or may not be kept`,
    );
    if (waiter.call) waiter.call.answer(refusal.failure);
    else waiter.done.reject(refusal);
  }
}
