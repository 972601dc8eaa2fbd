import type { Expiry, Trim } from '../model/changes.ts';
import { REDRIVE_GROUP, groupOfTopic, isInternalGroup } from '../model/names.ts';
import { isShared } from '../model/shard-state.ts';
import type { ShardState, Topic } from '../model/shard-state.ts';

export function applyExpiry(state: ShardState, { topicId, queues, range }: Expiry): void {
  const topic = state.topicsById.get(topicId);
  if (!topic) return;
  countUnread(state, topic, queues);
  for (const [queueId, first, bytes] of queues) {
    const queue = topic.queues[queueId]!;
    queue.first = first;
    queue.bytes -= bytes;
  }
  state.lastExpiry = range;
}

export function applyTrim(state: ShardState, { offset, lengths }: Trim): void {
  const range = { start: 0, end: offset };
  for (const [topicId, ...firsts] of lengths) {
    const queues = firsts.map((first, queueId) => [queueId, first, 0] as const);
    applyExpiry(state, { kind: 'expired', topicId, queues, range });
  }
  for (const topic of state.topics.values()) topic.isUnmeasured = true;
  state.keptFrom = offset;
  state.lastExpiry = range;
}

function countUnread(state: ShardState, { name, queues }: Topic, firsts: Expiry['queues']): void {
  for (const group of state.groups.values()) {
    const subscription = group.subscriptions.get(name);
    // Dead letters that were never redriven are a loss to the group that they belong to.
    const loser = group.name === REDRIVE_GROUP ? state.groups.get(groupOfTopic(name) ?? '') : group;
    if (!subscription || !loser || isInternalGroup(loser.name) || !isShared(subscription)) continue;
    for (const [queueId, first] of firsts)
      loser.expired += Math.max(
        0,
        first - Math.max(queues[queueId]!.first, subscription.offsets[queueId] ?? 0),
      );
  }
}
