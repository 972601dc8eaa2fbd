import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import type { ShardRecord } from '../../runtime/control/shard.ts';
import type { BrokerUser } from '../api/broker-user.ts';
import type { Cluster, ResourceKind } from '../api/kinds.ts';
import type { Status } from '../api/status.ts';
import { externalName } from '../platform/identity.ts';
import type * as P from '../platform/platform.ts';
import type { ApiClient } from './api-client.ts';
import { Caches, type WatchScope } from './caches.ts';
import { EventRecorder } from './events.ts';
import { Groups } from './groups.ts';
import { isMadeFor, LABELS } from './objects/metadata.ts';
import { buildNetworkPolicy, findIsolation } from './objects/network-policy.ts';
import { buildDisruptionBudget } from './objects/policies.ts';
import {
  buildService,
  outsideAddress,
  type Service,
  shardSelector,
  standardPorts,
} from './objects/service.ts';
import { hasEnded, toMember } from './pods.ts';
import { targetOf } from './objects/resources.ts';
import { ensureSecret, readSecret, readUserSecret, writeSecret, writeUserSecret } from './secrets.ts';
import { readShard, writeShard } from './shards.ts';
import { writeStatus } from './statuses.ts';

export interface KubernetesSetup extends WatchScope {
  /** Clusters that name no image get this one. */
  readonly image: string;
  readonly ownNamespace: string;
}

/** Runs members as pods, each shard's behind a Service that selects its master. */
export class KubernetesPlatform implements P.Platform {
  readonly #client: ApiClient;
  readonly #ownNamespace: string;
  readonly #caches: Caches;
  readonly #groups: Groups;
  readonly #events: EventRecorder;
  readonly #stopping = new AbortController();

  constructor(client: ApiClient, logger: Logger, setup: KubernetesSetup) {
    this.#client = client;
    this.#ownNamespace = setup.ownNamespace;
    this.#caches = new Caches(client, logger, setup);
    this.#groups = new Groups(client, this.#caches, setup.image);
    this.#events = new EventRecorder(client, logger);
  }

  start(watcher: P.Watcher): Promise<void> {
    return this.#caches.start(watcher, this.#stopping.signal);
  }

  stop(): Promise<void> {
    return Promise.resolve(this.#stopping.abort());
  }

  resource({ kind, namespace, name }: P.ResourceKey): P.StoredResource | undefined {
    return this.#caches.resources[kind].get(namespace, name);
  }

  resources(kind: ResourceKind, namespace?: string): P.StoredResource[] {
    return this.#caches.resources[kind].list(namespace);
  }

  members(cluster: Cluster): P.Member[] {
    return this.#caches.pods
      .list(cluster.metadata.namespace)
      .filter((pod) => isMadeFor(cluster, pod) && !hasEnded(pod))
      .map((pod) => toMember(pod, Date.now()));
  }

  groups(cluster: Cluster): P.Group[] {
    return this.#groups.list(cluster);
  }

  readConfigMap(cluster: Cluster, name: string): Promise<P.ConfigMapContent | undefined> {
    return this.#caches.configMapReader.read(cluster, name);
  }

  readSecret(cluster: Cluster, name: string): Promise<P.Files | undefined> {
    return readSecret(this.#client, cluster.metadata.namespace, name);
  }

  ensureSecret(cluster: Cluster, plan: P.SecretPlan): Promise<P.Secret> {
    return ensureSecret(this.#client, cluster, plan);
  }

  writeSecret(cluster: Cluster, name: string, data: P.Files): Promise<void> {
    return writeSecret(this.#client, cluster, name, data);
  }

  readUserSecret(user: BrokerUser): Promise<P.UserSecret | undefined> {
    return readUserSecret(this.#client, user);
  }

  writeUserSecret(
    user: BrokerUser,
    data: P.Files,
    replaces: P.UserSecret | undefined,
  ): Promise<P.UserSecret> {
    return writeUserSecret(this.#client, user, data, replaces);
  }

  async expose(cluster: Cluster, plan: P.ServicePlan): Promise<P.ServiceAddress> {
    const service = await this.#caches.services.apply(cluster, buildService(cluster, plan));
    return {
      host: `${plan.name}.${cluster.metadata.namespace}.svc`,
      ip: service.spec.clusterIP ?? '',
      ports: standardPorts(plan.listeners),
      outside: outsideAddress(service),
    };
  }

  withdraw(cluster: Cluster, service: string): Promise<void> {
    return this.#caches.services.withdraw(cluster, service);
  }

  async applyNetworkPolicy(cluster: Cluster, name: string): Promise<readonly string[]> {
    const { networkPolicies, pods } = this.#caches;
    if (!cluster.spec.networkPolicy.enabled) return networkPolicies.withdraw(cluster, name).then(() => []);
    const { namespace } = cluster.metadata;
    const isolation = findIsolation(
      cluster,
      networkPolicies.cache.list(namespace).filter(({ metadata }) => metadata.name !== name),
      pods.list(namespace).filter((pod) => isMadeFor(cluster, pod)),
    );
    await networkPolicies.apply(cluster, buildNetworkPolicy(cluster, name, this.#ownNamespace, isolation));
    return isolation.ingress;
  }

  run(cluster: Cluster, plan: P.GroupPlan): Promise<P.GroupState> {
    return this.#groups.run(cluster, plan);
  }

  async budget(cluster: Cluster, group: string, minAvailable?: number): Promise<void> {
    await this.#caches.budgets.apply(cluster, buildDisruptionBudget(cluster, group, minAvailable));
  }

  retain(cluster: Cluster): Promise<void> {
    return this.#groups.retain(cluster);
  }

  remove(cluster: Cluster, shard: string): Promise<void> {
    return this.#groups.remove(cluster, shard);
  }

  async replace(cluster: Cluster, { name, revision }: P.Member): Promise<void> {
    const pod = this.#caches.pods.get(cluster.metadata.namespace, name);
    if (pod?.metadata.labels?.[LABELS.revision] !== revision) return;
    await this.#client.delete(targetOf('Pod', pod), pod.metadata.uid);
  }

  readShard(cluster: Cluster, shard: string): Promise<P.StoredShard | undefined> {
    return readShard(this.#client, cluster, shard);
  }

  writeShard(
    cluster: Cluster,
    shard: string,
    record: ShardRecord,
    replaces?: string,
  ): Promise<P.StoredShard> {
    return writeShard(this.#client, cluster, shard, record, replaces);
  }

  async route(cluster: Cluster, shard: string, member: string): Promise<void> {
    const { cache } = this.#caches.services;
    const { namespace } = cluster.metadata;
    const selector = shardSelector(cluster, shard, member);
    const stale = [shard, externalName(shard)]
      .flatMap((name) => cache.get(namespace, name) ?? [])
      .filter(
        (service) => isMadeFor(cluster, service) && !isDeepStrictEqual(service.spec.selector, selector),
      );
    await Promise.all(
      stale.map(async (service) =>
        cache.remember(
          await this.#client.set<Service>(targetOf('Service', service), { '/spec/selector': selector }),
        ),
      ),
    );
    if (!cache.get(namespace, shard)) throw new Error(`there is no Service ${shard}`);
  }

  async writeStatus(resource: P.StoredResource, status: Status): Promise<void> {
    const written = await writeStatus(this.#client, resource, status);
    if (written) this.#caches.resources[resource.kind].remember(written);
  }

  recordEvent(resource: P.ResourceIdentity, event: P.ResourceEvent): void {
    this.#events.record(resource, event);
  }
}
