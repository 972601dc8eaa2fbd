import { API_VERSION } from '../../api/common.ts';
import type { Cluster } from '../../api/kinds.ts';
import type { ResourceIdentity, ResourceKey } from '../../platform/platform.ts';
import type { KubeObject, ObjectMeta, OwnerReference } from './resources.ts';

export const LABELS = {
  name: 'app.kubernetes.io/name',
  instance: 'app.kubernetes.io/instance',
  component: 'app.kubernetes.io/component',
  managedBy: 'app.kubernetes.io/managed-by',
  /** A group is all the members of an RpcCluster, or those of one shard. */
  group: 'sluice.dev/group',
  revision: 'sluice.dev/revision',
  /**
   * On a workload, `operator` is a digest of the operator's image, and `inputs` is a digest of all that the user gave.
   */
  operator: 'sluice.dev/operator',
  inputs: 'sluice.dev/inputs',
  upgrading: 'sluice.dev/upgrading',
  /** This label marks the retained BrokerShard of a removed shard. */
  drained: 'sluice.dev/drained',
  /** The StatefulSet controller sets this label. */
  podName: 'statefulset.kubernetes.io/pod-name',
} as const;

export const MANAGER = 'sluice';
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

/** Returns the cluster that an object was made for. It goes by labels, since retained objects have no owner. */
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

export function isOwnedBy(owner: ResourceIdentity, { metadata }: KubeObject): boolean {
  return metadata.ownerReferences?.some(({ uid }) => uid === owner.metadata.uid) ?? false;
}

/** A retained object gets no owner, so that it outlives the cluster. */
export function ownersOf(
  { kind, metadata: { name, uid = '' } }: ResourceIdentity,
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
