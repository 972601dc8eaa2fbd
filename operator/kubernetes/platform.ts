import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import type { ShardRecord } from '../../runtime/control/shard.ts';
import type { Cluster, ResourceKind } from '../api/kinds.ts';
import type { Status } from '../api/status.ts';
import type * as P from '../platform/platform.ts';
import { type ApiClient, ignoreStatus } from './api-client.ts';
import { Caches } from './caches.ts';
import { EventRecorder } from './events.ts';
import { buildGroupFiles, type ConfigMap } from './objects/config-maps.ts';
import { isMadeFor, LABELS } from './objects/metadata.ts';
import { buildPodTemplate } from './objects/pod-template.ts';
import { buildService, type Service, shardSelector, standardPorts } from './objects/service.ts';
import { buildDeployment, buildStatefulSet, type Workload } from './objects/workloads.ts';
import { ensureRetention } from './ownership.ts';
import { hasEnded, toMember } from './pods.ts';
import { type Target, targetOf, typeOf } from './resources.ts';
import { ensureSecret, readSecret, writeSecret } from './secrets.ts';
import { readShard, retainsData, writeShard } from './shards.ts';

/** Runs an RpcCluster as a Deployment, and each shard as a StatefulSet behind a Service that selects its master. */
export class KubernetesPlatform implements P.Platform {
  readonly #client: ApiClient;
  readonly #defaultImage: string;
  readonly #caches: Caches;
  readonly #events: EventRecorder;
  readonly #stopping = new AbortController();

  constructor(client: ApiClient, logger: Logger, defaultImage: string) {
    this.#client = client;
    this.#defaultImage = defaultImage;
    this.#caches = new Caches(client, logger);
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

  readConfigMap(cluster: Cluster, name: string): Promise<P.Files | undefined> {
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

  async expose(cluster: Cluster, plan: P.ServicePlan): Promise<P.ServiceAddress> {
    const { spec } = await this.#caches.services.apply(cluster, buildService(cluster, plan));
    const host = `${plan.name}.${cluster.metadata.namespace}.svc`;
    return { host, ip: spec.clusterIP ?? '', ports: standardPorts(plan.listeners) };
  }

  async run(cluster: Cluster, plan: P.GroupPlan): Promise<P.GroupState> {
    const { configMaps, workloads } = this.#caches;
    const files = buildGroupFiles(cluster, plan);
    const mounted = [files.config, ...(files.module ? [files.module] : [])];
    for (const configMap of mounted) await configMaps.apply(cluster, configMap);

    const { template, revision } = buildPodTemplate(cluster, plan, files, this.#defaultImage);
    if (cluster.kind === 'BrokerCluster') await this.#ensureShardRetention(cluster, plan.name);
    const workload = await (cluster.kind === 'RpcCluster'
      ? workloads.Deployment.apply(cluster, buildDeployment(cluster, plan, template))
      : workloads.StatefulSet.apply(cluster, buildStatefulSet(cluster, plan, template)));
    if (isRolledOut(workload, plan)) await this.#pruneConfigMaps(cluster, plan.name, mounted);

    const { availableReplicas = 0, conditions } = workload.status ?? {};
    const failure = conditions?.find(({ type, status }) => type === 'ReplicaFailure' && status === 'True');
    const problem = failure && { reason: 'PodsRefused', message: failure.message ?? '' };
    return { revision, available: availableReplicas, problem };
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
    if (isDeepStrictEqual(cache.get(namespace, shard)?.spec.selector, selector)) return;
    const target: Target = { kind: 'Service', namespace, name: shard };
    cache.remember(await this.#client.set<Service>(target, { '/spec/selector': selector }));
  }

  async writeStatus(resource: P.StoredResource, status: Status): Promise<void> {
    const { kind, metadata } = resource;
    const { namespace, name, uid } = metadata;
    const written = await this.#client
      .apply<P.StoredResource>(
        { kind, namespace, name, subresource: 'status' },
        { ...typeOf(kind), metadata: { namespace, name, uid }, status },
      )
      .catch(ignoreStatus(404));
    if (written) this.#caches.resources[kind].remember(written);
  }

  recordEvent(resource: P.ResourceIdentity, event: P.ResourceEvent): void {
    this.#events.record(resource, event);
  }

  async #ensureShardRetention(cluster: Cluster, shard: string): Promise<void> {
    const object = this.#caches.shards.get(cluster.metadata.namespace, shard);
    if (object)
      await ensureRetention(this.#client, cluster, { kind: 'BrokerShard', object }, retainsData(cluster));
  }

  async #pruneConfigMaps(cluster: Cluster, group: string, inUse: readonly ConfigMap[]): Promise<void> {
    const { configMaps } = this.#caches;
    for (const configMap of configMaps.cache.list(cluster.metadata.namespace)) {
      const { name, labels, ownerReferences } = configMap.metadata;
      const isOwned = ownerReferences?.some(({ uid }) => uid === cluster.metadata.uid);
      const isSpare =
        labels?.[LABELS.group] === group && !inUse.some(({ metadata }) => metadata.name === name);
      if (isOwned && isSpare) await configMaps.delete(configMap);
    }
  }
}

function isRolledOut({ metadata, status = {} }: Workload, { replicas: wanted }: P.GroupPlan): boolean {
  const { observedGeneration, replicas = 0, updatedReplicas = 0 } = status;
  return observedGeneration === metadata.generation && replicas === wanted && updatedReplicas === wanted;
}
