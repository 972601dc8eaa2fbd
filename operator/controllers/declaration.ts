import type { BrokerReport, Declared } from '../../runtime/control/report.ts';
import {
  type ConsumerGroup,
  type Declaration,
  declaredGroup,
  declaredName,
  type Topic,
} from '../api/declarations.ts';
import { type DeclarationStatus, findCondition } from '../api/status.ts';
import type { LiveCluster } from '../control/live-cluster.ts';
import { keyOf } from '../platform/identity.ts';
import type { Platform } from '../platform/platform.ts';
import { CONFLICT_REASON, describeConflicts, gatherConflicts } from './conflicts.ts';
import type { Context, Outcome } from './context.ts';
import { findSendFault, hasServingMaster } from './shard-writes.ts';
import { ready, reconciling, stalled, type Verdict } from './verdict.ts';

/**
 * Counts are updated at most this often, because they change with every message and each update is a write to the API
 * server.
 */
export const COUNT_INTERVAL_MS = 10_000;

type Counts = Pick<
  DeclarationStatus,
  'messages' | 'bytes' | 'expiredUnread' | 'lag' | 'consumers' | 'deadLetters'
>;

/**
 * Only reports the status of a Topic or ConsumerGroup. The BrokerCluster's controller sends the declaration to the
 * members.
 */
export function reconcileDeclaration(context: Context, declaration: Declaration): Outcome<DeclarationStatus> {
  const admitted = context.dependents.admit(declaration);
  // A refused resource shows no counts, since they may be another's.
  if ('verdict' in admitted) return { ...admitted, details: {} };
  const { cluster } = admitted;
  if (cluster.spec.hibernated) {
    const verdict = ready('Hibernated', `${cluster.metadata.name} is hibernated`);
    return { verdict, details: { name: declaredName(declaration) } };
  }
  return judgeOwner(context.platform, declaration, context.findLive(keyOf(cluster)));
}

function judgeOwner(
  platform: Platform,
  declaration: Declaration,
  live: LiveCluster | undefined,
): Outcome<DeclarationStatus> {
  const masters = [...(live?.masters().values() ?? [])];
  const shards = masters.length > 0 ? masters.map((master) => master?.report?.broker?.declared) : [undefined];
  const { verdict: listed, counts } = judge(declaration, shards);
  const verdict = (live && listed.phase === 'Ready' && judgeShards(declaration, live)) || listed;
  const previous = platform.resource(keyOf(declaration))?.status as DeclarationStatus | undefined;
  const details = { name: declaredName(declaration), ...throttleCounts(counts, previous ?? {}, new Date()) };
  const reports = masters.map((master) => master?.report?.broker);
  return { verdict: judgeMembers(platform, declaration, reports, previous) ?? verdict, details };
}

/**
 * A Topic whose shards take no writes is not Stalled, because its cluster is and one alert is enough. One that has
 * reached its own `maxSize` is. A full log affects neither a group nor a topic that holds little of it.
 */
function judgeShards(declaration: Declaration, live: LiveCluster): Verdict | undefined {
  const cluster = declaration.spec.clusterRef.name;
  const members = declaration.kind === 'Topic' ? live.members() : [];
  const shards = [...live.masters()].map(([name, master]) => {
    const topics = declaration.kind === 'Topic' ? master?.report?.broker?.declared?.topics : [];
    return { name, room: topics?.find((it) => it.name === declaredName(declaration))?.room };
  });
  const full = shards.find(({ room }) => room?.limit === 'MaxSize');
  if (full) return stalled('TopicFull', `${full.name} refuses its sends: ${full.room!.cause}`);
  const failing = shards.flatMap(({ name, room }) => {
    const fault = findSendFault(live.shard(name), members);
    const isSpared = !fault || (fault.reason === 'StorageFull' && room?.limit === 'None');
    return isSpared && hasServingMaster(live.shard(name)) ? [] : name;
  });
  if (failing.length === 0) return undefined;
  return reconciling(
    'ShardNotWritable',
    `${cluster} has ${declaredName(declaration)}, but writes fail on ${failing.join(', ')}; the BrokerCluster's status says why`,
  );
}

/** A conflict is not Stalled, since a deploy that changes a filter passes through one and must not be failed for it. */
function judgeMembers(
  platform: Platform,
  declaration: Declaration,
  reports: readonly (BrokerReport | undefined)[],
  previous: DeclarationStatus | undefined,
): Verdict | undefined {
  const conflict = gatherConflicts(reports).find(({ group }) => group === declaredName(declaration));
  if (!conflict || declaration.kind !== 'ConsumerGroup') return undefined;
  const message = describeConflicts([conflict]);
  if (findCondition(previous, 'Ready')?.reason !== CONFLICT_REASON)
    platform.recordEvent(declaration, { type: 'Warning', reason: CONFLICT_REASON, message });
  return reconciling(CONFLICT_REASON, message);
}

function throttleCounts(
  fresh: Counts | undefined,
  previous: Partial<DeclarationStatus>,
  now: Date,
): Counts & { countedAt?: string } {
  const { messages, bytes, expiredUnread, lag, consumers, deadLetters, countedAt } = previous;
  const kept = { messages, bytes, expiredUnread, lag, consumers, deadLetters, countedAt };
  const isRecent = Math.abs(now.getTime() - Date.parse(countedAt ?? '')) < COUNT_INTERVAL_MS;
  const isSame = Object.entries(fresh ?? {}).every(([field, count]) => kept[field as keyof Counts] === count);
  return isRecent || isSame ? kept : { ...fresh, countedAt: now.toISOString() };
}

function judge(
  declaration: Declaration,
  shards: readonly (Declared | undefined)[],
): { verdict: Verdict; counts?: Counts } {
  const [cluster, name] = [declaration.spec.clusterRef.name, declaredName(declaration)];
  const refusal = shards
    .flatMap((shard) => shard?.refused ?? [])
    .find((it) => it.kind === declaration.kind && it.name === name);
  if (refusal) return { verdict: stalled('RefusedByBroker', refusal.cause) };
  const counts =
    declaration.kind === 'Topic' ? countTopic(declaration, shards) : countGroup(declaration, shards);
  if (!counts)
    return {
      verdict: reconciling('WaitingForMaster', `waiting for the masters of ${cluster} to list ${name}`),
    };
  const what =
    declaration.kind === 'Topic' ? `the topic, with ${declaration.spec.queues} queues` : 'the group';
  return { verdict: ready('Created', `${cluster} has ${what}`), counts };
}

function countTopic(topic: Topic, shards: readonly (Declared | undefined)[]): Counts | undefined {
  const name = declaredName(topic);
  const found = shards.flatMap(
    (shard) => shard?.topics.find((it) => it.name === name && it.queues === topic.spec.queues) ?? [],
  );
  if (found.length < shards.length) return undefined;
  return {
    messages: sum(found, 'messages'),
    bytes: sum(found, 'bytes'),
    expiredUnread: sum(found, 'expiredUnread'),
  };
}

function countGroup(group: ConsumerGroup, shards: readonly (Declared | undefined)[]): Counts | undefined {
  const { name, maxRetries, isOrdered } = declaredGroup(group);
  const found = shards.flatMap(
    (shard) =>
      shard?.groups.find(
        (it) => it.name === name && it.maxRetries === maxRetries && it.isOrdered === isOrdered,
      ) ?? [],
  );
  if (found.length < shards.length) return undefined;
  const consumers = Math.max(...found.map((it) => it.consumers));
  return { lag: sum(found, 'lag'), consumers, deadLetters: sum(found, 'deadLetters') };
}

function sum<Field extends string>(rows: readonly Partial<Record<Field, number>>[], field: Field): number {
  return rows.reduce((total, row) => total + (row[field] ?? 0), 0);
}
