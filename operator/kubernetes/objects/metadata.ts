import { API_VERSION } from '../../api/common.ts';
import type { Cluster } from '../../api/kinds.ts';
import type { ResourceKey } from '../../platform/platform.ts';
import type { KubeObject, ObjectMeta, OwnerReference } from './resources.ts';

export const LABELS = {
  name: 'app.kubernetes.io/name',
  instance: 'app.kubernetes.io/instance',
  component: 'app.kubernetes.io/component',
  managedBy: 'app.kubernetes.io/managed-by',
  /** An RpcCluster's members, or one shard's. */
  group: 'sluice.dev/group',
  revision: 'sluice.dev/revision',
  /** On a workload: digests of the operator's image, and of all that the user gave. */
  operator: 'sluice.dev/operator',
  inputs: 'sluice.dev/inputs',
  upgrading: 'sluice.dev/upgrading',
  /** On the kept BrokerShard of a removed shard. */
  drained: 'sluice.dev/drained',
  /** Set by the StatefulSet controller. */
  podName: 'statefulset.kubernetes.io/pod-name',
} as const;

const MANAGER = 'sluice';
export const MANAGED_SELECTOR = `${LABELS.managedBy}=${MANAGER}`;

const COMPONENTS = { RpcCluster: 'rpc', BrokerCluster: 'broker' } as const;

export type Labels = Record<string, string>;

export function labelsOf({ kind, metadata }: Cluster, group?: string): Labels {
  return {
    [LABELS.name]: 'sluice',
    [LABELS.instance]: metadata.name,
    [LABELS.component]: COMPONENTS[kind],
    [LABELS.managedBy]: MANAGER,
    ...(group && { [LABELS.group]: group }),
  };
}

/** The cluster that an object's labels say it was made for. Labels, since retained objects have no owner. */
export function clusterOf({ metadata: { namespace, labels = {} } }: KubeObject): ResourceKey | undefined {
  const kinds = Object.keys(COMPONENTS) as Cluster['kind'][];
  const kind = kinds.find((it) => COMPONENTS[it] === labels[LABELS.component]);
  const name = labels[LABELS.instance];
  return kind && name && labels[LABELS.managedBy] === MANAGER ? { kind, namespace, name } : undefined;
}

export function isMadeFor({ kind, metadata }: Cluster, object: KubeObject): boolean {
  const key = clusterOf(object);
  return key?.kind === kind && key.name === metadata.name;
}

export function isOwnedBy(cluster: Cluster, { metadata }: KubeObject): boolean {
  return metadata.ownerReferences?.some(({ uid }) => uid === cluster.metadata.uid) ?? false;
}

/** An object with no owner outlives the cluster. */
export function ownersOf(
  { kind, metadata: { name, uid = '' } }: Cluster,
  retained: boolean,
): OwnerReference[] {
  return retained
    ? []
    : [{ apiVersion: API_VERSION, kind, name, uid, controller: true, blockOwnerDeletion: true }];
}

export function metadataOf(
  cluster: Cluster,
  name: string,
  { group, retained = false }: { group?: string; retained?: boolean } = {},
): ObjectMeta {
  const { namespace } = cluster.metadata;
  return { name, namespace, labels: labelsOf(cluster, group), ownerReferences: ownersOf(cluster, retained) };
}
