import { isFormat1Message, upgradeWithoutBody } from '../model/format-1-record.ts';
import { Head, Trait, isMessage, uint32At } from '../model/layout.ts';
import {
  isInQueue,
  messagePropertiesAt,
  messageQueueId,
  messageQueueOffset,
  messageStoredAtMs,
  messageTopicId,
  readDeferral,
} from '../model/message-record.ts';
import { visitKeys } from '../model/property-hashes.ts';
import { RecordType, recordSize, recordType } from '../model/record.ts';
import {
  ENTRY_WORDS,
  KEY_BUCKETS,
  NO_LIST,
  SUMMARY_KEY,
  TIMERS_KEY,
  TIMER_WORDS,
  bucketKey,
  hashKey,
  hashOffset,
  packFacts,
  packKey,
  packSize,
  queueKey,
} from './lists.ts';
import type { List, Lists } from './lists.ts';
import { Summary } from './summary.ts';

/** With this many numbers in its index, a segment ends early. A timer counts for more, as timers are sorted. */
const MAX_WEIGHT = 768 * 1024;
const TIMER_WEIGHT = 8;

export class MemoryList implements List {
  readonly key: number;
  readonly first: number;
  readonly words: number[];
  bytes = 0;

  constructor(key: number, first = 0, words: number[] = []) {
    this.key = key;
    this.first = first;
    this.words = words;
  }

  get length(): number {
    return this.words.length;
  }

  read(from: number, to: number): number[] {
    return this.words.slice(from, to);
  }
}

/** This is the index of one file while it is in memory. It derives from that file's records alone. */
export class MemoryIndex implements Lists {
  readonly summary = new Summary();
  readonly #queues = new Map<number, MemoryList>();
  readonly #buckets = Array.from({ length: KEY_BUCKETS }, (_, bucket) => new MemoryList(bucketKey(bucket)));
  /** For a sorted file, this has the log offset of each entry of each bucket, by which they are put in order. */
  readonly #bucketOffsets: number[][] | undefined;
  #timers = new MemoryList(TIMERS_KEY);
  #sortedTimerWords = 0;
  #lastQueue: MemoryList | undefined;
  #weight = 0;

  constructor(isOfSortedFile = false) {
    this.#bucketOffsets = isOfSortedFile ? this.#buckets.map(() => []) : undefined;
  }

  get isFull(): boolean {
    return this.#weight >= MAX_WEIGHT;
  }

  /** Adds the record that is at `at` in `bytes`, at `offset` in the log and at `position` in the file. */
  add(bytes: Buffer, at: number, offset: number, position: number): void {
    const size = recordSize(bytes, at);
    if (isFormat1Message(recordType(bytes, at))) [bytes, at] = [upgradeWithoutBody(bytes, at), 0];
    const type = recordType(bytes, at);
    if (!isMessage(type)) return;
    this.summary.messages++;
    if (this.#bucketOffsets) this.#addKey(hashOffset(offset), offset, position);
    if (isInQueue(type)) {
      this.#addToQueue(bytes, at, position, size);
      this.#addKeys(bytes, at, offset, position);
    } else if (type === RecordType.timer) {
      const { id, dueMs } = readDeferral(bytes, at);
      this.#timers.words.push(dueMs, id, offset, packSize(messageTopicId(bytes, at), size));
      this.summary.lastDueMs = Math.max(this.summary.lastDueMs, dueMs);
      this.#weight += TIMER_WEIGHT;
    }
  }

  list(key: number): List {
    if (key >= 0) return this.#queues.get(key) ?? NO_LIST;
    if (key === SUMMARY_KEY) return new MemoryList(key, 0, this.summary.encode());
    return key === TIMERS_KEY ? this.#sortedTimers() : this.#sortedBuckets()[bucketKey(0) - key]!;
  }

  queues(): MemoryList[] {
    return [...this.#queues.values()].sort((a, b) => a.key - b.key);
  }

  /** Returns the place of a queue's message as it is packed, if the message is in this file. */
  placeOf(key: number, queueOffset: number): number | undefined {
    const list = this.#queues.get(key);
    return list?.words[(queueOffset - list.first) * ENTRY_WORDS];
  }

  /** Returns entries of a queue's list, if the first of them is in this file. */
  entriesOf(key: number, queueOffset: number, maxCount: number): number[] | undefined {
    const list = this.#queues.get(key);
    const start = list ? (queueOffset - list.first) * ENTRY_WORDS : -1;
    return start >= 0 && start < list!.length ? list!.read(start, start + maxCount * ENTRY_WORDS) : undefined;
  }

  /** Returns every list that is not empty, in the order of their keys. No record may be added afterwards. */
  finish(): List[] {
    const summary = this.list(SUMMARY_KEY);
    return [...this.#sortedBuckets().toReversed(), summary, this.#sortedTimers(), ...this.queues()].filter(
      ({ length }) => length > 0,
    );
  }

  #addToQueue(bytes: Buffer, at: number, position: number, size: number): void {
    const { summary } = this;
    const key = queueKey(messageTopicId(bytes, at), messageQueueId(bytes, at));
    const queueOffset = messageQueueOffset(bytes, at);
    const storedAtMs = messageStoredAtMs(bytes, at);
    const list = this.#lastQueue?.key === key ? this.#lastQueue : this.#beginRun(key, queueOffset);
    const { first, words } = list;
    while (words.length < (queueOffset - first) * ENTRY_WORDS) words.push(0);
    words.push(packSize(position, size), packFacts(storedAtMs, uint32At(bytes, at + Head.tagHash)));
    list.bytes += size;
    if (storedAtMs < summary.firstStoredAtMs) summary.firstStoredAtMs = storedAtMs;
    if (storedAtMs > summary.lastStoredAtMs) summary.lastStoredAtMs = storedAtMs;
    this.#weight += ENTRY_WORDS;
  }

  #beginRun(key: number, queueOffset: number): MemoryList {
    let list = this.#queues.get(key);
    if (!list) {
      this.#queues.set(key, (list = new MemoryList(key, queueOffset)));
      this.summary.addQueue(key);
    }
    this.summary.runs++;
    return (this.#lastQueue = list);
  }

  #addKeys(bytes: Buffer, at: number, offset: number, position: number): void {
    const topicId = messageTopicId(bytes, at);
    const unique = uint32At(bytes, at + Head.uniqueKeyHash);
    if (unique) this.#addKey(hashKey(topicId, unique), offset, position);
    if (!(bytes[at + Head.traits]! & Trait.hasKeys)) return;
    visitKeys(bytes, messagePropertiesAt(bytes, at), at + recordSize(bytes, at), (hash) =>
      this.#addKey(hashKey(topicId, hash), offset, position),
    );
  }

  #addKey(hash: number, offset: number, position: number): void {
    this.#buckets[hash % KEY_BUCKETS]!.words.push(packKey(hash, position));
    this.#bucketOffsets?.[hash % KEY_BUCKETS]!.push(offset);
    this.#weight++;
  }

  /** A search by key needs the log's order. A sorted file's index is whole before it is first read, so this sorts once. */
  #sortedBuckets(): MemoryList[] {
    for (const [bucket, offsets] of this.#bucketOffsets?.splice(0).entries() ?? []) {
      const { key, words } = this.#buckets[bucket]!;
      const order = [...offsets.keys()].sort((a, b) => offsets[a]! - offsets[b]!);
      this.#buckets[bucket] = new MemoryList(
        key,
        0,
        order.map((at) => words[at]!),
      );
    }
    return this.#buckets;
  }

  /** Sorts into a new list, so that one that was handed out stays in order. */
  #sortedTimers(): List {
    const { words } = this.#timers;
    if (words.length > this.#sortedTimerWords) {
      const order = Array.from({ length: words.length / TIMER_WORDS }, (_, at) => at * TIMER_WORDS);
      order.sort((a, b) => words[a]! - words[b]! || words[a + 1]! - words[b + 1]!);
      this.#timers = new MemoryList(TIMERS_KEY);
      for (const at of order)
        this.#timers.words.push(words[at]!, words[at + 1]!, words[at + 2]!, words[at + 3]!);
      this.#sortedTimerWords = words.length;
    }
    const timers = this.#timers;
    // The length is fixed here, since the timers that are added later are not in order.
    return {
      key: TIMERS_KEY,
      first: 0,
      bytes: 0,
      length: timers.length,
      read: (from, to) => timers.read(from, to),
    };
  }
}
