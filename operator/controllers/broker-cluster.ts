import type { BrokerSettings, Deletion, Shard } from '../../runtime/control/settings.ts';
import { type BrokerCluster, minInSyncOf } from '../api/broker-cluster.ts';
import type { BrokerClusterStatus, ShardStatus } from '../api/status.ts';
import { parseBytes } from '../api/units.ts';
import type { LiveCluster, LiveGroup } from '../control/live-cluster.ts';
import { hostAndPort, keyOf, memberNames } from '../platform/identity.ts';
import type { GroupPlan, GroupState, Platform } from '../platform/platform.ts';
import { readUsers } from './broker-users.ts';
import { chooseOwners, findClaims, pendingDeletions } from './claims.ts';
import { describeMembers, ensureCertificates } from './cluster-steps.ts';
import { baseName, type Context, type Outcome } from './context.ts';
import { type GroupView, judgeHibernation, judgeShard, worstOf } from './health.ts';
import { chooseReplacement } from './rollout.ts';
import { checkSecrets } from './secrets.ts';
import { brokerSettings } from './settings.ts';
import { exposeShard } from './shard-addresses.ts';
import {
  describeDraining,
  isDrained,
  judgeDraining,
  layOutShards,
  type ShardLayout,
} from './shard-layout.ts';
import { reconciling, type Verdict } from './verdict.ts';

const MAX_UNSIGNED_CLIENTS = 32;
const LISTENERS = ['nameService', 'remoting', 'replication', 'external', 'probes', 'control'] as const;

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

  // Failover goes live first, so that no later step's failure can hold it up.
  const { identity, tls } = await ensureCertificates(platform, cluster);
  const shards = await placeShards(context, cluster, previous);
  const owners = chooseOwners(cluster, findClaims(platform, cluster.metadata));
  const settings = brokerSettings(cluster, [...owners.values()], shards);
  const asked: Deletion[] = [...(previous?.deleting ?? []), ...context.askedDeletions(keyOf(cluster))];
  const masters = context.findLive(keyOf(cluster))?.masters();
  const done = shards.map(({ name }) => masters?.get(name)?.report?.broker?.declared?.deleted);
  const deleting = pendingDeletions(asked, owners, done);
  const reading = readUsers(platform, cluster);
  const keys = (await reading.catch(() => undefined))?.keys;
  const groups = planFailover(shards, minInSyncOf(cluster), {
    ...settings,
    deleting,
    auth: { ...settings.auth, keys },
  });
  const live = context.goLive({ cluster, identity, groups });

  const users = await reading;
  const keysSecretName = `${baseName(cluster)}-keys`;
  await platform.writeSecret(cluster, keysSecretName, users.keys);
  await checkSecrets(platform, cluster);
  await platform.fence(cluster, baseName(cluster));
  const service = await platform.expose(cluster, {
    name: baseName(cluster),
    listeners: ['nameService', 'remoting'],
  });
  const plan = {
    listeners: LISTENERS,
    tls,
    workload: { kind: 'BrokerCluster', keysSecretName },
    settings,
  } as const;
  const runs: ShardRun[] = [];
  for (const shard of shards) runs.push(await runShard(platform, cluster, live, { ...plan, shard }));

  const statuses = runs.map(({ status }) => status);
  const outside = statuses.flatMap(({ externalAddress, draining }) => (!draining && externalAddress) || []);
  return {
    verdict: worstOf([...(users.fault ? [users.fault] : []), ...runs.map(({ verdict }) => verdict)]),
    details: {
      ...describeBrokers(live, statuses),
      endpoints: {
        nameServer: hostAndPort(service.host, service.ports.nameService),
        externalNameServer: outside.join(';') || undefined,
      },
      ...users.locations,
      unsignedClients: cluster.spec.auth.mode === 'Permissive' ? unsignedClients(live) : undefined,
      minInSync: minInSyncOf(cluster),
      volumeSize: runs
        .flatMap(({ state }) => state.volumeSize ?? [])
        .toSorted((a, b) => parseBytes(a) - parseBytes(b))
        .at(-1),
      deleting: deleting.length > 0 ? deleting : undefined,
    },
    tookDeletions: true,
  };
}

export function planFailover(
  shards: readonly { name: string; replicas: number }[],
  minInSync: number,
  settings?: BrokerSettings,
): Map<string, LiveGroup> {
  return new Map(
    shards.map(({ name, replicas }) => [
      name,
      { settings, failover: { members: memberNames(name, replicas), minInSync } },
    ]),
  );
}

export function describeBrokers(
  live: LiveCluster,
  shards: ShardStatus[],
): Pick<BrokerClusterStatus, 'readyMembers' | 'members' | 'tuning' | 'shards'> {
  const wanted = shards.reduce((sum, { replicas }) => sum + replicas, 0);
  const isMaster = (member: string): boolean => shards.some(({ master }) => master === member);
  return { ...describeMembers(live, wanted, ({ name }) => (isMaster(name) ? 'master' : 'replica')), shards };
}

/** The part of a shard's status that changes with a failover. */
export function describeRecord(
  live: LiveCluster,
  name: string,
): Pick<ShardStatus, 'epoch' | 'master' | 'inSync' | 'writable' | 'forcedPromotion' | 'storageHeldBy'> {
  const { record, writable } = live.shard(name);
  return {
    epoch: record?.epoch ?? 0,
    master: record?.master?.name,
    inSync: record?.inSync.map((disk) => disk.name) ?? [],
    writable,
    forcedPromotion: record?.forcedPromotion,
    storageHeldBy: live.masters().get(name)?.report?.broker?.holder,
  };
}

/** Removes the shards that are drained, and gives the rest their sizes and addresses. */
async function placeShards(
  context: Context,
  cluster: BrokerCluster,
  previous: BrokerClusterStatus | undefined,
): Promise<PlacedShard[]> {
  const { platform } = context;
  const live = context.findLive(keyOf(cluster));
  const groups = platform.groups(cluster);
  const names = new Set([...groups, ...(previous?.shards ?? [])].map(({ name }) => name));
  const known = await Promise.all(
    names.values().map(async (name) => ({
      name,
      replicas: groups.find((group) => group.name === name)?.replicas ?? 0,
      // Failover reports a record that cannot be read, and until then no member is removed.
      record:
        live?.shard(name).record ?? (await platform.readShard(cluster, name).catch(() => undefined))?.record,
      drainingSince: previous?.shards?.find((shard) => shard.name === name)?.draining?.since,
    })),
  );
  const placed: PlacedShard[] = [];
  for (const layout of layOutShards(cluster, known, new Date())) {
    if (isDrained(layout, live?.masters().get(layout.name)?.report?.broker)) {
      await platform.remove(cluster, layout.name);
      platform.recordEvent(cluster, {
        type: 'Normal',
        reason: 'ShardRemoved',
        message: `${layout.name} was drained`,
      });
    } else {
      placed.push({ ...layout, ...(await exposeShard(platform, cluster, layout)) });
    }
  }
  return placed;
}

async function runShard(
  platform: Platform,
  cluster: BrokerCluster,
  live: LiveCluster,
  { shard, ...plan }: Pick<GroupPlan, 'listeners' | 'tls' | 'workload' | 'settings'> & { shard: PlacedShard },
): Promise<ShardRun> {
  const { name, address, externalAddress } = shard;
  const replicas = cluster.spec.hibernated ? 0 : shard.replicas;
  const members = live.members().filter(({ group }) => group === name);
  const { inSync, ...facts } = describeRecord(live, name);
  const state = await platform.run(cluster, {
    ...plan,
    name,
    replicas,
    sizes: live.tuning.sizes,
    // A budget counts ready pods, and one that is out of sync is no copy.
    minAvailable:
      Math.max(0, Math.min(minInSyncOf(cluster), replicas - 1)) +
      members.filter((it) => it.ready && !it.terminating && !inSync.includes(it.name)).length,
  });
  const group = { name, replicas, state, members };
  const report = live.masters().get(name)?.report?.broker;
  const member = cluster.spec.hibernated ? undefined : chooseReplacement(group, live.shard(name));
  if (member) {
    await platform.replace(cluster, member);
    const message = `replacing ${member.name}, which runs an earlier pod spec`;
    platform.recordEvent(cluster, { type: 'Normal', reason: 'MemberReplaced', message });
  }
  const status = {
    name,
    ...facts,
    inSync,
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
  if (verdict.phase === 'Stalled' || !live.shard(name).writable) return verdict;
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
