import type { BrokerReport } from '../../runtime/control/report.ts';
import type { Reader, Shard } from '../../runtime/control/settings.ts';
import { type ShardRecord, disksToFence } from '../../runtime/control/shard.ts';
import { type BrokerCluster, minInSyncOf } from '../api/broker-cluster.ts';
import type { BrokerClusterStatus, ShardStatus } from '../api/status.ts';
import { memberNames, ordinalOf } from '../platform/identity.ts';
import { baseName } from './context.ts';
import { reconciling, type Verdict } from './verdict.ts';

/**
 * A draining shard takes sends for this long, because clients fetch routes every 30 s and their asynchronous and
 * ordered sends do not try another shard.
 */
const ROUTE_GRACE_MS = 35_000;

/** A layout says that a cluster has this shard, and how many members the shard has. */
export interface ShardLayout {
  readonly name: string;
  readonly replicas: number;
  readonly draining?: Shard['draining'];
  readonly drainingSince?: string;
}

export interface KnownShard {
  readonly name: string;
  readonly replicas: number;
  readonly record: ShardRecord | undefined;
  readonly drainingSince: string | undefined;
}

function wantedShards(cluster: BrokerCluster): string[] {
  return memberNames(baseName(cluster), cluster.spec.shards);
}

export function layOutShards(cluster: BrokerCluster, known: readonly KnownShard[], now: Date): ShardLayout[] {
  const wanted = wantedShards(cluster);
  const names = [...new Set([...wanted, ...known.map(({ name }) => name)])];
  return names
    .toSorted((a, b) => ordinalOf(a) - ordinalOf(b))
    .map((name) => {
      const shard = known.find((it) => it.name === name);
      const replicas = countMembers(cluster, shard);
      if (wanted.includes(name)) return { name, replicas };
      const drainingSince = shard?.drainingSince ?? now.toISOString();
      const draining = now.getTime() - Date.parse(drainingSince) < ROUTE_GRACE_MS ? 'Closing' : 'Closed';
      return { name, replicas, draining, drainingSince };
    });
}

/** Members past the wanted count stay, or come back, while the rest are too few to take writes or to elect a master. */
function countMembers(cluster: BrokerCluster, shard: KnownShard | undefined): number {
  const wanted = cluster.spec.replicasPerShard;
  const inSync = shard?.record?.inSync.map(({ name }) => ordinalOf(name)) ?? [];
  if (inSync.length === 0) return Math.max(wanted, shard?.replicas ?? 0);
  const staying = inSync.filter((ordinal) => ordinal < wanted).length;
  if (staying < minInSyncOf(cluster)) return Math.max(wanted, ...inSync.map((ordinal) => ordinal + 1));
  // The set shrinks as the others go, and an election then needs fewer.
  const lastNeeded = inSync.toSorted((a, b) => a - b)[disksToFence(shard!.record!) - 1]!;
  return Math.max(wanted, lastNeeded + 1);
}

/**
 * Returns the `minInSync` to use now. A higher value waits until every shard has that many members in sync, or sends
 * would fail while new members copy the log.
 */
export function minInSyncInForce(cluster: BrokerCluster, previous: BrokerClusterStatus | undefined): number {
  const wanted = minInSyncOf(cluster);
  const isMet = previous?.shards?.every(({ inSync }) => inSync.length >= wanted);
  return isMet ? wanted : Math.min(wanted, previous?.minInSync ?? wanted);
}

/** These are the reports of the masters, keyed by shard. */
export type Reports = ReadonlyMap<string, BrokerReport | undefined>;

/**
 * Returns the groups that read topics on other shards. They must read this shard too, even if they have never connected
 * to it.
 */
export function readersElsewhere(shard: string, reports: Reports): Reader[] {
  const readers = [...reports].flatMap(([name, report]) => (name === shard ? [] : (report?.readers ?? [])));
  return [
    ...new Map(
      readers
        .filter(({ isDropped }) => !isDropped)
        .map(({ group, topic }) => [`${group} ${topic}`, { group, topic }]),
    ).values(),
  ];
}

export function isDrained({ name, draining }: ShardLayout, reports: Reports): boolean {
  const report = reports.get(name);
  if (draining !== 'Closed' || !report?.left?.isClosed || reports.values().some((it) => !it?.readers))
    return false;
  const counted = new Set(report.readers?.map(({ group, topic }) => `${group} ${topic}`));
  if (readersElsewhere(name, reports).some(({ group, topic }) => !counted.has(`${group} ${topic}`)))
    return false;
  return report.left.unread + report.pendingTimers + report.openTransactions === 0;
}

export function describeDraining(
  { drainingSince: since }: ShardLayout,
  report: BrokerReport | undefined,
): ShardStatus['draining'] {
  if (!since || !report?.left) return since === undefined ? undefined : { since };
  const { left, pendingTimers, openTransactions } = report;
  return { since, unreadMessages: left.unread, pendingTimers, openTransactions };
}

export function judgeDraining({ name, draining }: ShardLayout, report: BrokerReport | undefined): Verdict {
  if (draining === 'Closing' || !report?.left)
    return reconciling(
      'Draining',
      `${name} is being removed; waiting for producers to fetch routes without it`,
    );
  const { left, pendingTimers, openTransactions } = report;
  const counts = `${left.unread} unread messages, ${pendingTimers} timers and ${openTransactions} open transactions`;
  return reconciling(
    'Draining',
    `${name} goes once it is drained; it has ${counts}${left.holders ? `: ${left.holders}` : ''}`,
  );
}
