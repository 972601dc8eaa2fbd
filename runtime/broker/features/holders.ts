import { REDRIVE_GROUP, isInternalGroup } from '../model/names.ts';
import type { Subscription, ShardState, Topic } from '../model/shard-state.ts';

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

/** Says who has yet to consume some of the topics' messages. */
export function findHolders(state: ShardState, topics: readonly Topic[]): string | undefined {
  const byTopic = readersByTopic(state);
  const holders = topics.flatMap((topic) => {
    const kept = topic.queues.filter(({ first, length }) => first < length);
    if (kept.length === 0) return [];
    const readers = byTopic.get(topic.name);
    if (!readers) return [`topic ${topic.name} has no consumer group`];
    return readers.flatMap(({ group, mode, offsets }) => {
      if (mode === 'Broadcast') return [`group ${group} broadcasts topic ${topic.name}`];
      const isBehind = kept.some(({ queueId, length }) => (offsets[queueId] ?? 0) < length);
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
