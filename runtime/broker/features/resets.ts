import type { ResetPlan } from '../../control/message-commands.ts';
import { checkGroupName, groupOfTopic } from '../model/names.ts';
import { AT_START, countUnconsumed } from '../model/progress.ts';
import { subscriptionOf } from '../model/shard-state.ts';
import type { ShardState, Topic } from '../model/shard-state.ts';
import type { Access } from './access.ts';

export function checkMayReset(
  state: ShardState,
  group: string,
  topic: string | undefined,
  access: Access,
): void {
  checkGroupName(group);
  access.checkGroupOwner(state, group);
  if (topic !== undefined) access.check(state, 'subscribe', topic);
}

/** Lists the topics that a group reads, apart from its own retries. */
export function topicsOfGroup(state: ShardState, group: string): string[] | null {
  const subscriptions = state.groups.get(group)?.subscriptions;
  if (!subscriptions) return null;
  return [...subscriptions]
    .filter(([topic, { mode }]) => mode !== 'Dropped' && groupOfTopic(topic) !== group)
    .map(([topic]) => topic);
}

/** Says what moving a group to these offsets would do. Where it has no offset, it is taken to be at the start. */
export function planReset(state: ShardState, group: string, topic: Topic, offsets: number[]): ResetPlan {
  const place = subscriptionOf(state, group, topic.name) ?? AT_START;
  if (place.mode === 'Broadcast') return { topicId: topic.id, offsets };
  let [skipped, readAgain] = [0, 0];
  for (const [queueId, offset] of offsets.entries()) {
    const queue = topic.queues[queueId]!;
    const before = countUnconsumed(place, queue, offset);
    const after = countUnconsumed(place, queue, queue.length) - before;
    skipped += before;
    readAgain += queue.length - Math.max(offset, queue.first) - after;
  }
  return { topicId: topic.id, offsets, skipped, readAgain };
}
