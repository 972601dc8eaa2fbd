import { DEFAULT_PORTS, type Listener } from '../../runtime/control/pod-config.ts';
import type { Cluster } from '../api/kinds.ts';
import { codeOf, UserError } from '../platform/errors.ts';
import { idOf } from '../platform/identity.ts';
import type { Member, ResourceIdentity, ServiceAddress, ServicePlan } from '../platform/platform.ts';
import { Forwarder, LOOPBACK } from './forwarder.ts';

const CLIENT_LISTENERS = {
  RpcCluster: ['http', 'grpc'],
  BrokerCluster: ['nameService', 'remoting', 'messaging'],
} as const;

/** Forwarders in place of Kubernetes' Services. */
export class LocalServices {
  readonly #membersOf: (cluster: Cluster) => Member[];
  readonly #forwarders = new Set<Forwarder>();
  /** Forwarders on the standard ports that no Service has yet, by cluster and listener. */
  readonly #reserved = new Map<string, Forwarder>();
  readonly #addresses = new Map<string, ServiceAddress>();
  readonly #routes = new Map<string, string>();

  constructor(membersOf: (cluster: Cluster) => Member[]) {
    this.#membersOf = membersOf;
  }

  /** Takes the standard ports for the first cluster of each kind, so that a taken port stops the start. */
  async reserveStandardPorts(resources: readonly ResourceIdentity[]): Promise<void> {
    for (const [kind, listeners] of Object.entries(CLIENT_LISTENERS)) {
      const first = resources.find((resource) => resource.kind === kind);
      if (!first) continue;
      for (const listener of listeners) {
        const port = DEFAULT_PORTS[listener];
        const forwarder = await this.#listen(port).catch((error: unknown) => {
          if (codeOf(error) !== 'EADDRINUSE') throw error;
          throw new UserError(
            `port ${port} of ${LOOPBACK}, which ${kind}/${first.metadata.name} needs, is in use; free it, or give --ephemeral-ports`,
          );
        });
        this.#reserved.set(scoped(first, listener), forwarder);
      }
    }
  }

  async expose(cluster: Cluster, plan: ServicePlan): Promise<ServiceAddress> {
    const known = this.#addresses.get(scoped(cluster, plan.name));
    if (known) return known;
    const address: ServiceAddress = { host: LOOPBACK, ip: LOOPBACK, ports: {} };
    for (const listener of plan.listeners) {
      const forwarder = this.#reserved.get(scoped(cluster, listener)) ?? (await this.#listen(0));
      this.#reserved.delete(scoped(cluster, listener));
      forwarder.targets = () => this.#targets(cluster, plan, listener);
      address.ports[listener] = forwarder.port;
    }
    const outside = plan.external && { host: LOOPBACK, port: address.ports.external };
    this.#addresses.set(scoped(cluster, plan.name), { ...address, outside });
    return { ...address, outside };
  }

  async withdraw(cluster: Cluster, name: string): Promise<void> {
    const ports = Object.values(this.#addresses.get(scoped(cluster, name))?.ports ?? {});
    this.#addresses.delete(scoped(cluster, name));
    const closing = [...this.#forwarders].filter(({ port }) => ports.includes(port));
    await Promise.all(closing.map((forwarder) => (this.#forwarders.delete(forwarder), forwarder.stop())));
  }

  route(cluster: Cluster, shard: string, member: string): void {
    this.#routes.set(scoped(cluster, shard), member);
  }

  async stop(): Promise<void> {
    await Promise.all(this.#forwarders.values().map((forwarder) => forwarder.stop()));
    this.#forwarders.clear();
  }

  #targets(cluster: Cluster, { shard }: ServicePlan, listener: Listener): number[] {
    const routed = this.#routes.get(scoped(cluster, shard ?? ''));
    const isSelected = (member: Member): boolean =>
      shard ? member.name === routed : member.ready && !member.terminating;
    return this.#membersOf(cluster)
      .filter(isSelected)
      .flatMap(({ ports }) => ports[listener] ?? []);
  }

  async #listen(port: number): Promise<Forwarder> {
    const forwarder = await Forwarder.listen(port);
    this.#forwarders.add(forwarder);
    return forwarder;
  }
}

function scoped(cluster: ResourceIdentity, name: string): string {
  return `${idOf(cluster)}/${name}`;
}
