import type { Problem } from '../../runtime/control/report.ts';
import type { BrokerCluster } from '../api/broker-cluster.ts';
import { memberNames } from '../platform/identity.ts';
import type { GroupPlan } from '../platform/platform.ts';
import type { ApiClient } from './api-client.ts';
import type { Caches } from './caches.ts';
import { isMadeFor, isOwnedBy, LABELS } from './objects/metadata.ts';
import { countAdmitted } from './objects/placement.ts';
import { claimName, type Workload } from './objects/workloads.ts';
import { findSchedulingProblem, problem } from './pods.ts';
import { type KubeObject, targetOf } from './objects/resources.ts';
import {
  createdMs,
  explainPending,
  FAILURE_GRACE_MS,
  hasHadVolume,
  isDisposable,
  isOutdated,
  isOversized,
  type KubeEvent,
} from './unbound-claims.ts';
import type { Claim } from './volumes.ts';

/** Watches a shard's new members until they have nodes and volumes, and reports what holds them up. */
export class Provisioning {
  readonly #client: ApiClient;
  readonly #caches: Caches;
  /** For each StatefulSet's uid, this is the time since which it has lacked a pod. */
  readonly #shortSinceMs = new Map<string | undefined, number>();

  constructor(client: ApiClient, caches: Caches) {
    this.#client = client;
    this.#caches = caches;
  }

  countBound(cluster: BrokerCluster): number {
    const claims = this.#caches.claims.list(cluster.metadata.namespace);
    return claims.filter((claim) => isMadeFor(cluster, claim) && hasHadVolume(claim)).length;
  }

  countAdmitted(
    { metadata: { namespace } }: BrokerCluster,
    plan: GroupPlan,
    live: Workload | undefined,
  ): number {
    const placements = memberNames(plan.name, plan.replicas).map((member) => {
      const claim = this.#caches.claims.get(namespace, claimName(member));
      const pod = this.#caches.pods.get(namespace, member);
      return {
        hasVolume: claim !== undefined && hasHadVolume(claim),
        isSchedulingOver: Boolean(pod && (pod.spec?.nodeName ?? findSchedulingProblem(pod, Date.now()))),
      };
    });
    return countAdmitted(placements, live?.spec?.replicas ?? 0);
  }

  /** A claim template cannot change, so a corrected one takes a new StatefulSet, which adopts the pods. */
  async checkTemplate(cluster: BrokerCluster, live: Workload | undefined, inputs: string): Promise<void> {
    const template = live?.spec?.volumeClaimTemplates?.[0]?.spec as Claim['spec'] | undefined;
    if (!live || !template || !isOwnedBy(cluster, live)) return;
    // The StatefulSet was made from this very spec, so any difference comes from an admission policy and would come
    // back.
    if (live.metadata.labels?.[LABELS.inputs] === inputs) return;
    const { storage } = cluster.spec;
    if (template.storageClassName === storage.storageClassName && !isOversized(template, storage)) return;
    const { name, uid, deletionTimestamp } = live.metadata;
    if (!deletionTimestamp)
      await this.#client.delete(targetOf('StatefulSet', live), uid, { propagationPolicy: 'Orphan' });
    throw new Error(`making the StatefulSet ${name} again, with the corrected spec.storage`);
  }

  /** Replaces the claims that an earlier spec left waiting, and names what the others wait for. */
  async review(cluster: BrokerCluster, workload: Workload): Promise<Problem | undefined> {
    const { namespace, name } = workload.metadata;
    const members = memberNames(name, workload.spec?.replicas ?? 0);
    let found = await this.#explainMissingPods(workload, members);
    for (const member of members) {
      const claim = this.#caches.claims.get(namespace, claimName(member));
      if (!claim || hasHadVolume(claim) || claim.metadata.deletionTimestamp) continue;
      const pod = this.#caches.pods.get(namespace, member);
      const isYoung = Date.now() - createdMs(claim) < FAILURE_GRACE_MS;
      const events = isYoung ? [] : await this.#eventsOf(claim);
      const cause = explainPending(claim, events, Date.now());
      const isFailing = Boolean(cause ?? (pod && findSchedulingProblem(pod, Date.now())));
      const isWrong = isOutdated(claim, workload, cluster.spec.storage, isFailing);
      if (isWrong && isMadeFor(cluster, claim) && isDisposable(claim)) await this.#discard(claim, member);
      else if (cause)
        found = problem('VolumePending', `the claim ${claim.metadata.name} has no volume: ${cause}`);
    }
    return found;
  }

  /** Deletes a claim and its pod. The StatefulSet creates both again. */
  async #discard(claim: Claim, member: string): Promise<void> {
    const { namespace, uid, resourceVersion } = claim.metadata;
    // The version precondition protects a claim that has been bound since it was read.
    const preconditions = { uid, resourceVersion };
    const isGone = await this.#client.delete(targetOf('PersistentVolumeClaim', claim), uid, {
      preconditions,
    });
    const pod = this.#caches.pods.get(namespace, member);
    if (isGone && pod) await this.#client.delete(targetOf('Pod', pod), pod.metadata.uid);
  }

  /** Unlike a Deployment, a StatefulSet tells of a refused pod or claim only in an event. */
  async #explainMissingPods(workload: Workload, members: readonly string[]): Promise<Problem | undefined> {
    const { pods, workloads } = this.#caches;
    const { namespace, uid } = workload.metadata;
    if (members.every((member) => pods.get(namespace, member))) {
      this.#shortSinceMs.delete(uid);
      return undefined;
    }
    if (!this.#shortSinceMs.has(uid)) {
      const existing = new Set(workloads.StatefulSet.cache.list().map(({ metadata }) => metadata.uid));
      for (const known of this.#shortSinceMs.keys())
        if (!existing.has(known)) this.#shortSinceMs.delete(known);
      this.#shortSinceMs.set(uid, performance.now());
    }
    if (performance.now() - this.#shortSinceMs.get(uid)! < FAILURE_GRACE_MS) return undefined;
    const last = (await this.#eventsOf(workload)).at(-1);
    return last?.reason === 'FailedCreate' ? problem('PodsRefused', last.message ?? '') : undefined;
  }

  /**
   * Returns an object's events, the oldest first. Their times have only whole seconds, so they are sorted by version.
   */
  async #eventsOf({ metadata: { namespace, uid } }: KubeObject): Promise<KubeEvent[]> {
    const pages = await Array.fromAsync(
      this.#client.list<KubeEvent>(
        { kind: 'Event', namespace },
        { fieldSelector: `involvedObject.uid=${uid}` },
      ),
    );
    const versionOf = ({ metadata }: KubeEvent): number => Number(metadata.resourceVersion);
    return pages.flatMap(({ items }) => items).toSorted((a, b) => versionOf(a) - versionOf(b));
  }
}
