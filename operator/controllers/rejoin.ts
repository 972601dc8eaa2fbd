import type { BrokerReport } from '../../runtime/control/report.ts';
import type { BrokerSettings, Deletion, Rejoin } from '../../runtime/control/settings.ts';
import type { Removal } from '../../runtime/control/shard.ts';
import { subjectText } from './declaration-owners.ts';
import type { Reports } from './shard-layout.ts';
import { reconciling, type Verdict } from './verdict.ts';

/** This has a plan for each shard that was removed and is wanted again. */
export type RejoinPlans = ReadonlyMap<string, Rejoin | 'Waiting' | 'Done'>;

/**
 * Notes the end offset of every shard's log. A member of 0.1.0 does not report one, and then nothing is dropped when
 * the shard rejoins.
 */
export function noteRemoval(reports: Reports): Removal | undefined {
  const offsets = [...reports].map(([shard, report]) => [shard, report?.logOffset] as const);
  const logOffsets = Object.fromEntries(
    offsets.flatMap(([shard, offset]) => (offset === undefined ? [] : [[shard, offset]])),
  );
  return Object.keys(logOffsets).length === reports.size ? { logOffsets } : undefined;
}

/**
 * A witness is a shard that stayed. `removedAt` is the offset at which its log ended when the other shard was removed.
 */
type Witness = NonNullable<BrokerReport['contents']> & { readonly removedAt: number };

/**
 * Only a deletion that some shard has recorded counts, since a name may also be missing because the removed shard
 * alone had it. A name that another shard has had all along was deleted on one shard only, and stays.
 */
function findDeletedSince(witnesses: readonly Witness[]): Deletion[] {
  const deleted = new Map<string, Deletion>();
  for (const { tombstones, removedAt } of witnesses)
    for (const { deletedAt, ...deletion } of tombstones)
      if (deletedAt > removedAt) deleted.set(subjectText(deletion), deletion);
  for (const { topics = [], groups = [], removedAt } of witnesses)
    for (const [kind, all] of [
      ['Topic', topics],
      ['ConsumerGroup', groups],
    ] as const)
      for (const { name, createdAt } of all)
        if (createdAt <= removedAt) deleted.delete(subjectText({ kind, name }));
  return [...deleted.values()];
}

/** `removals` has the shards that are coming back. They cannot be witnesses for each other. */
export function planRejoins(removals: ReadonlyMap<string, Removal>, reports: Reports): RejoinPlans {
  const hasOldMaster = reports.values().some((report) => report?.declared && report.logOffset === undefined);
  const stayed = [...reports].filter(([shard]) => !removals.has(shard));
  const plan = (name: string, { logOffsets }: Removal): Rejoin | 'Waiting' | 'Done' => {
    if (reports.get(name)?.hasRejoined || hasOldMaster) return 'Done';
    const witnesses = stayed.flatMap(([shard, report]) =>
      report?.contents ? [{ ...report.contents, removedAt: logOffsets[shard] ?? -1 }] : [],
    );
    if (stayed.length === 0 || witnesses.length < stayed.length) return 'Waiting';
    return { removedAt: logOffsets[name] ?? 0, deleted: findDeletedSince(witnesses) };
  };
  return new Map([...removals].map(([name, removal]) => [name, plan(name, removal)]));
}

export function rejoinSettings(
  shard: string,
  plans: RejoinPlans,
): Pick<BrokerSettings, 'rejoin' | 'listsContents'> {
  const plan = plans.get(shard);
  return {
    rejoin: typeof plan === 'object' ? plan : undefined,
    listsContents: plans.size > 0 && !plan ? true : undefined,
  };
}

export function judgeRejoins(plans: RejoinPlans): Verdict[] {
  return [...plans].flatMap(([name, plan]) => {
    const step = plan === 'Waiting' ? 'waits for the other masters to say' : 'is dropping';
    return plan === 'Done'
      ? []
      : [reconciling('Rejoining', `${name} was removed earlier, and ${step} what was deleted since`)];
  });
}
