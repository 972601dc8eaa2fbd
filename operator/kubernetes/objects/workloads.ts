import type { V1DeploymentSpec, V1StatefulSetSpec } from '@kubernetes/client-node';
import type { BrokerCluster } from '../../api/broker-cluster.ts';
import type { RpcCluster } from '../../api/rpc-cluster.ts';
import type { GroupPlan } from '../../platform/platform.ts';
import { PRUNING_GUARD } from './pruning-guard.ts';
import { type KubeObject, typeOf } from './resources.ts';
import { labelsOf, metadataOf } from './metadata.ts';
import { DATA_VOLUME, type PodTemplate } from './pod-template.ts';

/** A Service follows readiness a moment late, and Ready must mean that a call through it returns. */
const MIN_READY_SECONDS = 2;

export interface Workload extends KubeObject {
  readonly spec?: Pick<V1StatefulSetSpec, 'replicas' | 'selector' | 'volumeClaimTemplates'>;
  readonly status?: {
    readonly observedGeneration?: number;
    readonly replicas?: number;
    readonly updatedReplicas?: number;
    readonly availableReplicas?: number;
    readonly conditions?: readonly { type: string; status: string; message?: string }[];
  };
}

export function trimWorkload({ metadata, spec, status }: Workload): Workload {
  const { replicas, selector = {}, volumeClaimTemplates } = spec ?? {};
  return { metadata, spec: { replicas, selector, volumeClaimTemplates }, status };
}

export function isRolledOut({ metadata, spec, status = {} }: Workload): boolean {
  const { observedGeneration, replicas = 0, updatedReplicas = 0 } = status;
  return (
    observedGeneration === metadata.generation && replicas === spec?.replicas && updatedReplicas === replicas
  );
}

export function isWhole(workload: Workload): boolean {
  return isRolledOut(workload) && (workload.status?.availableReplicas ?? 0) === workload.spec?.replicas;
}

export function claimName(member: string): string {
  return `${DATA_VOLUME}-${member}`;
}

export function buildDeployment(
  cluster: RpcCluster,
  { name, replicas }: GroupPlan,
  template: PodTemplate,
): Workload {
  const spec: V1DeploymentSpec = {
    replicas,
    selector: { matchLabels: labelsOf(cluster, name) },
    template,
    minReadySeconds: MIN_READY_SECONDS,
    // No pod goes until its successor serves, so a module that does not load stops nothing.
    strategy: { type: 'RollingUpdate', rollingUpdate: { maxUnavailable: 0, maxSurge: '25%' } },
    revisionHistoryLimit: 0,
  };
  return { ...typeOf('Deployment'), metadata: metadataOf(cluster, name, { group: name }), spec };
}

export function buildStatefulSet(
  cluster: BrokerCluster,
  { name, replicas }: GroupPlan,
  template: PodTemplate,
  live: Workload | undefined,
): Workload {
  const { size, storageClassName } = cluster.spec.storage;
  const labels = labelsOf(cluster, name);
  const fixed = live?.spec?.volumeClaimTemplates?.[0];
  const spec: V1StatefulSetSpec = {
    replicas,
    serviceName: name,
    selector: { matchLabels: labels },
    template,
    minReadySeconds: MIN_READY_SECONDS,
    podManagementPolicy: 'Parallel',
    // Only the operator knows which member is master, and so which must go last.
    updateStrategy: { type: 'OnDelete' },
    // Deleting the StatefulSet deletes no claim. Claims that should be deleted are owned by the cluster itself.
    persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Retain', whenScaled: 'Retain' },
    // The template cannot change, so claims are grown and annotated one by one.
    volumeClaimTemplates: [
      {
        metadata: {
          name: DATA_VOLUME,
          labels,
          annotations: fixed ? fixed.metadata?.annotations : PRUNING_GUARD,
        },
        spec: {
          accessModes: ['ReadWriteOnce'],
          storageClassName,
          resources: fixed?.spec?.resources ?? { requests: { storage: String(size) } },
        },
      },
    ],
  };
  return { ...typeOf('StatefulSet'), metadata: metadataOf(cluster, name, { group: name }), spec };
}
