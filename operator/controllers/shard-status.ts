import { disksToFence } from '../../runtime/control/shard.ts';
import type { BrokerClusterStatus, ShardStatus } from '../api/status.ts';
import type { LiveCluster } from '../control/live-cluster.ts';
import { describeMembers } from './cluster-steps.ts';
import { takesSends } from './shard-writes.ts';

export function describeBrokers(
  live: LiveCluster,
  shards: ShardStatus[],
): Pick<BrokerClusterStatus, 'readyMembers' | 'members' | 'tuning' | 'shards'> {
  const wanted = shards.reduce((sum, { replicas }) => sum + replicas, 0);
  const isMaster = (member: string): boolean => shards.some(({ master }) => master === member);
  return { ...describeMembers(live, wanted, ({ name }) => (isMaster(name) ? 'master' : 'replica')), shards };
}

/** Returns the part of a shard's status that changes with a failover. */
export function describeRecord(
  live: LiveCluster,
  name: string,
): Pick<ShardStatus, 'epoch' | 'master' | 'inSync' | 'writable' | 'forcedPromotion' | 'storageHeldBy'> {
  const shard = live.shard(name);
  const { record } = shard;
  return {
    epoch: record?.epoch ?? 0,
    master: record?.master?.name,
    inSync: record?.inSync.map((disk) => disk.name) ?? [],
    writable: takesSends(shard, live.members()),
    forcedPromotion: record?.forcedPromotion,
    storageHeldBy: live.masters().get(name)?.report?.broker?.holder,
  };
}

/** Updates the shards and members in a BrokerCluster's status when no full reconcile could be made. */
export function refreshShards(live: LiveCluster, previous: BrokerClusterStatus): BrokerClusterStatus {
  const shards = (previous.shards ?? []).map((shard) => ({ ...shard, ...describeRecord(live, shard.name) }));
  return { ...previous, ...describeBrokers(live, shards) };
}

/**
 * Counts the ready members that evictions must leave. A ready member that is out of sync is not a copy, so it is added
 * on top.
 */
export function countProtected(
  live: LiveCluster,
  { name, replicas }: { name: string; replicas: number },
  minInSync: number,
): number {
  const { inSync } = describeRecord(live, name);
  const behind = live
    .members()
    .filter((it) => it.group === name && it.ready && !it.terminating && !inSync.includes(it.name));
  const { record } = live.shard(name);
  const needed = Math.max(minInSync, record ? disksToFence(record) : 0);
  return Math.max(0, Math.min(needed, replicas - 1)) + behind.length;
}
