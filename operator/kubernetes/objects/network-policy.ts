import type { V1ContainerPort, V1LabelSelector } from '@kubernetes/client-node';
import { DEFAULT_PORTS, type Listener } from '../../../runtime/control/pod-config.ts';
import type { Cluster } from '../../api/kinds.ts';
import { type KubeObject, typeOf } from './resources.ts';
import { LABELS, type Labels, labelsOf, metadataOf } from './metadata.ts';

export interface NetworkPolicy extends KubeObject {
  readonly spec: {
    readonly podSelector?: V1LabelSelector;
    readonly policyTypes?: readonly string[];
    readonly ingress?: readonly object[];
    readonly egress?: readonly object[];
  };
}

/** This says how the namespace's own NetworkPolicies restrict a cluster's members. */
export interface Isolation {
  /** These policies limit who may reach at least one member. */
  readonly ingress: readonly string[];
  /** This is true if every member is limited in whom it may reach. */
  readonly egress: boolean;
}

const CLIENT_LISTENERS = {
  RpcCluster: ['http', 'grpc'],
  BrokerCluster: ['nameService', 'remoting', 'messaging'],
} as const;

/**
 * Finds the policies that select the cluster's pods. Until there are pods, it uses the labels that all of them will
 * have.
 */
export function findIsolation(
  cluster: Cluster,
  policies: readonly NetworkPolicy[],
  pods: readonly KubeObject[],
): Isolation {
  const members =
    pods.length > 0
      ? pods.map(({ metadata }) => metadata.labels ?? {})
      : [{ ...cluster.spec.podTemplate?.metadata?.labels, ...labelsOf(cluster) }];
  const limiting = (direction: string, labels: Labels): string[] =>
    policies
      .filter(({ spec }) => spec.policyTypes?.includes(direction) && selects(spec.podSelector, labels))
      .map(({ metadata }) => metadata.name);
  return {
    ingress: [...new Set(members.flatMap((labels) => limiting('Ingress', labels)))].sort(),
    egress: members.every((labels) => limiting('Egress', labels).length > 0),
  };
}

/**
 * A policy closes every port that it does not name, and opens each that it names, whatever other policies say. So ports
 * are opened to anyone only while no other policy selects the pods, and then the sidecars' ports are named too.
 */
export function buildNetworkPolicy(
  cluster: Cluster,
  name: string,
  operatorNamespace: string,
  isolation: Isolation,
): NetworkPolicy {
  const { clients } = cluster.spec.networkPolicy;
  const isBroker = cluster.kind === 'BrokerCluster';
  const isOpen = isolation.ingress.length === 0;
  const members = { podSelector: { matchLabels: labelsOf(cluster) } };
  const operators = {
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': operatorNamespace } },
    podSelector: { matchLabels: { [LABELS.name]: 'sluice', [LABELS.component]: 'operator' } },
  };
  const unguarded = portsOf(isBroker && cluster.spec.external ? ['probes', 'external'] : ['probes']);
  const betweenMembers = portsOf(['replication', 'remoting']);
  const ingress = [
    ...(isOpen || clients ? [{ ports: portsOf(CLIENT_LISTENERS[cluster.kind]), from: clients }] : []),
    ...(isOpen ? [{ ports: [...unguarded, ...sidecarPorts(cluster)] }] : []),
    { ports: portsOf(['control']), from: [operators] },
    ...(isBroker ? [{ ports: betweenMembers, from: [members] }] : []),
  ];
  // An egress rule blocks all other egress, so one is added only where egress is limited already.
  const egress = isBroker && isolation.egress ? [{ ports: betweenMembers, to: [members] }] : undefined;
  return {
    ...typeOf('NetworkPolicy'),
    metadata: metadataOf(cluster, name),
    spec: { ...members, policyTypes: egress ? ['Ingress', 'Egress'] : ['Ingress'], ingress, egress },
  };
}

function selects({ matchLabels = {}, matchExpressions = [] }: V1LabelSelector = {}, labels: Labels): boolean {
  return (
    Object.entries(matchLabels).every(([key, value]) => labels[key] === value) &&
    matchExpressions.every(({ key, operator, values }) => {
      const isFound = Object.hasOwn(labels, key) && (!values?.length || values.includes(labels[key]!));
      return isFound === (operator === 'In' || operator === 'Exists');
    })
  );
}

function sidecarPorts({ spec }: Cluster): { port: number; protocol: string }[] {
  const { containers = [], initContainers = [] } = spec.podTemplate?.spec ?? {};
  return [...containers, ...initContainers]
    .flatMap(({ ports }) => (Array.isArray(ports) ? (ports as V1ContainerPort[]) : []))
    .map(({ containerPort: port, protocol = 'TCP' }) => ({ port, protocol }));
}

function portsOf(listeners: readonly Listener[]): { port: number; protocol: string }[] {
  return listeners.map((listener) => ({ port: DEFAULT_PORTS[listener], protocol: 'TCP' }));
}
