import type { Cluster } from '../api/kinds.ts';
import { digest, externalName } from '../platform/identity.ts';
import type { Group, GroupPlan, GroupState } from '../platform/platform.ts';
import type { ApiClient } from './api-client.ts';
import type { Caches } from './caches.ts';
import { buildGroupFiles, type ConfigMap } from './objects/config-maps.ts';
import { isOwnedBy, LABELS } from './objects/metadata.ts';
import { buildPodTemplate } from './objects/pod-template.ts';
import { buildDisruptionBudget } from './objects/policies.ts';
import { buildDeployment, buildStatefulSet, isRolledOut, type Workload } from './objects/workloads.ts';
import type { OwnedObjects } from './owned-objects.ts';
import { ensureRetention } from './ownership.ts';
import { targetOf } from './resources.ts';
import { retainsData } from './shards.ts';
import { growVolumes } from './volumes.ts';

/** Runs an RpcCluster's members as a Deployment, and each shard's as a StatefulSet. */
export class Groups {
  readonly #client: ApiClient;
  readonly #caches: Caches;
  readonly #defaultImage: string;

  constructor(client: ApiClient, caches: Caches, defaultImage: string) {
    this.#client = client;
    this.#caches = caches;
    this.#defaultImage = defaultImage;
  }

  list(cluster: Cluster): Group[] {
    return this.#workloadsOf(cluster)
      .cache.list(cluster.metadata.namespace)
      .filter((workload) => isOwnedBy(cluster, workload) && !workload.metadata.deletionTimestamp)
      .map(describe);
  }

  async run(cluster: Cluster, plan: GroupPlan): Promise<GroupState> {
    const { configMaps, budgets, claims, upgrades } = this.#caches;
    const workloads = this.#workloadsOf(cluster);
    const files = buildGroupFiles(cluster, plan);
    const mounted = [files.config, ...(files.module ? [files.module] : [])];
    for (const configMap of mounted) await configMaps.apply(cluster, configMap);
    if (cluster.kind === 'BrokerCluster') await this.#ensureShardRetention(cluster, plan.name);

    const template = buildPodTemplate(cluster, plan, files, this.#defaultImage);
    const live = workloads.cache.get(cluster.metadata.namespace, plan.name);
    const wanted = withLabels(
      cluster.kind === 'RpcCluster'
        ? buildDeployment(cluster, plan, template)
        : buildStatefulSet(cluster, plan, template, live),
      {
        [LABELS.revision]: template.metadata.labels[LABELS.revision]!,
        [LABELS.operator]: digest(this.#defaultImage),
        [LABELS.generation]: String(cluster.metadata.generation),
      },
    );
    const applied = await upgrades.takeTurn(live, wanted, async (turn) => {
      if (turn === 'Hold') return undefined;
      return workloads.apply(
        cluster,
        turn === 'Upgrade' ? withLabels(wanted, { [LABELS.upgrading]: 'true' }) : wanted,
      );
    });
    await budgets.apply(cluster, buildDisruptionBudget(cluster, plan));
    if (applied && isRolledOut(applied)) await this.#pruneConfigMaps(cluster, plan.name, mounted);

    const state = describe(applied ?? live!);
    const volumes =
      cluster.kind === 'BrokerCluster' ? await growVolumes(this.#client, claims, cluster, plan) : {};
    return { ...state, ...volumes, problem: state.problem ?? volumes.problem, awaitsUpgrade: !applied };
  }

  /** The StatefulSet goes last: while it exists, the next reconcile knows that there is more to do. */
  async remove(cluster: Cluster, shard: string): Promise<void> {
    const { services, budgets, shards } = this.#caches;
    for (const name of [externalName(shard), shard]) await services.withdraw(cluster, name);
    await budgets.withdraw(cluster, shard);
    await this.#pruneConfigMaps(cluster, shard, []);
    await this.#workloadsOf(cluster).withdraw(cluster, shard);
    const record = shards.get(cluster.metadata.namespace, shard);
    if (record && !retainsData(cluster))
      await this.#client.delete(targetOf('BrokerShard', record), record.metadata.uid);
  }

  #workloadsOf({ kind }: Cluster): OwnedObjects<Workload> {
    return this.#caches.workloads[kind === 'RpcCluster' ? 'Deployment' : 'StatefulSet'];
  }

  async #ensureShardRetention(cluster: Cluster, shard: string): Promise<void> {
    const object = this.#caches.shards.get(cluster.metadata.namespace, shard);
    if (object)
      await ensureRetention(this.#client, cluster, { kind: 'BrokerShard', object }, retainsData(cluster));
  }

  async #pruneConfigMaps(cluster: Cluster, group: string, inUse: readonly ConfigMap[]): Promise<void> {
    const { configMaps } = this.#caches;
    for (const { metadata } of configMaps.cache.list(cluster.metadata.namespace)) {
      if (
        metadata.labels?.[LABELS.group] === group &&
        !inUse.some((it) => it.metadata.name === metadata.name)
      )
        await configMaps.withdraw(cluster, metadata.name);
    }
  }
}

function withLabels(workload: Workload, labels: Record<string, string>): Workload {
  return {
    ...workload,
    metadata: { ...workload.metadata, labels: { ...workload.metadata.labels, ...labels } },
  };
}

function describe({ metadata, spec, status = {} }: Workload): Group {
  const failure = status.conditions?.find((it) => it.type === 'ReplicaFailure' && it.status === 'True');
  return {
    name: metadata.name,
    replicas: spec?.replicas ?? 0,
    revision: metadata.labels?.[LABELS.revision] ?? '',
    available: status.availableReplicas ?? 0,
    selector: Object.entries(spec?.selector.matchLabels ?? {})
      .map((pair) => pair.join('='))
      .sort()
      .join(','),
    problem: failure && { reason: 'PodsRefused', message: failure.message ?? '' },
  };
}
