import { DEFAULT_PORTS, type Listener, type Ports } from '../../runtime/control/pod-config.ts';
import type { Cluster } from '../api/kinds.ts';
import { codeOf, UserError } from '../platform/errors.ts';
import { idOf, vipPortOf } from '../platform/identity.ts';
import type { Member, ResourceIdentity, ServiceAddress, ServicePlan } from '../platform/platform.ts';
import { Forwarder, LOOPBACK } from './forwarder.ts';
import type { KeptPorts, PortOwner } from './kept-ports.ts';
import type { ServiceDirectory } from './service-directory.ts';

const CLIENT_LISTENERS = {
  RpcCluster: ['http', 'grpc'],
  BrokerCluster: ['nameService', 'remoting', 'messaging'],
} as const;

/** Each try takes a port that the system chooses, and the VIP port below it is seldom taken. */
const MAX_PORT_TRIES = 8;

/** These are one listener's forwarders. Its own port comes first, and `remoting` has the VIP port after it. */
type Forwarders = readonly [Forwarder, ...Forwarder[]];

interface Service {
  readonly address: ServiceAddress;
  readonly forwarders: readonly Forwarder[];
}

/** Runs forwarders in place of Kubernetes' Services. */
export class LocalServices {
  readonly #membersOf: (cluster: Cluster) => Member[];
  readonly #keptPorts: KeptPorts;
  readonly #directory: ServiceDirectory;
  readonly #forwarders = new Set<Forwarder>();
  /**
   * These forwarders listen on the standard ports but belong to no Service yet. They are keyed by cluster and listener.
   */
  readonly #reserved = new Map<string, Forwarders>();
  readonly #services = new Map<string, Service>();
  readonly #routes = new Map<string, string>();
  #prefersStandardPorts = false;

  constructor(membersOf: (cluster: Cluster) => Member[], keptPorts: KeptPorts, directory: ServiceDirectory) {
    this.#membersOf = membersOf;
    this.#keptPorts = keptPorts;
    this.#directory = directory;
  }

  /**
   * Takes the standard ports for the first cluster of each kind, so that a taken port stops the start. A Service that
   * comes later gets its standard port if that is free.
   */
  async reserveStandardPorts(resources: readonly ResourceIdentity[]): Promise<void> {
    this.#prefersStandardPorts = true;
    for (const [kind, listeners] of Object.entries(CLIENT_LISTENERS)) {
      const first = resources.find((resource) => resource.kind === kind);
      if (!first) continue;
      for (const listener of listeners) {
        const forwarders = await this.#listen(listener, DEFAULT_PORTS[listener]).catch((error: unknown) => {
          if (!isPortTaken(error)) throw error;
          throw new UserError(
            `port ${error.port} of ${LOOPBACK}, which ${kind}/${first.metadata.name} needs, is in use; free it, or give --ephemeral-ports`,
          );
        });
        this.#reserved.set(scoped(first, listener), forwarders);
      }
    }
  }

  async expose(cluster: Cluster, plan: ServicePlan): Promise<ServiceAddress> {
    const known = this.#services.get(scoped(cluster, plan.name));
    if (known) return known.address;
    const ports: Ports = {};
    const byStandardPort: Record<number, number> = {};
    const all: Forwarder[] = [];
    for (const listener of plan.listeners) {
      const owner = { cluster, name: plan.name, listener };
      const forwarders = this.#reserved.get(scoped(cluster, listener)) ?? (await this.#listenAnywhere(owner));
      this.#reserved.delete(scoped(cluster, listener));
      for (const forwarder of forwarders) forwarder.targets = () => this.#targets(cluster, plan, listener);
      const [{ port }, vip] = forwarders;
      ports[listener] = port;
      byStandardPort[DEFAULT_PORTS[listener]] = port;
      if (vip && plan.shard) byStandardPort[vipPortOf(DEFAULT_PORTS[listener])] = vip.port;
      all.push(...forwarders);
      if (isForClients(listener)) await this.#keptPorts.keep(owner, port);
    }
    this.#directory.add({ name: plan.name, namespace: cluster.metadata.namespace, ports: byStandardPort });
    const outside = plan.external && { host: LOOPBACK, port: ports.external };
    const address = { host: LOOPBACK, ip: LOOPBACK, ports, outside };
    this.#services.set(scoped(cluster, plan.name), { address, forwarders: all });
    return address;
  }

  async withdraw(cluster: Cluster, name: string): Promise<void> {
    const service = this.#services.get(scoped(cluster, name));
    this.#services.delete(scoped(cluster, name));
    this.#directory.remove(cluster.metadata.namespace, name);
    await this.#close(service?.forwarders ?? []);
  }

  route(cluster: Cluster, shard: string, member: string): void {
    this.#routes.set(scoped(cluster, shard), member);
  }

  async stop(): Promise<void> {
    await this.#close([...this.#forwarders]);
  }

  #targets(cluster: Cluster, { shard }: ServicePlan, listener: Listener): number[] {
    const routed = this.#routes.get(scoped(cluster, shard ?? ''));
    const isSelected = (member: Member): boolean =>
      shard ? member.name === routed : member.ready && !member.terminating;
    return this.#membersOf(cluster)
      .filter(isSelected)
      .flatMap(({ ports }) => ports[listener] ?? []);
  }

  async #listenAnywhere(owner: PortOwner): Promise<Forwarders> {
    const { listener } = owner;
    const standard = this.#prefersStandardPorts && isForClients(listener) ? DEFAULT_PORTS[listener] : 0;
    let port = this.#keptPorts.get(owner) ?? standard;
    for (let tries = 1; ; tries++, port = 0) {
      try {
        return await this.#listen(listener, port);
      } catch (error) {
        if (!isPortTaken(error) || tries === MAX_PORT_TRIES) throw error;
      }
    }
  }

  async #listen(listener: Listener, port: number): Promise<Forwarders> {
    const main = await this.#open(port);
    if (listener !== 'remoting') return [main];
    try {
      return [main, await this.#open(vipPortOf(main.port))];
    } catch (error) {
      await this.#close([main]);
      throw error;
    }
  }

  async #open(port: number): Promise<Forwarder> {
    const forwarder = await Forwarder.listen(port);
    this.#forwarders.add(forwarder);
    return forwarder;
  }

  async #close(forwarders: readonly Forwarder[]): Promise<void> {
    for (const forwarder of forwarders) this.#forwarders.delete(forwarder);
    await Promise.all(forwarders.map((forwarder) => forwarder.stop()));
  }
}

/** Members find each other's replication ports through the operator, so those need be neither standard nor kept. */
function isForClients(listener: Listener): boolean {
  return listener !== 'replication';
}

function isPortTaken(error: unknown): error is { port: number } {
  return codeOf(error) === 'EADDRINUSE';
}

function scoped(cluster: ResourceIdentity, name: string): string {
  return `${idOf(cluster)}/${name}`;
}
