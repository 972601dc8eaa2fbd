// Any member can follow a master of release 0.1, but a member of that release cannot follow a later one.
import type { ReplicaStatus } from '../../runtime/control/shard.ts';
import type { ShardPolicy } from './decision.ts';

export function isOldRelease({ acceptsQuorum }: ReplicaStatus): boolean {
  return acceptsQuorum === undefined;
}

export function canFollow(replica: ReplicaStatus, master: ReplicaStatus): boolean {
  return isOldRelease(master) || !isOldRelease(replica);
}

/** Tells whether this master would have too few members to take writes, only because it refuses some. */
export function refusesNeeded(
  master: ReplicaStatus,
  replicas: readonly ReplicaStatus[],
  { minInSync }: ShardPolicy,
): boolean {
  const staying = replicas.filter(({ leaving }) => !leaving);
  const followers = staying.filter((replica) => canFollow(replica, master));
  return followers.length < minInSync && staying.length >= minInSync;
}
