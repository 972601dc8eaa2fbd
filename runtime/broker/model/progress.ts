import { REDRIVE_GROUP, groupOfTopic, retryTopic } from './names.ts';
import { subscriptionOf } from './shard-state.ts';
import type { Queue, ShardState, Subscription } from './shard-state.ts';

/** This says how far a group has got in a topic. */
export type Place = Pick<Subscription, 'mode' | 'offsets' | 'popped'>;

export const AT_START: Place = { offsets: {} };

/** Counts the messages of a queue before the offset `end` that are kept, and that a group has yet to consume. */
export function countUnconsumed({ offsets, popped }: Place, { queueId, first }: Queue, end: number): number {
  const { next = offsets[queueId] ?? 0, leases = [] } = popped?.[queueId] ?? {};
  const leased = leases.filter(({ offset }) => offset >= first && offset < end);
  return Math.max(0, end - Math.max(first, next)) + leased.length;
}

/** A group has yet to consume its retries, and its dead letters until they are redriven, whether it subscribes or not. */
export function ownersPlace(state: ShardState, topic: string): Place {
  const owner = groupOfTopic(topic)!;
  const { offsets, popped } =
    subscriptionOf(state, topic === retryTopic(owner) ? owner : REDRIVE_GROUP, topic) ?? AT_START;
  return { offsets, popped };
}
