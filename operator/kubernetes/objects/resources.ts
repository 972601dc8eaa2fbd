import { API_VERSION } from '../../api/common.ts';
import { KINDS } from '../../api/kinds.ts';

/** Objects are plain JSON here. The client library's models would rename some fields and drop others. */
export interface KubeObject {
  readonly apiVersion?: string;
  readonly kind?: string;
  readonly metadata: ObjectMeta;
}

export interface ObjectMeta {
  readonly name: string;
  readonly namespace: string;
  readonly uid?: string;
  readonly resourceVersion?: string;
  readonly generation?: number;
  readonly creationTimestamp?: string;
  readonly deletionTimestamp?: string;
  readonly labels?: Readonly<Record<string, string>>;
  readonly annotations?: Readonly<Record<string, string>>;
  readonly ownerReferences?: OwnerReference[];
}

export interface OwnerReference {
  readonly apiVersion: string;
  readonly kind: string;
  readonly name: string;
  readonly uid: string;
  readonly controller?: boolean;
  readonly blockOwnerDeletion?: boolean;
}

/** These are the API paths of every kind that Sluice uses, so that no request needs discovery. */
const RESOURCES = {
  ConfigMap: ['v1', 'configmaps'],
  Event: ['v1', 'events'],
  LimitRange: ['v1', 'limitranges'],
  PersistentVolumeClaim: ['v1', 'persistentvolumeclaims'],
  Pod: ['v1', 'pods'],
  Secret: ['v1', 'secrets'],
  Service: ['v1', 'services'],
  Deployment: ['apps/v1', 'deployments'],
  StatefulSet: ['apps/v1', 'statefulsets'],
  NetworkPolicy: ['networking.k8s.io/v1', 'networkpolicies'],
  PodDisruptionBudget: ['policy/v1', 'poddisruptionbudgets'],
  Lease: ['coordination.k8s.io/v1', 'leases'],
  RpcCluster: [API_VERSION, KINDS.RpcCluster.plural],
  BrokerCluster: [API_VERSION, KINDS.BrokerCluster.plural],
  Topic: [API_VERSION, KINDS.Topic.plural],
  ConsumerGroup: [API_VERSION, KINDS.ConsumerGroup.plural],
  BrokerUser: [API_VERSION, KINDS.BrokerUser.plural],
  BrokerShard: [API_VERSION, KINDS.BrokerShard.plural],
} as const;
export type Kind = keyof typeof RESOURCES;

/** A target without a name is a collection, and one without a namespace spans all namespaces. */
export interface Target {
  readonly kind: Kind;
  readonly namespace?: string;
  readonly name?: string;
  readonly subresource?: 'status' | 'log';
}

export function typeOf(kind: Kind): { apiVersion: string; kind: Kind } {
  return { apiVersion: RESOURCES[kind][0], kind };
}

export function targetOf(kind: Kind, { metadata: { namespace, name } }: KubeObject): Target {
  return { kind, namespace, name };
}

export function pathOf({ kind, namespace, name, subresource }: Target): string {
  const [apiVersion, plural] = RESOURCES[kind];
  const steps = [...(namespace ? ['namespaces', namespace] : []), plural, name, subresource];
  const rest = steps.flatMap((step) => (step ? [encodeURIComponent(step)] : [])).join('/');
  return `/${apiVersion === 'v1' ? 'api' : 'apis'}/${apiVersion}/${rest}`;
}
