import type { BrokerSettings, Shard } from '../../runtime/control/settings.ts';
import { type BrokerCluster, minInSyncOf } from '../api/broker-cluster.ts';
import type { BrokerClusterStatus, ShardStatus } from '../api/status.ts';
import type { Topic } from '../api/topic.ts';
import { validateResource } from '../api/validate.ts';
import { operatorIdentity } from '../control/identity.ts';
import type { LiveCluster, LiveGroup } from '../control/live-cluster.ts';
import { hostAndPort, memberNames } from '../platform/identity.ts';
import type { Member, Platform } from '../platform/platform.ts';
import { readUsers } from './broker-users.ts';
import { describeMembers, ensureCertificates } from './cluster-steps.ts';
import { baseName, type Context, internalTlsName, type Outcome } from './context.ts';
import { judgeShard, worstOf } from './health.ts';
import { chooseReplacement } from './rollout.ts';
import { checkSecrets } from './secrets.ts';
import { brokerSettings } from './settings.ts';
import type { Verdict } from './verdict.ts';

const MAX_UNSIGNED_CLIENTS = 32;

function shardNames(cluster: BrokerCluster): string[] {
  return memberNames(baseName(cluster), cluster.spec.shards);
}

export function declaredTopics(platform: Platform, namespace: string, clusterName: string): Topic[] {
  return platform.resources('Topic', namespace).flatMap((stored) => {
    const topic = validateResource('Topic', stored);
    return 'value' in topic && topic.value.spec.clusterRef.name === clusterName ? [topic.value] : [];
  });
}

export async function reconcileBrokerCluster(
  context: Context,
  cluster: BrokerCluster,
): Promise<Outcome<BrokerClusterStatus>> {
  const { platform } = context;
  const { replicasPerShard: replicas } = cluster.spec;

  // Failover goes live first, so that no later step's failure can hold it up.
  const { identity, tls } = await ensureCertificates(platform, cluster);
  const addresses = await exposeShards(platform, cluster);
  const topics = declaredTopics(platform, cluster.metadata.namespace, cluster.metadata.name);
  const settings = brokerSettings(cluster, topics, addresses);
  const reading = readUsers(platform, cluster);
  const keys = (await reading.catch(() => undefined))?.keys;
  const groups = planShards(cluster, { ...settings, auth: { ...settings.auth, keys } });
  const live = context.goLive({ cluster, identity, groups });

  const users = await reading;
  const keysSecretName = `${baseName(cluster)}-keys`;
  await platform.writeSecret(cluster, keysSecretName, users.keys);
  await checkSecrets(platform, cluster);
  const service = await platform.expose(cluster, {
    name: baseName(cluster),
    listeners: ['nameService', 'remoting'],
    leadsTo: 'Ready',
  });

  const verdicts: Verdict[] = users.fault ? [users.fault] : [];
  const shards: ShardStatus[] = [];
  for (const { name, address } of addresses) {
    const state = await platform.run(cluster, {
      name,
      replicas,
      listeners: ['nameService', 'remoting', 'replication', 'probes', 'control'],
      tls,
      workload: { kind: 'BrokerCluster', keysSecretName },
      settings,
      sizes: live.tuning.sizes,
    });
    const members = live.members().filter(({ group }) => group === name);
    const group = { name, replicas, state, members };
    verdicts.push(judgeShard(group, live.shard(name)));
    shards.push(describeShard(live, { name, address }));
    await rollOut(platform, cluster, chooseReplacement(group, live.shard(name)));
  }

  const isMaster = (member: string): boolean => shards.some(({ master }) => master === member);
  return {
    verdict: worstOf(verdicts),
    details: {
      ...describeMembers(live, groups.size * replicas, ({ name }) => (isMaster(name) ? 'master' : 'replica')),
      endpoints: { nameServer: hostAndPort(service.host, service.ports.nameService) },
      ...users.locations,
      unsignedClients: cluster.spec.auth.mode === 'Permissive' ? unsignedClients(live) : undefined,
      shards,
    },
  };
}

async function exposeShards(platform: Platform, cluster: BrokerCluster): Promise<Shard[]> {
  const shards = [];
  for (const name of shardNames(cluster)) {
    const plan = { name, listeners: ['remoting', 'replication'], leadsTo: 'Routed' } as const;
    const { ip: host, ports } = await platform.expose(cluster, plan);
    shards.push({
      name,
      address: { host, port: ports.remoting ?? 0 },
      peerAddress: { host, port: ports.replication ?? 0 },
    });
  }
  return shards;
}

/** Returns whether it could. Safety rests on no lease, so a standby is ready to fail over at any time. */
export async function standBy(context: Context, cluster: BrokerCluster): Promise<boolean> {
  const location = internalTlsName(cluster);
  const data = await context.platform.readSecret(cluster, location);
  if (data)
    context.goLive({
      cluster,
      identity: operatorIdentity({ data, location }),
      groups: planShards(cluster),
      isStandby: true,
    });
  return data !== undefined;
}

function planShards(cluster: BrokerCluster, settings?: BrokerSettings): Map<string, LiveGroup> {
  const minInSync = minInSyncOf(cluster);
  return new Map(
    shardNames(cluster).map((name) => [
      name,
      { settings, failover: { members: memberNames(name, cluster.spec.replicasPerShard), minInSync } },
    ]),
  );
}

async function rollOut(
  platform: Platform,
  cluster: BrokerCluster,
  member: Member | undefined,
): Promise<void> {
  if (!member) return;
  await platform.replace(cluster, member);
  const message = `replacing ${member.name}, which runs an earlier pod spec`;
  platform.recordEvent(cluster, { type: 'Normal', reason: 'MemberReplaced', message });
}

function unsignedClients(live: LiveCluster): string[] {
  const hosts = live.members().flatMap(({ report }) => report?.broker?.unsignedHosts ?? []);
  return [...new Set(hosts)].sort().slice(0, MAX_UNSIGNED_CLIENTS);
}

function describeShard(live: LiveCluster, { name, address }: Omit<Shard, 'peerAddress'>): ShardStatus {
  const { record } = live.shard(name);
  const master = live.members().find((member) => member.name === record?.master?.name);
  return {
    name,
    epoch: record?.epoch ?? 0,
    master: record?.master?.name,
    inSync: record?.inSync.map((disk) => disk.name) ?? [],
    address: hostAndPort(address.host, address.port),
    forcedPromotion: record?.forcedPromotion,
    storageHeldBy: master?.report?.broker?.holder,
  };
}
