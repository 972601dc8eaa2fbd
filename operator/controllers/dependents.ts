import type { BrokerCluster } from '../api/broker-cluster.ts';
import { clusterKeyOf } from '../api/declarations.ts';
import { type Dependent, DEPENDENT_KINDS, isDependent } from '../api/kinds.ts';
import { validStored } from '../api/validate.ts';
import { idOf, keyText } from '../platform/identity.ts';
import type { Platform, ResourceKey } from '../platform/platform.ts';
import { Admission } from './admission.ts';
import { reconciling, type Verdict } from './verdict.ts';

/**
 * Finds the Topics, ConsumerGroups and BrokerUsers of each cluster. A cluster's admission is decided again only after a
 * spec has changed, since each of its resources asks for it every few seconds.
 */
export class Dependents {
  readonly #platform: Pick<Platform, 'resource'>;
  readonly #known = new Map<string, Dependent>();
  readonly #byCluster = new Map<string, Map<string, Dependent>>();
  readonly #admissions = new Map<string, { readonly version: string; readonly admission: Admission }>();

  constructor(platform: Pick<Platform, 'resource'>) {
    this.#platform = platform;
  }

  /** Takes note of a resource that may have changed or gone, and returns the clusters that this affects. */
  update(key: ResourceKey): ResourceKey[] {
    const id = keyText(key);
    const stored = this.#platform.resource(key);
    if (!stored) this.#admissions.delete(id);
    if (!DEPENDENT_KINDS.some((kind) => kind === key.kind)) return [];
    // A user loses its access when its deletion is asked for, whatever finalizer holds it up.
    const isGone = !stored || (stored.kind === 'BrokerUser' && stored.metadata.deletionTimestamp);
    const now = !isGone && isDependent(stored) ? validStored(stored.kind, stored) : undefined;
    const before = this.#known.get(id);
    if ((before && versionOf(before)) === (now && versionOf(now))) return [];
    if (before) this.#remove(before);
    if (now) this.#add(now);
    const clusters = [before, now].flatMap((it) => (it ? [clusterKeyOf(it)] : []));
    for (const cluster of clusters) this.#admissions.delete(keyText(cluster));
    return clusters;
  }

  /** The list includes those that the cluster refuses. */
  of(cluster: ResourceKey): Dependent[] {
    return [...(this.#byCluster.get(keyText(cluster))?.values() ?? [])];
  }

  admissionOf(cluster: BrokerCluster): Admission {
    const [id, version] = [idOf(cluster), versionOf(cluster)];
    const known = this.#admissions.get(id);
    if (known?.version === version) return known.admission;
    const admission = new Admission(cluster, [...(this.#byCluster.get(id)?.values() ?? [])]);
    this.#admissions.set(id, { version, admission });
    return admission;
  }

  /** Returns the cluster that takes a resource, or says why none does. */
  admit(resource: Dependent): { cluster: BrokerCluster; admission: Admission } | { verdict: Verdict } {
    const key = clusterKeyOf(resource);
    const stored = this.#platform.resource(key);
    const cluster = stored && validStored('BrokerCluster', stored);
    // The resource is not Stalled, because it is often applied a moment before its cluster.
    if (!cluster) {
      const message = `spec.clusterRef: there is no BrokerCluster "${key.name}" in namespace ${key.namespace}`;
      return { verdict: reconciling('ClusterNotFound', message) };
    }
    const admission = this.admissionOf(cluster);
    const verdict = admission.refusals.get(idOf(resource));
    return verdict ? { verdict } : { cluster, admission };
  }

  #add(resource: Dependent): void {
    const cluster = keyText(clusterKeyOf(resource));
    const siblings = this.#byCluster.get(cluster) ?? new Map<string, Dependent>();
    this.#byCluster.set(cluster, siblings.set(idOf(resource), resource));
    this.#known.set(idOf(resource), resource);
  }

  #remove(resource: Dependent): void {
    const cluster = keyText(clusterKeyOf(resource));
    this.#known.delete(idOf(resource));
    this.#byCluster.get(cluster)?.delete(idOf(resource));
    if (this.#byCluster.get(cluster)?.size === 0) this.#byCluster.delete(cluster);
  }
}

function versionOf({ metadata: { uid, generation } }: BrokerCluster | Dependent): string {
  return `${uid} ${generation}`;
}
