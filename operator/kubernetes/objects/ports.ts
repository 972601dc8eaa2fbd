import type { Listener } from '../../../runtime/control/pod-config.ts';
import type { Cluster } from '../../api/kinds.ts';

/** `vip` is not a listener. It is a second port of a Service that leads to the remoting listener. */
type Port = Listener | 'vip';

/** A service mesh reads a port's protocol from the start of its name. A pod's port name has at most 15 characters. */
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

/** A port's name does not depend on a broker's TLS mode, because that mode changes without a restart. */
export function portName(cluster: Cluster, port: Port): string {
  return hasTls(cluster, port)
    ? TLS_PORT_NAMES[port]
    : port.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
}

/**
 * A broker's gRPC port is declared as `tcp`, because a client's session lives in one pod and its calls must not be
 * spread over several.
 */
export function appProtocol(cluster: Cluster, port: Port): string {
  if (!hasTls(cluster, port)) return port === 'http' || port === 'grpc' ? port : 'tcp';
  if (port === 'http') return 'https';
  const takesBoth = cluster.kind === 'BrokerCluster' && cluster.spec.tls?.mode === 'Permissive';
  return takesBoth && port !== 'replication' ? 'tcp' : 'tls';
}
