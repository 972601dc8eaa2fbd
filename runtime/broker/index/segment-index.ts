import {
  isInQueue,
  messagePropertiesAt,
  messageQueueId,
  messageQueueOffset,
  messageTopicId,
  readDeferral,
} from '../model/message-record.ts';
import { Head, Trait, uint32At } from '../model/layout.ts';
import { visitKeys } from '../model/property-hashes.ts';
import { RecordType, recordSize, recordType } from '../model/record.ts';
import { eachLength } from '../model/segment-record.ts';
import type { QueueLengths } from '../model/segment-record.ts';
import {
  KEY_BUCKETS,
  NO_LIST,
  TIMERS_KEY,
  TIMER_WORDS,
  bucketKey,
  hashKey,
  packExtent,
  packKey,
  queueKey,
  unpackExtent,
} from './lists.ts';
import type { List, Lists } from './lists.ts';

/** With this many numbers in its index, a segment ends early. A timer counts for more, as timers are sorted. */
const MAX_WEIGHT = 768 * 1024;
const TIMER_WEIGHT = 8;

export interface BuiltList {
  readonly first: number;
  words: number[];
}

/** This is the index of one segment while it is in memory. It derives from that segment's records alone. */
export class SegmentIndex implements Lists {
  readonly offset: number;
  readonly #lists = new Map<number, BuiltList>();
  readonly #buckets = Array.from(
    { length: KEY_BUCKETS },
    (_, bucket) => this.#add(bucketKey(bucket), 0).words,
  );
  readonly #timers = this.#add(TIMERS_KEY, 0);
  #sortedTimerWords = 0;
  #weight = 0;

  constructor(offset: number, lengths: QueueLengths) {
    this.offset = offset;
    for (const [topicId, queueId, length] of eachLength(lengths))
      this.#add(queueKey(topicId, queueId), length);
  }

  get isFull(): boolean {
    return this.#weight >= MAX_WEIGHT;
  }

  add(bytes: Buffer, position: number, offset: number): void {
    const type = recordType(bytes, position);
    const extent = packExtent(offset - this.offset, recordSize(bytes, position));
    if (isInQueue(type)) {
      const key = queueKey(messageTopicId(bytes, position), messageQueueId(bytes, position));
      const queueOffset = messageQueueOffset(bytes, position);
      const { first, words } = this.#lists.get(key) ?? this.#add(key, queueOffset);
      // Zeros stand for the damaged records that a rebuild had to pass over.
      while (first + words.length < queueOffset) words.push(0);
      words.push(extent);
      this.#weight++;
      this.#addKeys(bytes, position, offset - this.offset);
    } else if (type === RecordType.timer) {
      const { id, dueMs } = readDeferral(bytes, position);
      this.#timers.words.push(dueMs, id, extent);
      this.#weight += TIMER_WEIGHT;
    }
  }

  list(key: number): List {
    if (key === TIMERS_KEY) this.#sortTimers();
    const list = this.#lists.get(key);
    if (!list) return NO_LIST;
    const { first, words } = list;
    return { first, length: words.length, read: (from, to) => words.slice(from, to) };
  }

  /** Returns the log offset of a queue's message, if the message is in this segment. */
  logOffsetOf(key: number, queueOffset: number): number | undefined {
    const list = this.#lists.get(key);
    const word = list?.words[queueOffset - list.first];
    return word === undefined ? undefined : unpackExtent(this.offset, word).offset;
  }

  /** Returns every list, in the order of their keys. */
  all(): [number, BuiltList][] {
    this.#sortTimers();
    return [...this.#lists].sort(([a], [b]) => a - b);
  }

  #add(key: number, first: number): BuiltList {
    const list = { first, words: [] };
    this.#lists.set(key, list);
    return list;
  }

  #addKeys(bytes: Buffer, position: number, place: number): void {
    const topicId = messageTopicId(bytes, position);
    const unique = uint32At(bytes, position + Head.uniqueKeyHash);
    if (unique) this.#addKey(hashKey(topicId, unique), place);
    if (bytes[position + Head.traits]! & Trait.hasKeys)
      visitKeys(bytes, messagePropertiesAt(bytes, position), position + recordSize(bytes, position), (hash) =>
        this.#addKey(hashKey(topicId, hash), place),
      );
  }

  #addKey(hash: number, place: number): void {
    this.#buckets[hash % KEY_BUCKETS]!.push(packKey(hash, place));
    this.#weight++;
  }

  /** Sorts into a new array, so that a list that was handed out stays in order. */
  #sortTimers(): void {
    const { words } = this.#timers;
    if (words.length === this.#sortedTimerWords) return;
    const order = Array.from({ length: words.length / TIMER_WORDS }, (_, at) => at * TIMER_WORDS);
    order.sort((a, b) => words[a]! - words[b]! || words[a + 1]! - words[b + 1]!);
    this.#timers.words = [];
    for (const at of order) this.#timers.words.push(words[at]!, words[at + 1]!, words[at + 2]!);
    this.#sortedTimerWords = words.length;
  }
}
