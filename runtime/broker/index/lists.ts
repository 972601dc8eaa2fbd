import { TAG_LIMIT, shortTag } from '../model/entries.ts';
import { MAX_QUEUES_PER_TOPIC } from '../model/shard-state.ts';

/**
 * A file's index is lists of numbers, each under a key: one for every queue that has messages in it, one for its timers,
 * one for its summary, and KEY_BUCKETS for the keys of its messages.
 */
export interface Lists {
  list(key: number): List | Promise<List>;
  /** Returns the lists of the queues, in the order of their keys. */
  queues(): List[] | Promise<List[]>;
}

export interface List {
  readonly key: number;
  /** In a queue's list, this is the queue offset of its first message in the file. */
  readonly first: number;
  /** In a queue's list, this is the size of all its records. */
  readonly bytes: number;
  /** This counts numbers, not entries. */
  readonly length: number;
  read(from: number, to: number): ArrayLike<number> | Promise<ArrayLike<number>>;
}

export const NO_LIST: List = { key: NaN, first: 0, bytes: 0, length: 0, read: () => [] };

/** A queue's list has two numbers for each message: its place, and its facts. Zeros stand for a lost message. */
export const ENTRY_WORDS = 2;
/** The list of timers is in order of delivery, and has for each its due time, its id, its log offset, and its topic and size. */
export const TIMERS_KEY = -1;
export const TIMER_WORDS = 4;
export const SUMMARY_KEY = -2;
export const KEY_BUCKETS = 256;

const SIZE_LIMIT = 2 ** 24;
const POSITION_LIMIT = 2 ** 28;

/** A place says where in its file a record, or its frame, begins, and how large the record is. */
export interface Place {
  readonly position: number;
  readonly size: number;
}

export function queueKey(topicId: number, queueId: number): number {
  return topicId * MAX_QUEUES_PER_TOPIC + queueId;
}

export function splitQueueKey(key: number): [topicId: number, queueId: number] {
  return [Math.floor(key / MAX_QUEUES_PER_TOPIC), key % MAX_QUEUES_PER_TOPIC];
}

export function bucketKey(hash: number): number {
  return -3 - (hash % KEY_BUCKETS);
}

/** Packs a record's size into one number with its position or its topic's id. */
export function packSize(rest: number, size: number): number {
  return rest * SIZE_LIMIT + size;
}

export function unpackPosition(word: number): number {
  return (word / SIZE_LIMIT) | 0;
}

export function unpackSize(word: number): number {
  return word & (SIZE_LIMIT - 1);
}

export function unpackPlace(word: number): Place {
  const position = Math.floor(word / SIZE_LIMIT);
  return { position, size: unpackSize(word) };
}

export function packFacts(storedAtMs: number, tagHash: number): number {
  return Math.ceil(storedAtMs / 1000) * TAG_LIMIT + shortTag(tagHash);
}

/** The time is rounded up to a whole second. */
export function unpackStoredAtMs(facts: number): number {
  return Math.floor(facts / TAG_LIMIT) * 1000;
}

export function unpackTag(facts: number): number {
  return facts & (TAG_LIMIT - 1);
}

/** Ties the hash of a key to its topic. The result's lowest byte is the key's bucket. */
export function hashKey(topicId: number, keyHash: number): number {
  return (keyHash ^ Math.imul(topicId, 0x9e3779b1)) >>> 0;
}

/** In a sorted file a record's log offset is one more of its keys. */
export function hashOffset(offset: number): number {
  const hash = Math.imul((offset | 0) ^ Math.floor(offset / 2 ** 32), 0x85ebca6b);
  return (hash ^ (hash >>> 16)) >>> 0;
}

export function packKey(hash: number, position: number): number {
  return (hash >>> 8) * POSITION_LIMIT + position;
}

/** Returns the positions of the records that may have the key with this hash, the oldest first. */
export async function findKey(lists: Lists, hash: number): Promise<number[]> {
  const bucket = await lists.list(bucketKey(hash));
  const words = await bucket.read(0, bucket.length);
  const positions = new Set<number>();
  for (let at = 0, base = packKey(hash, 0); at < words.length; at++)
    if (words[at]! >= base && words[at]! < base + POSITION_LIMIT) positions.add(words[at]! - base);
  return [...positions];
}
