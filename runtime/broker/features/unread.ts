import type { BrokerReport } from '../../control/report.ts';
import type { BrokerSettings, Shard } from '../../control/settings.ts';
import { TRACE_TOPIC } from '../model/names.ts';
import { countUnconsumed } from '../model/progress.ts';
import type { Subscription, ShardState, Topic } from '../model/shard-state.ts';
import { Keepers, listHolders } from './keepers.ts';

export function drainingOf({ shards }: BrokerSettings, shardName: string): Shard['draining'] {
  return shards.find(({ name }) => name === shardName)?.draining;
}

/** The messages that are kept, and that this reading has yet to consume. */
export function countPast(
  topic: Topic | undefined,
  { offsets = {}, popped, redriven }: Partial<Subscription> = {},
): number {
  return (topic?.queues ?? []).reduce(
    (sum, queue) => sum + countUnconsumed({ offsets, popped, redriven }, queue, queue.length),
    0,
  );
}

export function listReaders({ groups }: ShardState): BrokerReport['readers'] {
  return [...groups.values()].flatMap(({ name: group, subscriptions }) =>
    [...subscriptions].map(([topic, { mode }]) => ({
      group,
      topic,
      isDropped: mode === 'Dropped',
    })),
  );
}

/** Says what removing the shard would lose. */
export function findUnread(state: ShardState): { unread: number; holders: string | undefined } {
  const keepers = new Keepers(state);
  const topics = [...state.topics.values()].filter(({ name }) => name !== TRACE_TOPIC);
  return {
    unread: topics.reduce((sum, topic) => sum + keepers.countUnread(topic), 0),
    holders: listHolders(topics.flatMap((topic) => keepers.explain(topic))),
  };
}
