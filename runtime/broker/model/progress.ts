import { REDRIVE_GROUP, deadLetterTopic, groupOfTopic, retryTopic } from './names.ts';
import { countOffsets } from './offset-set.ts';
import { subscriptionOf } from './shard-state.ts';
import type { Queue, ShardState, Subscription } from './shard-state.ts';

/** This says how far a group has got in a topic. */
export type Place = Pick<Subscription, 'mode' | 'offsets' | 'popped' | 'redriven'>;

export const AT_START: Place = { offsets: {} };

/** Counts the messages of a queue before the offset `end` that are kept, and that a group has yet to consume. */
export function countUnconsumed(
  { offsets, popped, redriven }: Place,
  { queueId, first }: Queue,
  end: number,
): number {
  const { next = offsets[queueId] ?? 0, leases = [] } = popped?.[queueId] ?? {};
  const leased = leases.filter(({ offset }) => offset >= first && offset < end);
  const from = Math.max(first, next);
  return Math.max(0, end - from) + leased.length - countOffsets(redriven, from, end);
}

/** A group has yet to consume its retries, and its dead letters until they are redriven, whether it subscribes or not. */
export function ownersPlace(state: ShardState, topic: string): Place {
  const owner = groupOfTopic(topic)!;
  const { offsets, popped, redriven } =
    subscriptionOf(state, topic === retryTopic(owner) ? owner : REDRIVE_GROUP, topic) ?? AT_START;
  return { offsets, popped, redriven };
}

/** Counts a group's dead letters that are neither redriven nor purged. */
export function countDeadLetters(state: ShardState, group: string): number {
  const topic = deadLetterTopic(group);
  const queue = state.topics.get(topic)?.queues[0];
  return queue ? countUnconsumed(ownersPlace(state, topic), queue, queue.length) : 0;
}
