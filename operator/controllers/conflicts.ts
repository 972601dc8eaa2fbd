import type { BrokerReport, Conflict } from '../../runtime/control/report.ts';

export const CONFLICT_REASON = 'SubscriptionConflict';

/** Returns one conflict for each group whose members subscribe differently, though every shard may report it. */
export function gatherConflicts(reports: Iterable<BrokerReport | undefined>): Conflict[] {
  const all = [...reports].flatMap((report) => report?.conflicts ?? []);
  const byGroup = new Map(all.map((conflict) => [conflict.group, conflict]));
  return [...byGroup.values()].toSorted((a, b) => a.group.localeCompare(b.group));
}

export function describeConflicts(conflicts: readonly Conflict[]): string {
  const causes = conflicts.map(({ group, message }) => `in the group ${group}, ${message}`);
  return `${causes.join('; ')}. Messages are held for the member that wants them, which can stop a queue. Give the members the same subscriptions, or groups of their own`;
}
