import type { MemberView } from '../control/live-cluster.ts';
import type { ShardState } from '../failover/driver.ts';
import { type GroupView, isServing, outdatedMembers } from './health.ts';
import { findRefused } from './mixed-releases.ts';

/**
 * Chooses the member of a shard to replace now, if any. Members go one at a time while all are in sync, and the master
 * goes last.
 */
export function chooseReplacement(group: GroupView, shard: ShardState): MemberView | undefined {
  const { record, writable } = shard;
  const { replicas, state, members } = group;
  const isMaster = ({ name }: MemberView): boolean => name === record?.master?.name;
  const outdated = outdatedMembers(group).toSorted((a, b) => Number(isMaster(a)) - Number(isMaster(b)));
  // A member that cannot run is replaced at once, because that is how a corrected spec repairs the shard.
  const refused = findRefused(members, shard);
  const broken = outdated.find((member) => cannotRun(member) || refused.includes(member));
  if (broken) return broken;

  const inSync = members.filter(({ name }) => record?.inSync.some((disk) => disk.name === name));
  const isWhole = writable && state.available >= replicas && inSync.filter(isServing).length >= replicas;
  return isWhole ? outdated[0] : undefined;
}

function cannotRun({ problem, ready, report, isUntrusted = false }: MemberView): boolean {
  return (
    isUntrusted || (!ready && (problem !== undefined || report?.problem?.reason === 'StorageUnreadable'))
  );
}
