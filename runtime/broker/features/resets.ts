import type { ResetPlan } from '../../control/message-commands.ts';
import type { QueueOffset } from '../model/admin-calls.ts';
import type { Params } from '../model/messages.ts';
import { checkGroupName, groupOfTopic } from '../model/names.ts';
import { AT_START, countUnconsumed } from '../model/progress.ts';
import { subscriptionOf } from '../model/shard-state.ts';
import type { ShardState, Topic } from '../model/shard-state.ts';
import type { Access } from './access.ts';
import { findCursor, leasesOf, logProgress } from './cursors.ts';
import type { Journal } from './journal.ts';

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
  const effects = [];
  for (const [queueId, offset] of offsets.entries()) {
    const queue = topic.queues[queueId]!;
    const before = countUnconsumed(place, queue, offset);
    const after = countUnconsumed(place, queue, queue.length) - before;
    const again = queue.length - Math.max(offset, queue.first) - after;
    skipped += before;
    readAgain += again;
    effects.push({ skips: before > 0, repeats: again > 0 });
  }
  return { topicId: topic.id, offsets, effects, skipped, readAgain };
}

/**
 * Returns the targets of a plan, but not those that would now skip or repeat messages where the plan did not. In a
 * queue where the group has passed its target, it ends the leases that the plan has counted as skipped.
 */
export function keepToPlan(
  journal: Journal,
  { group, topic, offsets, effects }: Params<'reset'>,
): QueueOffset[] {
  const { state } = journal;
  const place = subscriptionOf(state, group, topic) ?? AT_START;
  const { queues } = state.topics.get(topic)!;
  return offsets.flatMap((offset, queueId) => {
    const { skips = true, repeats = true } = effects?.[queueId] ?? {};
    if (!skips && countUnconsumed(place, queues[queueId]!, offset) > 0) return [];
    const popped = findCursor(state, { group, topic, queueId });
    const next = popped?.cursor.next ?? place.offsets[queueId] ?? 0;
    if (repeats || next <= offset) return { topic, queueId, offset };
    const done = popped
      ? leasesOf(popped.cursor)
          .map((lease) => lease.offset)
          .filter((it) => it < offset)
      : [];
    if (popped && done.length > 0) logProgress(journal, popped, { done });
    return [];
  });
}
