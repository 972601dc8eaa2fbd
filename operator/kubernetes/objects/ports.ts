import type { Listener } from '../../../runtime/control/pod-config.ts';
import type { Cluster } from '../../api/kinds.ts';

/** `vip` is only a Service's second way to the remoting listener. */
type Port = Listener | 'vip';

/** A mesh reads a port's protocol from the start of its name. A pod's port has at most 15 characters. */
const TLS_PORT_NAMES: Record<Port, string> = {
  http: 'https',
  grpc: 'tls-grpc',
  nameService: 'tls-names',
  remoting: 'tls-remoting',
  vip: 'tls-vip',
  messaging: 'tls-messaging',
  external: 'tls-external',
  replication: 'tls-replication',
  control: 'tls-control',
  probes: 'probes',
};

function hasTls({ spec }: Cluster, port: Port): boolean {
  return port === 'replication' || port === 'control' || (port !== 'probes' && spec.tls !== undefined);
}

/** It does not follow a broker's TLS mode, which changes with no restart. */
export function portName(cluster: Cluster, port: Port): string {
  return hasTls(cluster, port)
    ? TLS_PORT_NAMES[port]
    : port.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
}

/** A broker's gRPC port is `tcp` too: a client's session lives in one pod, so its calls must not be balanced apart. */
export function appProtocol(cluster: Cluster, port: Port): string {
  if (!hasTls(cluster, port)) return port === 'http' || port === 'grpc' ? port : 'tcp';
  if (port === 'http') return 'https';
  const takesBoth = cluster.kind === 'BrokerCluster' && cluster.spec.tls?.mode === 'Permissive';
  return takesBoth && port !== 'replication' ? 'tcp' : 'tls';
}
