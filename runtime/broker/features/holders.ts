import { REDRIVE_GROUP, isInternalGroup } from '../model/names.ts';
import type { Subscription, ShardState } from '../model/shard-state.ts';

const MAX_NAMED_HOLDERS = 3;

export function readersByTopic(state: ShardState): Map<string, (Subscription & { group: string })[]> {
  const subscriptions = [...state.groups.values()].flatMap(({ name, subscriptions: ofGroup }) =>
    [...ofGroup].map(([topic, subscription]) => ({ group: name, topic, ...subscription })),
  );
  return Map.groupBy(
    subscriptions.filter(
      ({ group, mode }) => mode !== 'Dropped' && (group === REDRIVE_GROUP || !isInternalGroup(group)),
    ),
    ({ topic }) => topic,
  );
}

/** Who has yet to consume some of the first `lengths` messages of the queues. */
export function findHolders(
  state: ShardState,
  lengths: readonly (readonly [topicId: number, ...lengths: number[]])[],
): string | undefined {
  const byTopic = readersByTopic(state);
  const holders = lengths.flatMap(([topicId, ...ends]) => {
    const topic = state.topicsById.get(topicId);
    const kept = topic?.queues.filter(({ queueId, first }) => first < (ends[queueId] ?? 0)) ?? [];
    if (!topic || kept.length === 0) return [];
    const readers = byTopic.get(topic.name);
    if (!readers) return [`topic ${topic.name} has no consumer group`];
    return readers.flatMap(({ group, mode, offsets }) => {
      if (mode === 'Broadcast') return [`group ${group} broadcasts topic ${topic.name}`];
      const isBehind = kept.some(({ queueId }) => (offsets[queueId] ?? 0) < ends[queueId]!);
      if (!isBehind) return [];
      return group === REDRIVE_GROUP
        ? [`topic ${topic.name} has dead letters that are not redriven`]
        : [`group ${group} has not consumed topic ${topic.name}`];
    });
  });
  return listHolders(holders);
}

export function listHolders(holders: readonly string[]): string | undefined {
  if (holders.length === 0) return undefined;
  const more = holders.length > MAX_NAMED_HOLDERS ? `, and ${holders.length - MAX_NAMED_HOLDERS} more` : '';
  return holders.slice(0, MAX_NAMED_HOLDERS).join(', ') + more;
}
