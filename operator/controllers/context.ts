import type { Deletion } from '../../runtime/control/settings.ts';
import type { Status } from '../api/status.ts';
import type { LiveCluster, LivePlan } from '../control/live-cluster.ts';
import type { Platform, ResourceIdentity, ResourceKey } from '../platform/platform.ts';
import type { Notice } from './notices.ts';
import type { Verdict } from './verdict.ts';

/** What a controller works with. */
export interface Context {
  readonly platform: Platform;
  /** Starts or updates the cluster's links, tuner and failover. */
  goLive(plan: LivePlan): LiveCluster;
  findLive(key: ResourceKey): LiveCluster | undefined;
  /** What deleted resources take along, and the cluster's status does not list yet. */
  askedDeletions(cluster: ResourceKey): readonly Deletion[];
}

export interface Outcome<S extends Status = Status> {
  readonly verdict: Verdict;
  /** The rest of the status. Left out, it stays as it was. */
  readonly details?: Omit<S, 'observedGeneration' | 'conditions'>;
  /** One that is left out stays as it was. */
  readonly notices?: readonly Notice[];
  /** The details list what `askedDeletions` gave. */
  readonly tookDeletions?: boolean;
}

/** The name of the Service that clients use. Everything else that the cluster owns begins with it. */
export function baseName({ kind, metadata }: ResourceIdentity): string {
  return `${metadata.name}-${kind === 'RpcCluster' ? 'rpc' : 'broker'}`;
}

export function internalTlsName(cluster: ResourceIdentity): string {
  return `${baseName(cluster)}-internal-tls`;
}
