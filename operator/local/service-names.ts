// Members load this file through the preload, so it imports nothing.

/** The preload finds its namespace and the file of Services through these variables. */
export const NAMES_ENV = { servicesPath: 'SLUICE_DEV_SERVICES', namespace: 'SLUICE_DEV_NAMESPACE' } as const;

/** No packet goes to an address with this prefix, so macOS needs no alias for it. */
export const CLUSTER_IP_PREFIX = '127.96.';

export interface NamedService {
  readonly name: string;
  readonly namespace: string;
  /** A client that looks a name up before it connects gets this address, which tells the Services apart. */
  readonly clusterIp: string;
  /** This maps each port that the Service has on Kubernetes to its port on this machine. */
  readonly ports: Readonly<Record<number, number>>;
}

export function clusterIpOf(ordinal: number): string {
  return `${CLUSTER_IP_PREFIX}${Math.floor(ordinal / 254) % 256}.${(ordinal % 254) + 1}`;
}

/** Returns the names under which a pod of any namespace reaches a Service. */
export function qualifiedNames(name: string, namespace: string): string[] {
  return ['', '.svc', '.svc.cluster.local', '.svc.cluster.local.'].map((end) => `${name}.${namespace}${end}`);
}

/** Finds the Service that a pod in the namespace would reach under a host name. */
export function findService(
  services: readonly NamedService[],
  host: string,
  namespace: string,
): NamedService | undefined {
  const wanted = host.toLowerCase();
  return services.find(
    (it) =>
      (it.name === wanted && it.namespace === namespace) ||
      qualifiedNames(it.name, it.namespace).includes(wanted),
  );
}
