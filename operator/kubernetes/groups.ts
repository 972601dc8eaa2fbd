import type { BrokerCluster } from '../api/broker-cluster.ts';
import type { Cluster } from '../api/kinds.ts';
import { digest, externalName } from '../platform/identity.ts';
import type { Group, GroupPlan, GroupState } from '../platform/platform.ts';
import type { ApiClient } from './api-client.ts';
import type { Caches } from './caches.ts';
import { buildGroupFiles, type ConfigMap } from './objects/config-maps.ts';
import { isMadeFor, isOwnedBy, LABELS } from './objects/metadata.ts';
import { buildPodTemplate, type PodTemplate, type PodEnvironment } from './objects/pod-template.ts';
import { buildDeployment, buildStatefulSet, isRolledOut, type Workload } from './objects/workloads.ts';
import type { OwnedObjects } from './owned-objects.ts';
import { ensureRetention } from './ownership.ts';
import { Provisioning } from './provisioning.ts';
import { type Kind, type KubeObject, targetOf } from './objects/resources.ts';
import { retainsData } from './shards.ts';
import { type Claim, growVolumes } from './volumes.ts';

/** Runs an RpcCluster's members as a Deployment, and each shard's as a StatefulSet. */
export class Groups {
  readonly #client: ApiClient;
  readonly #caches: Caches;
  readonly #defaultImage: string;
  readonly #provisioning: Provisioning;
  #isOpenShift: boolean | undefined;

  constructor(client: ApiClient, caches: Caches, defaultImage: string) {
    this.#client = client;
    this.#caches = caches;
    this.#defaultImage = defaultImage;
    this.#provisioning = new Provisioning(client, caches);
  }

  /**
   * Lists the cluster's workloads and retained BrokerShards. A retained one is a shard of an earlier cluster of this
   * name, whose volumes may hold unread messages.
   */
  list(cluster: Cluster): Group[] {
    const running = this.#workloadsOf(cluster)
      .cache.list(cluster.metadata.namespace)
      .filter((workload) => isOwnedBy(cluster, workload) && !workload.metadata.deletionTimestamp)
      .map(describe);
    const kept = this.#dataOf(cluster)
      .filter(
        ({ kind, object: { metadata } }) =>
          kind === 'BrokerShard' && metadata.labels?.[LABELS.drained] !== 'true',
      )
      .map(({ object }) => ({ name: object.metadata.name, replicas: 0, revision: '', available: 0 }));
    return [...running, ...kept.filter(({ name }) => !running.some((group) => group.name === name))];
  }

  async retain(cluster: Cluster): Promise<void> {
    const { claims, shards } = this.#caches;
    for (const item of this.#dataOf(cluster)) {
      const object = await ensureRetention(this.#client, cluster, item, retainsData(cluster));
      if (object === item.object) continue;
      if (item.kind === 'BrokerShard') shards.remember(object);
      else claims.remember(object as Claim);
    }
  }

  async run(cluster: Cluster, plan: GroupPlan): Promise<GroupState> {
    const { configMaps, upgrades } = this.#caches;
    const workloads = this.#workloadsOf(cluster);
    const files = buildGroupFiles(cluster, plan);
    const mounted = [files.config, ...(files.module ? [files.module] : [])];
    for (const configMap of mounted) await configMaps.apply(cluster, configMap);
    if (cluster.kind === 'BrokerCluster') await this.#markDrained(cluster, plan.name, false);

    const template = buildPodTemplate(cluster, plan, files, await this.#environmentOf(cluster));
    const fingerprint = plan.workload.kind === 'RpcCluster' && plan.workload.envFingerprint;
    const live = workloads.cache.get(cluster.metadata.namespace, plan.name);
    const inputs = digest([
      cluster.metadata.generation,
      files.module?.metadata.name,
      plan.tls.ca,
      fingerprint,
    ]);
    if (cluster.kind === 'BrokerCluster') await this.#provisioning.checkTemplate(cluster, live, inputs);
    const wanted = withLabels(this.#buildWorkload(cluster, plan, template, live), {
      [LABELS.revision]: template.metadata.labels[LABELS.revision]!,
      [LABELS.operator]: digest(this.#defaultImage),
      [LABELS.inputs]: inputs,
    });
    const applied = await upgrades.takeTurn(live, wanted, async (turn) => {
      if (turn === 'Wait') return undefined;
      return workloads.apply(
        cluster,
        turn === 'Upgrade' ? withLabels(wanted, { [LABELS.upgrading]: 'true' }) : wanted,
      );
    });
    if (applied && isRolledOut(applied)) await this.#pruneConfigMaps(cluster, plan.name, mounted);

    const state = describe(applied ?? live!);
    const volumes =
      cluster.kind === 'BrokerCluster' ? await this.#reconcileVolumes(cluster, plan, applied ?? live!) : {};
    return { ...state, ...volumes, problem: state.problem ?? volumes.problem, awaitsUpgrade: !applied };
  }

  async remove(cluster: Cluster, shard: string): Promise<void> {
    const { services, budgets } = this.#caches;
    for (const name of [externalName(shard), shard]) await services.withdraw(cluster, name);
    await budgets.withdraw(cluster, shard);
    await this.#pruneConfigMaps(cluster, shard, []);
    await this.#workloadsOf(cluster).withdraw(cluster, shard);
    await this.#markDrained(cluster, shard, true);
    for (const { kind, object } of retainsData(cluster) ? [] : this.#dataOf(cluster)) {
      if (object.metadata.labels?.[LABELS.group] === shard)
        await this.#client.delete(targetOf(kind, object), object.metadata.uid);
    }
  }

  async #environmentOf({ metadata }: Cluster): Promise<PodEnvironment> {
    this.#isOpenShift ??= await this.#client.hasApiGroup('security.openshift.io');
    const limitRanges = this.#caches.limitRanges.list(metadata.namespace);
    return { defaultImage: this.#defaultImage, assignsIds: this.#isOpenShift, limitRanges };
  }

  #buildWorkload(
    cluster: Cluster,
    plan: GroupPlan,
    template: PodTemplate,
    live: Workload | undefined,
  ): Workload {
    if (cluster.kind === 'RpcCluster') return buildDeployment(cluster, plan, template);
    const replicas = this.#provisioning.countAdmitted(cluster, plan, live);
    return buildStatefulSet(cluster, { ...plan, replicas }, template, live);
  }

  async #reconcileVolumes(
    cluster: BrokerCluster,
    plan: GroupPlan,
    workload: Workload,
  ): Promise<Pick<GroupState, 'problem' | 'volumeSize' | 'boundVolumes'>> {
    const pending = await this.#provisioning.review(cluster, workload);
    const { problem, volumeSize } = await growVolumes(this.#client, this.#caches.claims, cluster, plan);
    return { problem: pending ?? problem, volumeSize, boundVolumes: this.#provisioning.countBound(cluster) };
  }

  #workloadsOf({ kind }: Cluster): OwnedObjects<Workload> {
    return this.#caches.workloads[kind === 'RpcCluster' ? 'Deployment' : 'StatefulSet'];
  }

  #dataOf(cluster: Cluster): { kind: Kind; object: KubeObject }[] {
    const { claims, shards } = this.#caches;
    const { namespace } = cluster.metadata;
    return [
      ...claims.list(namespace).map((object) => ({ kind: 'PersistentVolumeClaim' as const, object })),
      ...shards.list(namespace).map((object) => ({ kind: 'BrokerShard' as const, object })),
    ].filter(({ object }) => isMadeFor(cluster, object) && !object.metadata.deletionTimestamp);
  }

  async #markDrained({ metadata: { namespace } }: Cluster, shard: string, isDrained: boolean): Promise<void> {
    const { shards } = this.#caches;
    const record = shards.get(namespace, shard);
    if (!record || (record.metadata.labels?.[LABELS.drained] === 'true') === isDrained) return;
    const labels = { ...record.metadata.labels, [LABELS.drained]: isDrained ? 'true' : undefined };
    shards.remember(await this.#client.set(targetOf('BrokerShard', record), { '/metadata/labels': labels }));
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
