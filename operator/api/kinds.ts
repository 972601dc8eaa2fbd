import type { z } from 'zod';
import { BrokerCluster } from './broker-cluster.ts';
import { BrokerShard } from './broker-shard.ts';
import { BrokerUser } from './broker-user.ts';
import { ConsumerGroup, type Declaration, DECLARATION_KINDS, Topic } from './declarations.ts';
import { RpcCluster } from './rpc-cluster.ts';
import {
  BrokerClusterStatus,
  BrokerUserStatus,
  ConsumerGroupStatus,
  RpcClusterStatus,
  TopicStatus,
} from './status.ts';

export type Cluster = RpcCluster | BrokerCluster;
/** A dependent is a resource that lives inside the BrokerCluster that its `clusterRef` names. */
export type Dependent = Declaration | BrokerUser;
export type Resource = Cluster | Dependent;

/** The kinds that users write and controllers reconcile. */
export type ResourceKind = Resource['kind'];
export const DEPENDENT_KINDS: readonly Dependent['kind'][] = [...DECLARATION_KINDS, 'BrokerUser'];
export const RESOURCE_KINDS: readonly ResourceKind[] = ['RpcCluster', 'BrokerCluster', ...DEPENDENT_KINDS];

export function isDependent<R extends { readonly kind: string }>(
  resource: R,
): resource is R & { readonly kind: Dependent['kind'] } {
  return DEPENDENT_KINDS.some((kind) => kind === resource.kind);
}

interface PrinterColumn {
  readonly name: string;
  readonly type: 'string' | 'integer' | 'date';
  readonly jsonPath: string;
  /** A column with priority 1 is shown only with `-o wide`. */
  readonly priority?: 1;
}

export interface KindDefinition {
  readonly plural: string;
  readonly schema: z.ZodObject;
  readonly status?: z.ZodObject;
  readonly isScalable?: boolean;
  readonly columns: readonly PrinterColumn[];
}

const READY = '.status.conditions[?(@.type=="Ready")]';

const readiness: PrinterColumn[] = [
  { name: 'Ready', type: 'string', jsonPath: `${READY}.status` },
  { name: 'Reason', type: 'string', jsonPath: `${READY}.reason` },
];
const sizes: PrinterColumn[] = [
  { name: 'Members', type: 'string', jsonPath: '.status.readyMembers' },
  { name: 'Handlers', type: 'integer', jsonPath: '.status.tuning.handlers' },
  { name: 'IO', type: 'integer', jsonPath: '.status.tuning.ioThreads' },
];
const age: PrinterColumn = { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' };
const message: PrinterColumn = { name: 'Message', type: 'string', jsonPath: `${READY}.message`, priority: 1 };

export const KINDS = {
  RpcCluster: {
    plural: 'rpcclusters',
    schema: RpcCluster,
    status: RpcClusterStatus,
    isScalable: true,
    columns: [
      ...readiness,
      ...sizes,
      { name: 'Workers', type: 'integer', jsonPath: '.status.tuning.workers' },
      age,
      { name: 'Endpoint', type: 'string', jsonPath: '.status.endpoints.http', priority: 1 },
      message,
    ],
  },
  BrokerCluster: {
    plural: 'brokerclusters',
    schema: BrokerCluster,
    status: BrokerClusterStatus,
    columns: [
      ...readiness,
      ...sizes,
      { name: 'Master', type: 'string', jsonPath: '.status.shards[0].master' },
      age,
      { name: 'Endpoint', type: 'string', jsonPath: '.status.endpoints.nameServer', priority: 1 },
      message,
    ],
  },
  Topic: {
    plural: 'topics',
    schema: Topic,
    status: TopicStatus,
    columns: [
      ...readiness,
      { name: 'Cluster', type: 'string', jsonPath: '.spec.clusterRef.name' },
      { name: 'Queues', type: 'integer', jsonPath: '.spec.queues' },
      { name: 'Messages', type: 'integer', jsonPath: '.status.messages' },
      { name: 'Bytes', type: 'integer', jsonPath: '.status.bytes' },
      age,
      message,
    ],
  },
  ConsumerGroup: {
    plural: 'consumergroups',
    schema: ConsumerGroup,
    status: ConsumerGroupStatus,
    columns: [
      ...readiness,
      { name: 'Cluster', type: 'string', jsonPath: '.spec.clusterRef.name' },
      { name: 'Consumers', type: 'integer', jsonPath: '.status.consumers' },
      { name: 'Lag', type: 'integer', jsonPath: '.status.lag' },
      { name: 'Dead', type: 'integer', jsonPath: '.status.deadLetters' },
      age,
      message,
    ],
  },
  BrokerUser: {
    plural: 'brokerusers',
    schema: BrokerUser,
    status: BrokerUserStatus,
    columns: [
      ...readiness,
      { name: 'Cluster', type: 'string', jsonPath: '.spec.clusterRef.name' },
      { name: 'Credentials', type: 'string', jsonPath: '.status.credentials' },
      { name: 'Key version', type: 'integer', jsonPath: '.status.keyVersion' },
      age,
      message,
    ],
  },
  BrokerShard: {
    plural: 'brokershards',
    schema: BrokerShard,
    columns: [
      { name: 'Epoch', type: 'integer', jsonPath: '.spec.epoch' },
      { name: 'Master', type: 'string', jsonPath: '.spec.master.name' },
      age,
    ],
  },
} as const satisfies Record<string, KindDefinition>;
