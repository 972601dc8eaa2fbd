import type { PendingDeletion, Status } from '../api/status.ts';
import type { LiveCluster, LivePlan } from '../control/live-cluster.ts';
import type { Platform, ResourceIdentity, ResourceKey } from '../platform/platform.ts';
import type { Dependents } from './dependents.ts';
import type { KeyExchange } from './key-exchange.ts';
import type { Notice } from './notices.ts';
import type { Verdict } from './verdict.ts';

/** The operator gives this context to each controller. */
export interface Context {
  readonly platform: Platform;
  readonly dependents: Dependents;
  readonly keys: KeyExchange;
  /** Starts or updates the cluster's links, tuner and failover. */
  goLive(plan: LivePlan): LiveCluster;
  findLive(key: ResourceKey): LiveCluster | undefined;
  /** Returns the topics and groups of deleted resources that the cluster's status does not list for deletion yet. */
  askedDeletions(cluster: ResourceKey): readonly PendingDeletion[];
}

export interface Outcome<S extends Status = Status> {
  readonly verdict: Verdict;
  /** These are the status fields besides the conditions. If they are left out, the stored ones stay. */
  readonly details?: Omit<S, 'observedGeneration' | 'conditions'>;
  /** The condition of a notice that is left out stays as it was. */
  readonly notices?: readonly Notice[];
  /** This is true if `details` lists the deletions that `askedDeletions` returned. */
  readonly tookDeletions?: boolean;
}

/** Returns the name of the Service that clients use. The names of all else that the cluster owns begin with it. */
export function baseName({ kind, metadata }: ResourceIdentity): string {
  return `${metadata.name}-${kind === 'RpcCluster' ? 'rpc' : 'broker'}`;
}

export function internalTlsName(cluster: ResourceIdentity): string {
  return `${baseName(cluster)}-internal-tls`;
}
