import type { BrokerSettings, Rejoin } from '../../runtime/control/settings.ts';
import type { RemovedShard } from '../api/status.ts';
import type { Reports } from './shard-layout.ts';
import { reconciling, type Verdict } from './verdict.ts';

/** By shard, for those that were removed and are wanted again. */
export type RejoinPlans = ReadonlyMap<string, Rejoin | 'Waiting' | 'Done'>;

/** Notes how far every log has come. A member of 0.1.0 does not say, and then nothing is dropped later. */
export function noteRemoval(name: string, reports: Reports): RemovedShard | undefined {
  const offsets = [...reports].map(([shard, report]) => [shard, report?.logOffset] as const);
  const logOffsets = Object.fromEntries(
    offsets.flatMap(([shard, offset]) => (offset === undefined ? [] : [[shard, offset]])),
  );
  return Object.keys(logOffsets).length === reports.size ? { name, logOffsets } : undefined;
}

/**
 * What a removed shard keeps when it comes back: whatever another shard has had ever since.
 * A name that was deleted and made again was made after the removal, so it does not count.
 */
function planRejoin(
  { name, logOffsets }: RemovedShard,
  removed: readonly RemovedShard[],
  reports: Reports,
): Rejoin | 'Waiting' | 'Done' {
  const masters = [...reports.values()].filter((report) => report?.declared);
  if (reports.get(name)?.hasRejoined || masters.some((report) => report!.logOffset === undefined))
    return 'Done';
  const witnesses = [...reports].filter(([shard]) => !removed.some((it) => it.name === shard));
  if (witnesses.length === 0 || witnesses.some(([, report]) => !report?.contents)) return 'Waiting';
  const lasting = (kind: 'topics' | 'groups'): string[] | undefined => {
    if (witnesses.some(([, report]) => !report!.contents![kind])) return undefined;
    const names = witnesses.flatMap(([shard, report]) =>
      report!
        .contents![kind]!.filter(({ createdAt }) => createdAt <= (logOffsets[shard] ?? -1))
        .map((it) => it.name),
    );
    return [...new Set(names)].sort();
  };
  return { removedAt: logOffsets[name] ?? 0, topics: lasting('topics'), groups: lasting('groups') };
}

export function planRejoins(
  wanted: readonly string[],
  removed: readonly RemovedShard[],
  reports: Reports,
): RejoinPlans {
  return new Map(
    removed
      .filter(({ name }) => wanted.includes(name))
      .map((it) => [it.name, planRejoin(it, removed, reports)]),
  );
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
