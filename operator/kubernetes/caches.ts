import { setMaxListeners } from 'node:events';
import type { Logger } from 'pino';
import type { Cluster, ResourceKind } from '../api/kinds.ts';
import type { ResourceKey, StoredResource, Watcher } from '../platform/platform.ts';
import type { ApiClient } from './api-client.ts';
import { ConfigMapReader } from './config-map-reader.ts';
import { Informer, type InformerOptions } from './informer.ts';
import type { LimitRange } from './objects/compute.ts';
import type { ConfigMap } from './objects/config-maps.ts';
import { clusterOf, MANAGED_SELECTOR } from './objects/metadata.ts';
import type { NetworkPolicy } from './objects/network-policy.ts';
import type { Policy } from './objects/policies.ts';
import type { Service } from './objects/service.ts';
import { trimWorkload, type Workload } from './objects/workloads.ts';
import { OwnedObjects } from './owned-objects.ts';
import { type Pod, trimPod } from './pods.ts';
import type { Kind, KubeObject } from './objects/resources.ts';
import { Upgrades } from './upgrades.ts';
import type { Claim } from './volumes.ts';

export interface WatchScope {
  /** If this is left out, every namespace is watched. */
  readonly namespaces?: readonly string[];
  readonly concurrentUpgrades: number;
}

/** Holds every cache that the operator watches, and decides which resources each change wakes. */
export class Caches {
  readonly resources: Record<ResourceKind, Informer<StoredResource>>;
  readonly pods: Informer<Pod>;
  readonly shards: Informer<KubeObject>;
  readonly services: OwnedObjects<Service>;
  readonly configMaps: OwnedObjects<ConfigMap>;
  readonly workloads: Record<'Deployment' | 'StatefulSet', OwnedObjects<Workload>>;
  readonly budgets: OwnedObjects<Policy>;
  readonly networkPolicies: OwnedObjects<NetworkPolicy>;
  readonly claims: Informer<Claim>;
  readonly limitRanges: Informer<LimitRange>;
  readonly upgrades: Upgrades;
  readonly configMapReader: ConfigMapReader;
  #watcher: Watcher | undefined;

  constructor(client: ApiClient, logger: Logger, { namespaces, concurrentUpgrades }: WatchScope) {
    const resourcesOf = (kind: ResourceKind): Informer<StoredResource> =>
      new Informer(client, logger, {
        kind,
        namespaces,
        deleted: (resource) => this.#watcher?.deleted(resource),
        changed: ({ metadata: { namespace, name } }, isGone) => {
          if (isGone) this.configMapReader.forget({ kind, namespace, name });
          this.#wake({ kind, namespace, name });
        },
      });
    const managed = <T extends KubeObject>(kind: Kind, trim?: (object: T) => T): InformerOptions<T> => ({
      kind,
      namespaces,
      labelSelector: MANAGED_SELECTOR,
      trim,
      changed: (object) => this.#wake(clusterOf(object)),
    });
    const workloadsOf = (kind: Kind): OwnedObjects<Workload> =>
      new OwnedObjects(client, logger, {
        ...managed(kind, trimWorkload),
        changed: (workload, isGone) => {
          for (const key of [clusterOf(workload), ...this.upgrades.nextInLine(workload, isGone)])
            this.#wake(key);
        },
      });

    this.configMapReader = new ConfigMapReader(client);
    this.resources = {
      RpcCluster: resourcesOf('RpcCluster'),
      BrokerCluster: resourcesOf('BrokerCluster'),
      Topic: resourcesOf('Topic'),
      ConsumerGroup: resourcesOf('ConsumerGroup'),
      BrokerUser: resourcesOf('BrokerUser'),
    };
    this.pods = new Informer(client, logger, managed('Pod', trimPod));
    this.services = new OwnedObjects(client, logger, managed<Service>('Service'));
    this.workloads = { Deployment: workloadsOf('Deployment'), StatefulSet: workloadsOf('StatefulSet') };
    this.upgrades = new Upgrades(concurrentUpgrades, () =>
      Object.values(this.workloads)
        .flatMap((it) => it.cache.list())
        .filter((workload) => !this.#isPaused(workload)),
    );
    this.budgets = new OwnedObjects(client, logger, {
      ...managed<Policy>('PodDisruptionBudget'),
      onlyMetadata: true,
    });
    // All NetworkPolicies are watched, since the others decide which ports Sluice's own may open.
    this.networkPolicies = new OwnedObjects<NetworkPolicy>(client, logger, {
      kind: 'NetworkPolicy',
      namespaces,
      trim: ({ metadata, spec: { podSelector, policyTypes } }) => ({
        metadata,
        spec: { podSelector, policyTypes },
      }),
      changed: (policy) => {
        const owner = policy.metadata.ownerReferences?.length ? clusterOf(policy) : undefined;
        if (owner) this.#wake(owner);
        else this.#wakeClustersBeside(policy);
      },
    });
    this.claims = new Informer(client, logger, {
      ...managed<Claim>('PersistentVolumeClaim'),
      keepsAnnotations: true,
    });
    this.limitRanges = new Informer<LimitRange>(client, logger, {
      kind: 'LimitRange',
      namespaces,
      changed: (range) => this.#wakeClustersBeside(range),
    });
    this.shards = new Informer(client, logger, {
      kind: 'BrokerShard',
      namespaces,
      keepsAnnotations: true,
      changed: (shard, isGone) => {
        const cluster = clusterOf(shard);
        const { name, resourceVersion } = shard.metadata;
        if (cluster) this.#watcher?.shardChanged(cluster, name, isGone ? undefined : resourceVersion);
      },
    });
    // Any ConfigMap may come to hold a module, so all are watched, but only their metadata is kept.
    this.configMaps = new OwnedObjects<ConfigMap>(client, logger, {
      kind: 'ConfigMap',
      namespaces,
      onlyMetadata: true,
      changed: (configMap) => {
        for (const key of [clusterOf(configMap), ...this.configMapReader.readersOf(configMap)])
          this.#wake(key);
      },
    });
  }

  /** Resolves once every cache is filled. */
  async start(watcher: Watcher, signal: AbortSignal): Promise<void> {
    this.#watcher = watcher;
    const owned = [
      this.services,
      this.configMaps,
      this.budgets,
      this.networkPolicies,
      ...Object.values(this.workloads),
    ];
    const informers = [
      ...Object.values(this.resources),
      this.pods,
      this.shards,
      this.claims,
      this.limitRanges,
      ...owned.map((it) => it.cache),
    ];
    setMaxListeners(0, signal);
    await Promise.all(informers.map((informer) => informer.start(signal)));
  }

  #isPaused(object: KubeObject): boolean {
    const key = clusterOf(object);
    const cluster = key && (this.resources[key.kind].get(key.namespace, key.name) as Cluster | undefined);
    return cluster?.spec.paused === true;
  }

  #wakeClustersBeside({ metadata: { namespace } }: KubeObject): void {
    for (const kind of ['RpcCluster', 'BrokerCluster'] as const)
      for (const { metadata } of this.resources[kind].list(namespace))
        this.#wake({ kind, namespace, name: metadata.name });
  }

  #wake(key: ResourceKey | undefined): void {
    if (key) this.#watcher?.changed(key);
  }
}
