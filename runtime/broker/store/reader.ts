import type { Indexes } from '../index/indexes.ts';
import { KEY_BUCKETS, bucketKey, hashKey, matchKey, queueKey, unpackExtent } from '../index/lists.ts';
import { hashText } from '../model/property-hashes.ts';
import type { Log } from '../storage/log.ts';
import { recordType } from '../model/record.ts';
import type { Extent, LoggedRecord } from '../model/record.ts';
import { readSound } from '../storage/recovery.ts';
import { UnrepairedError, unlessLost } from '../storage/repairs.ts';
import type { Repairs } from '../storage/repairs.ts';
import { readSegmentRecord } from '../model/segment-record.ts';
import type { QueueLengths } from '../model/segment-record.ts';
import {
  isDeferred,
  isInQueue,
  messageQueueId,
  messageQueueOffset,
  messageTopicId,
  readMessage,
} from '../model/message-record.ts';
import type { Deferral } from '../model/message-record.ts';
import { earliestTimers, timersIn } from './pending-timers.ts';
import type { Timer } from '../model/timer.ts';
import type { QueueRange, ShardReader } from './shard-store.ts';
import { readExtents, takeUpTo } from './read-extents.ts';
import { keptFrom } from '../model/shard-state.ts';
import type { AcknowledgedQueue, Segment, AcknowledgedState } from '../model/shard-state.ts';

/** A plain message record is at least this long. */
const MIN_MESSAGE_BYTES = 60;

export type { QueueRange };

export interface ReaderParts {
  readonly log: Log;
  readonly indexes: Indexes;
  readonly repairs: Repairs;
  readonly state: () => AcknowledgedState;
}

/** Finds acknowledged messages. A damaged one is repaired first, or else fails the read. */
export class Reader implements ShardReader {
  readonly #parts: ReaderParts;
  /**
   * This has the segment where each queue was last read, since its next read is nearly always there or in the next one.
   */
  readonly #lastRead = new WeakMap<AcknowledgedQueue, Segment>();

  constructor(parts: ReaderParts) {
    this.#parts = parts;
  }

  async readQueue(
    queue: AcknowledgedQueue,
    range: QueueRange,
    admit?: (bytes: number) => boolean,
  ): Promise<LoggedRecord[]> {
    const isHeldNow = (): boolean => range.from >= queue.first && range.from < queue.length;
    try {
      if (!isHeldNow()) return [];
      const extents = takeUpTo(await this.#locate(queue, range), range.maxBytes);
      const refusedAt = admit ? extents.findIndex(({ size }) => !admit(size)) : -1;
      return await this.read(refusedAt < 0 ? extents : extents.slice(0, refusedAt));
    } catch (error) {
      if (isHeldNow()) throw error;
      return [];
    }
  }

  isInMemory(queue: AcknowledgedQueue, queueOffset: number): boolean {
    const { indexes, log } = this.#parts;
    const offset = indexes.open.logOffsetOf(queueKey(queue.topicId, queue.queueId), queueOffset);
    return offset !== undefined && log.cached(offset, offset) !== undefined;
  }

  read(extents: readonly Extent[]): Promise<LoggedRecord[]> {
    return this.#parts.repairs.heal(() => readExtents(this.#parts.log, extents));
  }

  async findOne(queue: AcknowledgedQueue, from: number): Promise<LoggedRecord | undefined> {
    return this.readOne(queue, from).catch(unlessLost);
  }

  async readOne(queue: AcknowledgedQueue, from: number): Promise<LoggedRecord | undefined> {
    return (await this.readQueue(queue, { from, maxCount: 1, maxBytes: 0 }))[0];
  }

  async storedAtMs(queue: AcknowledgedQueue, queueOffset: number): Promise<number | undefined> {
    const record = await this.findOne(queue, queueOffset);
    return record && readMessage(record.bytes, 0).storedAtMs;
  }

  async firstStoredFrom(queue: AcknowledgedQueue, timeMs: number): Promise<number> {
    let low = queue.first;
    for (let high = queue.length; low < high;) {
      const middle = Math.floor((low + high) / 2);
      if (((await this.storedAtMs(queue, middle)) ?? 0) < timeMs) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /** A client may name any offset, so only the index can tell whether a message begins there. */
  async messageAt(offset: number): Promise<LoggedRecord | undefined> {
    const { log } = this.#parts;
    const state = this.#parts.state();
    if (offset < keptFrom(state) || offset + MIN_MESSAGE_BYTES > state.appliedOffset) return undefined;
    const head = await log.read(offset, offset + MIN_MESSAGE_BYTES);
    const queue = state.topicsById.get(messageTopicId(head, 0))?.queues[messageQueueId(head, 0)];
    const queueOffset = messageQueueOffset(head, 0);
    if (queue && isDeferred(recordType(head, 0))) {
      const bytes = await readSound(log, offset, state.appliedOffset, 0);
      return bytes.length > MIN_MESSAGE_BYTES ? { offset, bytes } : undefined;
    }
    if (!queue || !isInQueue(recordType(head, 0)) || !Number.isInteger(queueOffset)) return undefined;
    const record = await this.readOne(queue, queueOffset);
    return record?.offset === offset ? record : undefined;
  }

  async *withKey(topicId: number, key: string, fromMs: number, toMs: number): AsyncGenerator<LoggedRecord> {
    const { indexes, repairs, log, state } = this.#parts;
    const hash = hashKey(topicId, hashText(key));
    for (const segment of state().segments.toReversed()) {
      if (segment.offset < keptFrom(state())) return;
      if (segment.messages === 0 || segment.atMs > toMs || (segment.seal?.atMs ?? Infinity) < fromMs)
        continue;
      const words = await indexes.use(segment, async (lists) => {
        const bucket = await lists.list(bucketKey(hash % KEY_BUCKETS));
        return Array.from(await bucket.read(0, bucket.length));
      });
      for (const position of new Set(words.flatMap((word) => matchKey(hash, word) ?? []).reverse())) {
        const offset = segment.offset + position;
        yield { offset, bytes: await repairs.readRecords(offset, log.end, 0) };
      }
    }
  }

  async lengthsAfter({ seal }: Segment): Promise<QueueLengths | undefined> {
    const { repairs, log } = this.#parts;
    const record = await repairs.readRecords(seal!.end, log.end, 0).catch(unlessLost);
    return record && readSegmentRecord(record, 0).lengths;
  }

  timersIn(segment: Segment, after: Deferral): AsyncIterable<Timer[]> {
    return timersIn(this.#parts.indexes, segment, after);
  }

  earliestTimers(after: Deferral, count: number): Promise<Timer[]> {
    return earliestTimers(this.#parts.indexes, this.#parts.state().segments, after, count);
  }

  /** Returns the range's extents in the one segment that has its first message. */
  async #locate(queue: AcknowledgedQueue, { from, maxCount }: QueueRange): Promise<Extent[]> {
    const { indexes } = this.#parts;
    const { segments } = this.#parts.state();
    const key = queueKey(queue.topicId, queue.queueId);
    const newest = indexes.open.list(key);
    const lastRead = from >= newest.first ? -1 : segments.lastIndexOf(this.#lastRead.get(queue)!);
    let [low, high] = [0, segments.length - 1];
    for (let at = lastRead < 0 ? high : lastRead; low <= high;) {
      const segment = segments[at]!;
      const found = await indexes.use(segment, async (lists) => {
        const list = await lists.list(key);
        const start = from - list.first;
        if (start < 0 || start >= list.length) return start < 0 ? 'Earlier' : 'Later';
        return list.read(start, Math.min(list.length, start + maxCount));
      });
      if (typeof found !== 'string') {
        this.#lastRead.set(queue, segment);
        const extents = Array.from(found, (word) => unpackExtent(segment.offset, word));
        const hole = extents.findIndex(({ size }) => size === 0);
        if (hole === 0) break;
        return hole < 0 ? extents : extents.slice(0, hole);
      }
      [low, high] = found === 'Earlier' ? [low, at - 1] : [at + 1, high];
      at = at === lastRead && found === 'Later' ? low : (low + high) >> 1;
    }
    throw new UnrepairedError(`message ${from} of this queue is damaged`, true);
  }
}
