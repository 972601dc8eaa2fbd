// Reads of a log in memory. A read finds its records at once and returns them later, as one from a disk does.
import { queueKey } from '../../../runtime/broker/index/lists.ts';
import {
  compareDeferrals,
  type Deferral,
  isDeferred,
  isInQueue,
  messageProperties,
  messageQueueId,
  messageQueueOffset,
  messageTopicId,
  readDeferral,
  readMessage,
} from '../../../runtime/broker/model/message-record.ts';
import {
  type Extent,
  type LoggedRecord,
  RecordType,
  recordType,
} from '../../../runtime/broker/model/record.ts';
import { readSegmentRecord } from '../../../runtime/broker/model/segment-record.ts';
import {
  type AcknowledgedQueue,
  type AcknowledgedState,
  keptFrom,
  type Segment,
} from '../../../runtime/broker/model/shard-state.ts';
import { UnrepairedError } from '../../../runtime/broker/storage/repairs.ts';
import { compareTimers } from '../../../runtime/broker/model/timer.ts';
import type { QueueRange, ShardReader } from '../../../runtime/broker/store/shard-store.ts';
import type { MemoryLog } from './memory-log.ts';

const CACHED_MESSAGES = 2;

export interface ReaderHost {
  /** Resolves once the disk has finished a read. */
  read(): Promise<void>;
  /** Returns the records that a range of the shard's log had. The real store learns of them from its indexes. */
  recordsOnce(from: number, to: number): LoggedRecord[];
  /** Tells whether a record that this disk lacks can be had from another member. */
  isAtPeer(record: LoggedRecord): boolean;
}

interface Stored {
  readonly log: MemoryLog;
  readonly state: AcknowledgedState;
}

export class MemoryReader implements ShardReader {
  readonly #store: Stored;
  readonly #host: ReaderHost;
  /** For each queue, the log offsets of its messages by their queue offsets. */
  readonly #queues = new Map<number, number[]>();

  constructor(store: Stored, host: ReaderHost) {
    this.#store = store;
    this.#host = host;
  }

  index({ offset, bytes }: LoggedRecord) {
    if (!isInQueue(recordType(bytes, 0))) return;
    const key = queueKey(messageTopicId(bytes, 0), messageQueueId(bytes, 0));
    this.#queues.getOrInsertComputed(key, () => [])[messageQueueOffset(bytes, 0)] = offset;
  }

  async readQueue(
    queue: AcknowledgedQueue,
    { from, maxCount, maxBytes }: QueueRange,
    admit = (_bytes: number) => true,
  ) {
    const offsets = this.#queues.get(queueKey(queue.topicId, queue.queueId)) ?? [];
    const end = from < queue.first ? from : Math.min(queue.length, from + maxCount);
    const found: LoggedRecord[] = [];
    for (let at = from, bytes = 0; at < end; at++) {
      const record = this.#require(offsets[at] ?? -1);
      if ((bytes += record.bytes.length) > maxBytes && at > from) break;
      if (!admit(record.bytes.length)) break;
      found.push(record);
    }
    await this.#host.read();
    return found;
  }

  isInMemory(queue: AcknowledgedQueue, queueOffset: number) {
    return queue.length - queueOffset <= CACHED_MESSAGES;
  }

  async read(extents: readonly Extent[]) {
    const found = extents.map(({ offset }) => this.#require(offset));
    await this.#host.read();
    return found;
  }

  async findOne(queue: AcknowledgedQueue, from: number): Promise<LoggedRecord | undefined> {
    return (await this.readQueue(queue, { from, maxCount: 1, maxBytes: 0 }))[0];
  }

  async storedAtMs(queue: AcknowledgedQueue, queueOffset: number) {
    const record = await this.findOne(queue, queueOffset);
    return record && readMessage(record.bytes, 0).storedAtMs;
  }

  async firstStoredFrom(queue: AcknowledgedQueue, timeMs: number) {
    const all = await this.readQueue(queue, { from: queue.first, maxCount: Infinity, maxBytes: Infinity });
    const found = all.find(({ bytes }) => readMessage(bytes, 0).storedAtMs >= timeMs);
    return found ? messageQueueOffset(found.bytes, 0) : queue.length;
  }

  async messageAt(offset: number) {
    const [record] = this.applied(offset, offset + 1);
    const isMessage = record && this.#isOfKnownTopic(record);
    await this.#host.read();
    return isMessage ? record : undefined;
  }

  async *withKey(topicId: number, key: string) {
    await this.#host.read();
    for (const record of this.applied(0, Infinity).toReversed()) {
      const isOfTopic = isInQueue(recordType(record.bytes, 0)) && messageTopicId(record.bytes, 0) === topicId;
      if (isOfTopic && messageProperties(record.bytes).includes(key)) yield record;
    }
  }

  async lengthsAfter({ seal }: Segment) {
    const record = this.#store.log.at(seal!.end);
    await this.#host.read();
    return record && readSegmentRecord(record.bytes, 0).lengths;
  }

  async *timersIn({ offset, seal }: Segment, after: Deferral) {
    const timers = this.#timersBetween(offset, seal?.end ?? Infinity, after);
    if (timers.length === 0) return;
    await this.#host.read();
    yield timers;
  }

  async earliestTimers(after: Deferral, count: number) {
    const timers = this.#timersBetween(0, Infinity, after).slice(0, count);
    await this.#host.read();
    return timers;
  }

  /** The records of a range that are applied and not trimmed. */
  applied(from: number, to: number) {
    const { log, state } = this.#store;
    const [start, end] = [Math.max(from, keptFrom(state)), Math.min(to, state.appliedOffset)];
    return [...this.#missing(start, end), ...log.between(start, end)];
  }

  /** The records of a range that should be kept, but whose segment this disk lacks. */
  #missing(from: number, to: number) {
    const { log, state } = this.#store;
    return from < log.start
      ? this.#host.recordsOnce(Math.max(from, keptFrom(state)), Math.min(to, log.start))
      : [];
  }

  #isOfKnownTopic({ bytes }: LoggedRecord) {
    const type = recordType(bytes, 0);
    return (
      (isInQueue(type) || isDeferred(type)) && this.#store.state.topicsById.has(messageTopicId(bytes, 0))
    );
  }

  #timersBetween(from: number, to: number, after: Deferral) {
    return this.applied(from, to)
      .filter(({ bytes }) => recordType(bytes, 0) === RecordType.timer)
      .map(({ offset, bytes }) => ({ ...readDeferral(bytes, 0), offset, size: bytes.length }))
      .filter((timer) => compareDeferrals(timer, after) > 0)
      .toSorted(compareTimers);
  }

  #require(offset: number) {
    const [record = this.#store.log.at(offset)] = this.#missing(offset, offset + 1).filter((it) =>
      this.#host.isAtPeer(it),
    );
    if (!record) throw new UnrepairedError(`the log has no record at offset ${offset}`, false);
    return record;
  }
}
