import { parseDurationMs } from '../../runtime/control/duration.ts';
import {
  type BrokerSettings,
  type RpcSettings,
  type SchedulerSettings,
  Shard,
} from '../../runtime/control/settings.ts';
import { toSubscription } from '../../runtime/control/subscribe.ts';
import type { BrokerCluster } from '../api/broker-cluster.ts';
import { declaredGroup, declaredName, declaredTopic } from '../api/declarations.ts';
import type { Cluster } from '../api/kinds.ts';
import { brokerKeyOf, type RpcCluster } from '../api/rpc-cluster.ts';
import { parseBytes, parseQuantity } from '../api/units.ts';
import type { Admission } from './admission.ts';
import { usersOf } from './broker-users.ts';

const MIN_MEMORY_BYTES = 64 * 1024 * 1024;

/**
 * Finds resource settings for which a pod would be refused or killed. CEL cannot check them, since amounts may be
 * fractions.
 */
export function findResourceFaults({
  spec: { resources: { requests = {}, limits = {} } = {} },
}: Cluster): string[] {
  const faults = (['cpu', 'memory', 'ephemeral-storage'] as const)
    .filter((name) => parseQuantity(requests[name] ?? 0) > (parseQuantity(limits[name] ?? 0) || Infinity))
    .map((name) => `spec.resources: requests.${name} must not be above limits.${name}`);
  const memoryBytes = parseQuantity(limits.memory ?? 0);
  const isTooSmall = memoryBytes > 0 && memoryBytes < MIN_MEMORY_BYTES;
  return isTooSmall
    ? [
        ...faults,
        `spec.resources.limits.memory: a pod needs at least 64Mi, and ${limits.memory} is ${memoryBytes} bytes`,
      ]
    : faults;
}

/** CEL cannot check this, since it does not see a resource's namespace. */
export function findBrokerFaults(cluster: Cluster): string[] {
  if (cluster.kind !== 'RpcCluster' || cluster.spec.broker?.secretName) return [];
  const { namespace } = cluster.metadata;
  return (brokerKeyOf(cluster)?.namespace ?? namespace) === namespace
    ? []
    : [
        `spec.broker: a broker in another namespace needs secretName, the Secret of a BrokerUser in ${namespace}`,
      ];
}

export function schedulerSettings({ spec }: Cluster): SchedulerSettings {
  const { handlers: _, maxQueueBytes, ...same } = spec.scheduler;
  return { ...same, maxQueueBytes: parseBytes(maxQueueBytes) };
}

export function rpcSettings(cluster: RpcCluster): RpcSettings {
  const methods = Object.entries(cluster.spec.methods ?? {}).map(
    ([name, { timeout, subscribe: _subscribe, ...same }]) =>
      [name, timeout === undefined ? same : { ...same, timeoutMs: parseDurationMs(timeout) }] as const,
  );
  const subscriptions = Object.entries(cluster.spec.methods ?? {}).flatMap(([method, { subscribe }]) =>
    subscribe ? [toSubscription(cluster.metadata.name, method, subscribe)] : [],
  );
  return {
    kind: 'RpcCluster',
    scheduler: schedulerSettings(cluster),
    methods: Object.fromEntries(methods),
    subscriptions,
    ...(cluster.spec.accessLog && { accessLog: true }),
    ...(cluster.spec.cors && { cors: cluster.spec.cors }),
  };
}

export function brokerSettings(
  cluster: BrokerCluster,
  { owners, users, tenancy }: Admission,
  shards: readonly Shard[],
  minInSync: number,
): BrokerSettings {
  const { replication, storage, auth, tls, autoCreateTopics } = cluster.spec;
  const sorted = [...owners.values()].toSorted((a, b) => declaredName(a).localeCompare(declaredName(b)));
  return {
    kind: 'BrokerCluster',
    scheduler: schedulerSettings(cluster),
    replication: {
      mode: replication.mode,
      minInSync,
      timeoutMs: parseDurationMs(replication.timeout),
      onTimeout: replication.onTimeout,
      catchUpBytesPerSecond: parseBytes(replication.catchUpRate),
    },
    storage: {
      sizeBytes: parseBytes(storage.size),
      flush: storage.flush,
      retentionMs: parseDurationMs(storage.retention),
      whenFull: storage.whenFull,
    },
    auth: {
      mode: auth.mode,
      users: [...usersOf(cluster), ...users.values().map(({ user }) => user)],
      tenants: cluster.spec.tenants && tenancy.tenants,
    },
    tlsMode: tls?.mode,
    autoCreateTopics,
    topics: sorted.flatMap((it) => (it.kind === 'Topic' ? [declaredTopic(it)] : [])),
    groups: sorted.flatMap((it) => (it.kind === 'ConsumerGroup' ? [declaredGroup(it)] : [])),
    shards: shards.map((shard) => Shard.parse(shard)),
  };
}
