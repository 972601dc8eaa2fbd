import type { BrokerReport } from '../../control/report.ts';
import type { BrokerSettings, Shard } from '../../control/settings.ts';
import { TRACE_TOPIC } from '../calls/names.ts';
import type { ByQueue, ShardState, Topic } from '../state/shard-state.ts';
import { findHolders, readersByTopic } from './retention-policy.ts';

export function drainingOf({ shards }: BrokerSettings, shardName: string): Shard['draining'] {
  return shards.find(({ name }) => name === shardName)?.draining;
}

/** The messages that are kept past these offsets. */
export function countPast(topic: Topic | undefined, offsets: ByQueue<number> = {}): number {
  return (topic?.queues ?? []).reduce(
    (sum, { queueId, first, length }) => sum + Math.max(0, length - Math.max(first, offsets[queueId] ?? 0)),
    0,
  );
}

export function listReaders({ groups }: ShardState): BrokerReport['readers'] {
  return [...groups.values()].flatMap(({ name: group, readings }) =>
    [...readings].map(([topic, { subscription }]) => ({
      group,
      topic,
      isDropped: subscription === 'Dropped',
    })),
  );
}

/** What removing the shard would lose. As for retention, a topic with no group or a broadcast one is unread. */
export function findUnread(state: ShardState): { unread: number; holders: string | undefined } {
  const byTopic = readersByTopic(state);
  const topics = [...state.topics.values()].filter(({ name }) => name !== TRACE_TOPIC);
  const unread = topics.reduce((sum, topic) => {
    const counts = byTopic
      .get(topic.name)
      ?.map(({ subscription, offsets }) => countPast(topic, subscription === 'Broadcast' ? {} : offsets));
    return sum + (counts ? Math.max(...counts) : countPast(topic));
  }, 0);
  return {
    unread,
    holders: findHolders(
      state,
      topics.map(({ id, queues }) => [id, ...queues.map(({ length }) => length)]),
    ),
  };
}
