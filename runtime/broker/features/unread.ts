import type { BrokerReport } from '../../control/report.ts';
import type { BrokerSettings, Shard } from '../../control/settings.ts';
import { TRACE_TOPIC } from '../model/names.ts';
import { countUnconsumed } from '../model/progress.ts';
import type { Subscription, ShardState, Topic } from '../model/shard-state.ts';
import { findHolders, readersByTopic } from './holders.ts';

export function drainingOf({ shards }: BrokerSettings, shardName: string): Shard['draining'] {
  return shards.find(({ name }) => name === shardName)?.draining;
}

/** The messages that are kept, and that this reading has yet to consume. */
export function countPast(
  topic: Topic | undefined,
  { offsets = {}, popped = {} }: Partial<Subscription> = {},
): number {
  return (topic?.queues ?? []).reduce(
    (sum, queue) => sum + countUnconsumed({ offsets, popped }, queue, queue.length),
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

/** As for retention, a topic with no group or a broadcast one is unread. */
export function countUnread(topic: Topic, subscriptions: readonly Partial<Subscription>[] = [{}]): number {
  return Math.max(...subscriptions.map((it) => countPast(topic, it.mode === 'Broadcast' ? {} : it)));
}

/** What removing the shard would lose. */
export function findUnread(state: ShardState): { unread: number; holders: string | undefined } {
  const byTopic = readersByTopic(state);
  const topics = [...state.topics.values()].filter(({ name }) => name !== TRACE_TOPIC);
  const unread = topics.reduce((sum, topic) => sum + countUnread(topic, byTopic.get(topic.name)), 0);
  return { unread, holders: findHolders(state, topics) };
}
