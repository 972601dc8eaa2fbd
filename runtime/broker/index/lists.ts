import { MAX_QUEUES_PER_TOPIC } from '../model/shard-state.ts';
import type { Extent } from '../model/record.ts';

/**
 * A segment's index is lists of numbers, each under a key: one for every queue, one for its timers, and
 * KEY_BUCKETS for the keys of its messages.
 */
export interface Lists {
  list(key: number): List | Promise<List>;
}

export interface List {
  /**
   * In a queue's list, this is the queue offset of its first message in the segment, or of its next if it has none
   * here.
   */
  readonly first: number;
  readonly length: number;
  read(from: number, to: number): ArrayLike<number> | Promise<ArrayLike<number>>;
}

export const NO_LIST: List = { first: 0, length: 0, read: () => [] };

/** The list of timers is in order of delivery, and has three numbers for each: its due time, its id and its extent. */
export const TIMERS_KEY = -1;
export const TIMER_WORDS = 3;
export const KEY_BUCKETS = 256;

const SIZE_LIMIT = 2 ** 24;
const POSITION_LIMIT = 2 ** 28;

export function queueKey(topicId: number, queueId: number): number {
  return topicId * MAX_QUEUES_PER_TOPIC + queueId;
}

export function bucketKey(bucket: number): number {
  return -2 - bucket;
}

/** Packs a record's position in its segment and its size into one number. */
export function packExtent(position: number, size: number): number {
  return position * SIZE_LIMIT + size;
}

export function unpackExtent(segmentOffset: number, word: number): Extent {
  return { offset: segmentOffset + Math.floor(word / SIZE_LIMIT), size: word % SIZE_LIMIT };
}

/** Ties the hash of a key to its topic. The result's lowest byte is the key's bucket. */
export function hashKey(topicId: number, keyHash: number): number {
  return (keyHash ^ Math.imul(topicId, 0x9e3779b1)) >>> 0;
}

export function packKey(hash: number, position: number): number {
  return (hash >>> 8) * POSITION_LIMIT + position;
}

/** Returns the position in a bucket's entry, if the entry may belong to the key with this hash. */
export function matchKey(hash: number, word: number): number | undefined {
  const position = word - packKey(hash, 0);
  return position >= 0 && position < POSITION_LIMIT ? position : undefined;
}
