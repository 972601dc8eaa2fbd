import { type BrokerReport, MAX_LISTED } from '../../control/report.ts';
import type { Deletion, Rejoin } from '../../control/settings.ts';
import type { ShardState } from '../model/shard-state.ts';
import { Keepers } from './keepers.ts';

interface Named {
  readonly name: string;
  readonly createdAt?: number;
}

export function listContents({ topics, groups, tombstones = [] }: ShardState): BrokerReport['contents'] {
  const list = (all: ReadonlyMap<string, Named>): Required<Named>[] | undefined =>
    all.size > MAX_LISTED
      ? undefined
      : [...all.values()].map(({ name, createdAt = 0 }) => ({ name, createdAt }));
  return { topics: list(topics), groups: list(groups), tombstones: [...tombstones] };
}

/**
 * Picks, from what the cluster has deleted, the topics and groups that this shard had when it was removed. It was
 * drained then, so a topic with unread messages has been used since, and stays.
 */
export function findDeleted(state: ShardState, { removedAt, deleted }: Rejoin): Deletion[] {
  const keepers = new Keepers(state);
  const isOld = (it: Named | undefined): boolean => it !== undefined && (it.createdAt ?? 0) <= removedAt;
  return deleted.filter(({ kind, name }) => {
    if (kind === 'ConsumerGroup') return isOld(state.groups.get(name));
    const topic = state.topics.get(name);
    return isOld(topic) && keepers.countUnread(topic!) === 0;
  });
}
