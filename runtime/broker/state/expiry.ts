import type { Expiry, Trim } from '../model/changes.ts';
import { TRACE_TOPIC, groupOfTopic, isInternalGroup } from '../model/names.ts';
import { countUnconsumed, ownersPlace } from '../model/progress.ts';
import { isShared } from '../model/shard-state.ts';
import type { ShardState, Topic } from '../model/shard-state.ts';
import { discountRecords } from './usage.ts';

export function applyExpiry(state: ShardState, { topicId, queues, range, unread }: Expiry): void {
  const topic = state.topicsById.get(topicId);
  if (!topic) return;
  if (unread) {
    topic.expired = (topic.expired ?? 0) + unread;
    if (chargeGroups(state, topic, queues) === 0 && topic.name !== TRACE_TOPIC)
      state.expiredWithNoGroup = (state.expiredWithNoGroup ?? 0) + unread;
  }
  state.expiredTo = Math.max(state.expiredTo ?? 0, range.end);
  for (const [queueId, first, bytes] of queues) {
    const queue = topic.queues[queueId]!;
    discountRecords(state, topic, first - queue.first, bytes);
    queue.first = first;
    queue.bytes -= bytes;
  }
  state.lastExpiry = range;
}

export function applyTrim(state: ShardState, { offset, lengths }: Trim): void {
  const range = { start: 0, end: offset };
  for (const [topicId, ...firsts] of lengths) {
    const queues = firsts.map((first, queueId) => [queueId, first, 0] as const);
    const topic = state.topicsById.get(topicId);
    // A trim, which is of format 1, does not say whether anything goes unread.
    if (topic) chargeGroups(state, topic, queues);
    applyExpiry(state, { kind: 'expired', topicId, queues, range });
  }
  state.keptFrom = offset;
  state.lastExpiry = range;
}

/** Adds to each group's losses what it has not consumed before the new first offsets, and returns the sum. */
function chargeGroups(state: ShardState, { name, queues }: Topic, firsts: Expiry['queues']): number {
  let total = 0;
  const owner = groupOfTopic(name);
  for (const group of state.groups.values()) {
    const place = group.name === owner ? ownersPlace(state, name) : group.subscriptions.get(name);
    if (!place || isInternalGroup(group.name) || !isShared(place)) continue;
    const count = firsts.reduce(
      (sum, [queueId, first]) => sum + countUnconsumed(place, queues[queueId]!, first),
      0,
    );
    group.expired += count;
    total += count;
  }
  return total;
}
