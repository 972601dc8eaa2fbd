import type { LogRange } from './shard-state.ts';

export const TAG_LIMIT = 2 ** 20;

/** The index keeps this much of a tag's hash. */
export function shortTag(tagHash: number): number {
  return tagHash % TAG_LIMIT;
}

/** The index says this much of some consecutive messages of a queue. */
export interface Entries {
  readonly length: number;
  /** Their log offsets lie within this range. */
  readonly range: LogRange;
  /** The size of a message's record, which is 0 if the message is lost. */
  size(at: number): number;
  /** The time is rounded up to a whole second. It is 0 if the message is lost. */
  storedAtMs(at: number): number;
  /** This is `shortTag` of the tag's hash. Different tags may have the same. */
  tag(at: number): number;
}

/** These messages are chosen from the entries that begin at a queue offset. */
export interface Chosen {
  readonly from: number;
  readonly entries: Entries;
  readonly indexes: readonly number[];
}
