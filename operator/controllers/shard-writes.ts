import type { Problem } from '../../runtime/control/report.ts';
import type { MemberView } from '../control/live-cluster.ts';
import type { ShardState } from '../failover/driver.ts';

/** A master with one of these problems refuses sends or lets them time out, however many replicas it has. */
const STOPS_SENDS = new Set(['StorageFull', 'StorageStuck']);

/** Tells whether the shard's address leads to a master that has enough replicas. */
export function hasServingMaster({ record, writable, routedTo }: ShardState): boolean {
  return writable && routedTo === record?.master?.name;
}

/** Returns the master's own problem, if that problem stops sends. */
export function findSendFault({ record }: ShardState, members: readonly MemberView[]): Problem | undefined {
  const master = members.find(({ name }) => name === record?.master?.name);
  const problem = master?.report?.problem;
  return problem && STOPS_SENDS.has(problem.reason)
    ? { ...problem, message: `${master.name}: ${problem.message}` }
    : undefined;
}

/**
 * Tells whether a shard takes sends. Conditions, `status.shards[].writable` and its metric all use this, so that they
 * agree.
 */
export function takesSends(shard: ShardState, members: readonly MemberView[]): boolean {
  return hasServingMaster(shard) && !findSendFault(shard, members);
}
