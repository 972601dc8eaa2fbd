import { Refusal } from '../model/failure.ts';
import { quote } from '../model/names.ts';
import type { ShardState, Topic, View } from '../model/shard-state.ts';

/** Returns the topic that a reset or a purge was planned for, unless its offsets no longer mean what they did. */
export function findPlannedTopic<V extends View>(
  state: ShardState<V>,
  { topic: name, topicId }: { readonly topic: string; readonly topicId: number },
  offsets: readonly number[],
): Topic<V> {
  const topic = state.topics.get(name);
  if (topic?.id !== topicId)
    throw new Refusal('NoTopic', `the topic ${quote(name)} has been deleted since its messages were counted`);
  if (offsets.some((offset, queueId) => offset > (topic.queues[queueId]?.length ?? -1)))
    throw new Refusal('Invalid', `the topic ${quote(name)} ends before the offsets that were planned`);
  return topic;
}
