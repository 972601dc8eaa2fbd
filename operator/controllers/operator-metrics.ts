import { Gauge, type Registry } from '@prometheus-io/client';
import { RESOURCE_KINDS, type ResourceKind } from '../api/kinds.ts';
import type { BrokerClusterStatus, DeclarationStatus, ShardStatus } from '../api/status.ts';
import type { StoredResource } from '../platform/platform.ts';
import type { Operator } from './operator.ts';

type Sample = [labels: Record<string, string>, value: number | undefined];

interface Metric {
  readonly help: string;
  readonly kinds: readonly ResourceKind[];
  readonly labels: readonly string[];
  readonly read: (resource: StoredResource) => Sample[];
}

const ofShards = (
  help: string,
  read: (shard: ShardStatus, cluster: BrokerClusterStatus) => number | undefined,
): Metric => ({
  help,
  kinds: ['BrokerCluster'],
  labels: ['shard'],
  read: ({ status }) =>
    ((status as BrokerClusterStatus | undefined)?.shards ?? [])
      .filter(({ replicas }) => replicas > 0)
      .map((shard) => [{ shard: shard.name }, read(shard, status as BrokerClusterStatus)]),
});

const ofCount = (
  help: string,
  kind: ResourceKind,
  field: 'messages' | 'bytes' | 'lag' | 'deadLetters',
): Metric => ({
  help,
  kinds: [kind],
  labels: [],
  read: ({ status }) => [[{}, (status as DeclarationStatus | undefined)?.[field]]],
});

const METRICS: Record<string, Metric> = {
  resource_condition: {
    help: '1 for each condition that is true.',
    kinds: RESOURCE_KINDS,
    labels: ['kind', 'condition', 'reason'],
    read: ({ kind, status }) =>
      (status?.conditions ?? [])
        .filter((it) => it.status === 'True')
        .map(({ type, reason }) => [{ kind, condition: type, reason }, 1]),
  },
  shard_writable: ofShards('1 while it takes sends.', ({ writable }) => Number(writable)),
  shard_epoch: ofShards('Rises with every election.', ({ epoch }) => epoch),
  shard_replicas: ofShards('Its members.', ({ replicas }) => replicas),
  shard_in_sync_replicas: ofShards('Those in its in-sync set.', ({ inSync }) => inSync.length),
  shard_min_in_sync_replicas: ofShards('The fewest that take sends.', (_, { minInSync }) => minInSync),
  topic_messages: ofCount('Messages that are kept.', 'Topic', 'messages'),
  topic_bytes: ofCount('What its messages, timers and transactions take.', 'Topic', 'bytes'),
  consumer_group_lag_messages: ofCount('Messages yet to be consumed.', 'ConsumerGroup', 'lag'),
  consumer_group_dead_letters: ofCount(
    'Dead letters that have not been redriven.',
    'ConsumerGroup',
    'deadLetters',
  ),
};

/**
 * Exports the resources' statuses as metrics for alerts. Only the leader has samples, so that nothing is counted twice.
 */
export function registerOperatorMetrics(registry: Registry, operator: Operator): void {
  const leader = new Gauge({
    name: 'sluice_operator_leader',
    help: '1 on the operator that holds the lease.',
    registers: [registry],
    collect: (): void => leader.set(Number(operator.leads)),
  });
  for (const [name, { help, kinds, labels, read }] of Object.entries(METRICS)) {
    const gauge = new Gauge({
      name: `sluice_${name}`,
      help,
      labelNames: ['namespace', 'name', ...labels],
      registers: [registry],
      collect: (): void => {
        gauge.reset();
        for (const resource of operator.leads
          ? kinds.flatMap((kind) => operator.platform.resources(kind))
          : []) {
          const { namespace, name: resourceName } = resource.metadata;
          for (const [own, value] of read(resource))
            if (value !== undefined) gauge.set({ namespace, name: resourceName, ...own }, value);
        }
      },
    });
  }
}
