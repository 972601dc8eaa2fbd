// A member of release 0.1 cannot follow a later master, nor open a volume that has followed one.
import type { MemberView } from '../control/live-cluster.ts';
import type { ShardState } from '../failover/driver.ts';
import { stalled, type Verdict } from './verdict.ts';

const REMEDY = 'set spec.image to the later release, or remove it';

/** Returns the members of release 0.1 that the shard's master refuses. They take no part until they are replaced. */
export function findRefused(members: readonly MemberView[], { record }: ShardState): MemberView[] {
  const master = members.find(({ name }) => name === record?.master?.name);
  if (!master?.report || master.report.isOldRelease) return [];
  return members.filter(({ report, terminating }) => report?.isOldRelease && !terminating);
}

/** Tells a person what to do if the spec itself asks for release 0.1, and the shard is past going back to that. */
export function judgeRollback(
  members: readonly MemberView[],
  revision: string | undefined,
  shard: ShardState,
): Verdict | undefined {
  const pinned = members.filter(
    (it) => it.report?.isOldRelease && it.revision === revision && !it.terminating,
  );
  const refused = findRefused(members, shard).filter((member) => pinned.includes(member));
  if (refused.length > 0)
    return stalled(
      'CannotRollBack',
      `release 0.1 runs on ${refused.map(({ name }) => name).join(', ')}, and cannot read the log of the master ${shard.record?.master?.name}: ${REMEDY}`,
    );
  // With no later master to tell by, a volume of format 2 looks to the operator like a damaged one.
  const unreadable = pinned.find(({ report }) => report?.problem?.reason === 'StorageUnreadable');
  return (
    unreadable &&
    stalled(
      'StorageUnreadable',
      `${unreadable.name}: ${unreadable.report?.problem?.message}; if a later release has run on this volume, ${REMEDY}`,
    )
  );
}
