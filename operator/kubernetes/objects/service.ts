import type { V1ServicePort, V1ServiceSpec, V1ServiceStatus } from '@kubernetes/client-node';
import { DEFAULT_PORTS, type Listener, type Ports } from '../../../runtime/control/pod-config.ts';
import type { Cluster } from '../../api/kinds.ts';
import { vipPortOf } from '../../platform/identity.ts';
import type { ServiceAddress, ServicePlan } from '../../platform/platform.ts';
import { type KubeObject, typeOf } from './resources.ts';
import { LABELS, type Labels, labelsOf, metadataOf } from './metadata.ts';
import { appProtocol, portName } from './ports.ts';

export interface Service extends KubeObject {
  readonly spec: V1ServiceSpec;
  readonly status?: V1ServiceStatus;
}

export function standardPorts(listeners: readonly Listener[]): Ports {
  return Object.fromEntries(listeners.map((listener) => [listener, DEFAULT_PORTS[listener]]));
}

export function buildService(cluster: Cluster, { name, listeners, shard, external }: ServicePlan): Service {
  const ports: V1ServicePort[] = listeners.map((listener) => ({
    name: portName(cluster, listener),
    appProtocol: appProtocol(cluster, listener),
    port: DEFAULT_PORTS[listener],
  }));
  if (shard && listeners.includes('remoting'))
    ports.push({
      name: portName(cluster, 'vip'),
      appProtocol: appProtocol(cluster, 'vip'),
      port: vipPortOf(DEFAULT_PORTS.remoting),
      targetPort: DEFAULT_PORTS.remoting,
    });
  // Failover sets a shard's selector, so it is left out here and an apply never moves it. Waiting for readiness would
  // only delay a failover.
  const routing = shard ? { publishNotReadyAddresses: true } : { selector: labelsOf(cluster) };
  return {
    ...typeOf('Service'),
    metadata: { ...metadataOf(cluster, name), annotations: external?.annotations },
    spec: {
      ports,
      ...routing,
      type: external?.type ?? 'ClusterIP',
      loadBalancerSourceRanges: external?.sourceRanges,
    },
  };
}

export function outsideAddress({ spec, status }: Service): ServiceAddress['outside'] {
  const [port] = spec.ports ?? [];
  if (spec.type === 'NodePort') return { port: port?.nodePort };
  const [ingress] = status?.loadBalancer?.ingress ?? [];
  return ingress && { host: ingress.ip ?? ingress.hostname, port: port?.port };
}

export function shardSelector(cluster: Cluster, shard: string, member: string): Labels {
  return { ...labelsOf(cluster, shard), [LABELS.podName]: member };
}
