import type { V1ContainerPort } from '@kubernetes/client-node';
import { DEFAULT_PORTS, type Listener } from '../../../runtime/control/pod-config.ts';
import type { Cluster } from '../../api/kinds.ts';
import { type KubeObject, typeOf } from '../resources.ts';
import { LABELS, labelsOf, metadataOf } from './metadata.ts';

export interface Policy extends KubeObject {
  readonly spec?: object;
}

const CLIENT_LISTENERS = {
  RpcCluster: ['http', 'grpc'],
  BrokerCluster: ['nameService', 'remoting', 'messaging'],
} as const;

export function buildDisruptionBudget(
  cluster: Cluster,
  name: string,
  minAvailable: number | undefined,
): Policy {
  return {
    ...typeOf('PodDisruptionBudget'),
    metadata: metadataOf(cluster, name, { group: name }),
    spec: {
      selector: { matchLabels: labelsOf(cluster, name) },
      ...(minAvailable === undefined ? { maxUnavailable: 1 } : { minAvailable }),
      // A pod that cannot start would otherwise hold up every drain.
      unhealthyPodEvictionPolicy: 'AlwaysAllow',
    },
  };
}

/** A policy closes every port that it does not name, so the sidecars' are named too. */
export function buildNetworkPolicy(cluster: Cluster, name: string, operatorNamespace: string): Policy {
  const { networkPolicy, podTemplate } = cluster.spec;
  const members = { podSelector: { matchLabels: labelsOf(cluster) } };
  const operators = {
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': operatorNamespace } },
    podSelector: { matchLabels: { [LABELS.name]: 'sluice', [LABELS.component]: 'operator' } },
  };
  const { containers = [], initContainers = [] } = podTemplate?.spec ?? {};
  const sidecarPorts = [...containers, ...initContainers]
    .flatMap(({ ports }) => (Array.isArray(ports) ? (ports as V1ContainerPort[]) : []))
    .map(({ containerPort: port, protocol = 'TCP' }) => ({ port, protocol }));
  const isBroker = cluster.kind === 'BrokerCluster';
  const open = portsOf(isBroker && cluster.spec.external ? ['probes', 'external'] : ['probes']);
  const ingress = [
    { ports: portsOf(CLIENT_LISTENERS[cluster.kind]), from: networkPolicy.clients },
    { ports: [...open, ...sidecarPorts] },
    { ports: portsOf(['control']), from: [operators] },
    ...(isBroker ? [{ ports: portsOf(['replication', 'remoting']), from: [members] }] : []),
  ];
  return {
    ...typeOf('NetworkPolicy'),
    metadata: metadataOf(cluster, name),
    spec: { ...members, policyTypes: ['Ingress'], ingress },
  };
}

function portsOf(listeners: readonly Listener[]): { port: number; protocol: string }[] {
  return listeners.map((listener) => ({ port: DEFAULT_PORTS[listener], protocol: 'TCP' }));
}
