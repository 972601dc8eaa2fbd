import type { Conflict } from '../../runtime/control/report.ts';
import type { BrokerSettings, Shard } from '../../runtime/control/settings.ts';
import type { Removal, ShardRecord } from '../../runtime/control/shard.ts';
import type { BrokerCluster } from '../api/broker-cluster.ts';
import type { BrokerClusterStatus, ShardStatus } from '../api/status.ts';
import { findDoubleClaims } from '../api/tenants.ts';
import { parseBytes } from '../api/units.ts';
import type { LiveCluster, LiveGroup } from '../control/live-cluster.ts';
import { hostAndPort, keyOf, memberNames } from '../platform/identity.ts';
import type { GroupPlan, GroupState, Platform } from '../platform/platform.ts';
import { keysSecretNameOf, readUsers } from './broker-users.ts';
import { pendingDeletions } from './declaration-owners.ts';
import { ensureCertificates } from './cluster-steps.ts';
import { CONFLICT_REASON, describeConflicts, gatherConflicts } from './conflicts.ts';
import { baseName, type Context, type Outcome } from './context.ts';
import { type GroupView, judgeHibernation, judgeShard, worstOf } from './health.ts';
import { noticeColocation, noticeConflicts, noticeExposure, noticeIsolation } from './notices.ts';
import { judgeRejoins, noteRemoval, planRejoins, type RejoinPlans, rejoinSettings } from './rejoin.ts';
import { chooseReplacement } from './rollout.ts';
import { checkSecrets, trustIn } from './secrets.ts';
import { brokerSettings } from './settings.ts';
import { exposeShard } from './shard-addresses.ts';
import {
  describeDraining,
  isDrained,
  judgeDraining,
  layOutShards,
  minInSyncInForce,
  readersElsewhere,
  type Reports,
  type ShardLayout,
} from './shard-layout.ts';
import { countProtected, describeBrokers, describeRecord } from './shard-status.ts';
import { hasServingMaster } from './shard-writes.ts';
import { reconciling, stalled, type Verdict } from './verdict.ts';

const MAX_UNSIGNED_CLIENTS = 32;
const MAX_CONFLICTS = 16;
const LISTENERS = [
  'nameService',
  'remoting',
  'messaging',
  'replication',
  'external',
  'probes',
  'control',
] as const;

type PlacedShard = ShardLayout & Shard;

interface ShardRun {
  readonly verdict: Verdict;
  readonly status: ShardStatus;
  readonly state: GroupState;
}

export async function reconcileBrokerCluster(
  context: Context,
  cluster: BrokerCluster,
): Promise<Outcome<BrokerClusterStatus>> {
  const { platform } = context;
  const previous = platform.resource(keyOf(cluster))?.status as BrokerClusterStatus | undefined;

  const { identity, tls } = await ensureCertificates(platform, cluster);
  const { shards, rejoins } = await placeShards(context, cluster, previous);
  const admission = context.dependents.admissionOf(cluster);
  const minInSync = minInSyncInForce(cluster, previous);
  const settings = brokerSettings(cluster, admission, shards, minInSync);
  const reports = reportsOf(context, cluster);
  const deleting = pendingDeletions(
    [...(previous?.deleting ?? []), ...context.askedDeletions(keyOf(cluster))],
    admission,
    new Map(shards.map(({ name }) => [name, reports.get(name)?.declared?.deleted])),
  );
  const applicants = [...admission.users.values()].map(({ resource }) => context.keys.applicantOf(resource));
  const reading = readUsers(platform, cluster, applicants);
  const auth = { ...settings.auth, keys: (await reading.catch(() => undefined))?.keys };
  const groups = planFailover(shards, minInSync, (shard) => ({
    ...settings,
    auth,
    deleting: deleting.filter(({ doneOn }) => !doneOn?.includes(shard.name)),
    ...rejoinSettings(shard.name, rejoins),
    readers: shard.draining && readersElsewhere(shard.name, reports),
  }));
  const live = context.goLive({ cluster, identity, groups });

  const policies = await platform.applyNetworkPolicy(cluster, baseName(cluster));
  await platform.retain(cluster);
  const users = await reading;
  const keysSecretName = keysSecretNameOf(cluster);
  await platform.writeSecret(cluster, keysSecretName, users.keys);
  const certificates = await checkSecrets(platform, cluster);
  const roster = {
    ...settings.auth,
    keys: users.keys,
    clashes: users.clashes,
    tls: certificates && trustIn(certificates),
  };
  context.keys.publish(keyOf(cluster), roster, live);
  const service = await platform.expose(cluster, {
    name: baseName(cluster),
    listeners: ['nameService', 'remoting', 'messaging'],
  });
  const plan = {
    listeners: LISTENERS,
    tls,
    workload: { kind: 'BrokerCluster', keysSecretName },
    settings,
  } as const;
  const runs: ShardRun[] = [];
  for (const shard of shards) runs.push(await runShard(platform, cluster, live, { ...plan, shard }));

  const conflicts = announceConflicts(platform, cluster, reports, previous);
  const statuses = runs.map(({ status }) => status);
  const outside = statuses.flatMap(({ externalAddress, draining }) => (!draining && externalAddress) || []);
  return {
    verdict: worstOf([
      ...runs.map(({ verdict }) => verdict),
      ...users.faults,
      ...findDoubleClaims(cluster.spec.tenants).map((fault) => stalled('ClaimConflict', fault)),
      ...(cluster.spec.hibernated ? [] : judgeRejoins(rejoins)),
    ]),
    details: {
      ...describeBrokers(live, statuses),
      endpoints: {
        nameServer: hostAndPort(service.host, service.ports.nameService),
        grpc: hostAndPort(service.host, service.ports.messaging),
        externalNameServer: outside.join(';') || undefined,
      },
      ...users.locations,
      unsignedClients: cluster.spec.auth.mode === 'Permissive' ? unsignedClients(live) : undefined,
      conflicts: conflicts.length > 0 ? conflicts : undefined,
      minInSync,
      volumeSize: runs
        .flatMap(({ state }) => state.volumeSize ?? [])
        .toSorted((a, b) => parseBytes(a) - parseBytes(b))
        .at(-1),
      boundVolumes: runs.at(-1)?.state.boundVolumes,
      deleting: deleting.length > 0 ? deleting : undefined,
    },
    notices: [
      noticeColocation(live.members()),
      noticeExposure(cluster),
      noticeIsolation(cluster, policies),
      noticeConflicts(conflicts),
    ],
    tookDeletions: true,
  };
}

export function planFailover<S extends { name: string; replicas: number }>(
  shards: readonly S[],
  minInSync: number,
  settingsOf?: (shard: S) => BrokerSettings,
): Map<string, LiveGroup> {
  return new Map(
    shards.map((shard) => [
      shard.name,
      {
        settings: settingsOf?.(shard),
        failover: { members: memberNames(shard.name, shard.replicas), minInSync },
      },
    ]),
  );
}

/** Records an event for each conflict that is new, and returns them all. */
function announceConflicts(
  platform: Platform,
  cluster: BrokerCluster,
  reports: Reports,
  previous: BrokerClusterStatus | undefined,
): Conflict[] {
  const conflicts = gatherConflicts(reports.values()).slice(0, MAX_CONFLICTS);
  for (const conflict of conflicts) {
    if (previous?.conflicts?.some(({ group }) => group === conflict.group)) continue;
    platform.recordEvent(cluster, {
      type: 'Warning',
      reason: CONFLICT_REASON,
      message: describeConflicts([conflict]),
    });
  }
  return conflicts;
}

function reportsOf(context: Context, cluster: BrokerCluster): Reports {
  const masters = context.findLive(keyOf(cluster))?.masters() ?? [];
  return new Map([...masters].map(([shard, master]) => [shard, master?.report?.broker]));
}

/** Removes the shards that are drained, and gives the rest their sizes and addresses. */
async function placeShards(
  context: Context,
  cluster: BrokerCluster,
  previous: BrokerClusterStatus | undefined,
): Promise<{ shards: PlacedShard[]; rejoins: RejoinPlans }> {
  const { platform } = context;
  const live = context.findLive(keyOf(cluster));
  const groups = platform.groups(cluster);
  const names = new Set([...groups, ...(previous?.shards ?? [])].map(({ name }) => name));
  // Failover reports a record that cannot be read. No member is removed until the record can be read again.
  const recordOf = async (name: string): Promise<ShardRecord | undefined> =>
    live?.shard(name).record ?? (await platform.readShard(cluster, name).catch(() => undefined))?.record;
  const known = await Promise.all(
    names.values().map(async (name) => ({
      name,
      replicas: groups.find((group) => group.name === name)?.replicas ?? 0,
      record: await recordOf(name),
      drainingSince: previous?.shards?.find((shard) => shard.name === name)?.draining?.since,
    })),
  );
  const placed: PlacedShard[] = [];
  const layouts = layOutShards(cluster, known, new Date());
  const removals = new Map<string, Removal>();
  for (const { name } of layouts) {
    const record = names.has(name) ? known.find((it) => it.name === name)!.record : await recordOf(name);
    if (record?.removal) removals.set(name, record.removal);
  }
  const rejoins = planRejoins(removals, reportsOf(context, cluster));
  for (const layout of layouts) {
    if (rejoins.get(layout.name) === 'Done') await saveRemoval(context, cluster, layout.name, undefined);
    // If the shard started now, it would serve topics and groups that were deleted while it was away.
    if (rejoins.get(layout.name) === 'Waiting' && !names.has(layout.name)) continue;
    const reports = reportsOf(context, cluster);
    if (isDrained(layout, reports)) {
      // A shard that leaves again before it has rejoined has still to drop what was deleted since it first left.
      if ((rejoins.get(layout.name) ?? 'Done') === 'Done')
        await saveRemoval(context, cluster, layout.name, noteRemoval(reports));
      await platform.remove(cluster, layout.name);
      const event = {
        type: 'Normal',
        reason: 'ShardRemoved',
        message: `${layout.name} was drained`,
      } as const;
      if (live) live.recordEvent(event);
      else platform.recordEvent(cluster, event);
    } else {
      placed.push({ ...layout, ...(await exposeShard(platform, cluster, layout, previous)) });
    }
  }
  return { shards: placed, rejoins };
}

/** Saves a shard's removal in its record, which lasts as long as the volumes do. A status would not. */
async function saveRemoval(
  context: Context,
  cluster: BrokerCluster,
  shard: string,
  removal: Removal | undefined,
): Promise<void> {
  const { platform } = context;
  const stored = await platform.readShard(cluster, shard);
  if (!stored || (!removal && !stored.record.removal)) return;
  const { revision } = await platform.writeShard(
    cluster,
    shard,
    { ...stored.record, removal },
    stored.revision,
  );
  context.findLive(keyOf(cluster))?.noticeShardRevision(shard, revision);
}

async function runShard(
  platform: Platform,
  cluster: BrokerCluster,
  live: LiveCluster,
  {
    shard,
    ...plan
  }: Pick<GroupPlan, 'listeners' | 'tls' | 'workload'> & { shard: PlacedShard; settings: BrokerSettings },
): Promise<ShardRun> {
  const { name, address, externalAddress } = shard;
  const replicas = cluster.spec.hibernated ? 0 : shard.replicas;
  const members = live.members().filter(({ group }) => group === name);
  const state = await platform.run(cluster, { ...plan, name, replicas, sizes: live.tuning.sizes });
  await platform.budget(
    cluster,
    name,
    countProtected(live, { name, replicas }, plan.settings.replication.minInSync),
  );
  const group = { name, replicas, state, members };
  const report = live.masters().get(name)?.report?.broker;
  const member = cluster.spec.hibernated ? undefined : chooseReplacement(group, live.shard(name));
  if (member) {
    await platform.replace(cluster, member);
    const message = `replacing ${member.name}, which runs an earlier pod spec`;
    live.recordEvent({ type: 'Normal', reason: 'MemberReplaced', message });
  }
  const status = {
    name,
    ...describeRecord(live, name),
    replicas,
    address: hostAndPort(address.host, address.port),
    externalAddress: externalAddress && hostAndPort(externalAddress.host, externalAddress.port),
    draining: describeDraining(shard, report),
  };
  return { verdict: judge(cluster, live, group, shard), status, state };
}

function judge({ spec }: BrokerCluster, live: LiveCluster, group: GroupView, shard: PlacedShard): Verdict {
  const { name, replicas, draining, externalAddress } = shard;
  if (spec.hibernated) return judgeHibernation(group);
  const verdict = judgeShard(group, live.shard(name));
  if (verdict.phase === 'Stalled' || !hasServingMaster(live.shard(name))) return verdict;
  if (draining) return judgeDraining(shard, live.masters().get(name)?.report?.broker);
  if (replicas > spec.replicasPerShard)
    return reconciling(
      'ScalingDown',
      `${name} keeps ${replicas} members until enough of those that stay are in sync`,
    );
  if (spec.external && !externalAddress)
    return reconciling('WaitingForAddress', `the external Service of ${name} has no address yet`);
  return verdict;
}

function unsignedClients(live: LiveCluster): string[] {
  const hosts = live.members().flatMap(({ report }) => report?.broker?.unsignedHosts ?? []);
  return [...new Set(hosts)].sort().slice(0, MAX_UNSIGNED_CLIENTS);
}
