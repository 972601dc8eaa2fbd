import type { BrokerCluster } from '../api/broker-cluster.ts';
import { parseBytes } from '../api/units.ts';
import type { KubeObject } from './objects/resources.ts';
import type { Claim } from './volumes.ts';

/** A provisioner's failure is reported only after this long, because it may fail once and then succeed. */
export const FAILURE_GRACE_MS = 10_000;
/** A provisioner that says nothing for this long is probably not running. */
const SILENCE_GRACE_MS = 60_000;

export interface KubeEvent extends KubeObject {
  readonly type?: string;
  readonly reason?: string;
  readonly message?: string;
}

type Storage = BrokerCluster['spec']['storage'];

/** A claim keeps its volume's name for good, even once that is lost. */
export function hasHadVolume({ spec, status }: Claim): boolean {
  return Boolean(spec.volumeName) || (status?.phase ?? 'Pending') !== 'Pending';
}

/**
 * Tells whether a claim can be deleted safely: it has never had a volume, and was not made to receive restored data.
 */
export function isDisposable(claim: Claim): boolean {
  const { dataSource, dataSourceRef, selector } = claim.spec;
  return !hasHadVolume(claim) && !dataSource && !dataSourceRef && !selector;
}

/** Tells whether a claim, or a claim template, asks for more than the spec does. A smaller one is grown instead. */
export function isOversized({ resources }: Claim['spec'], { size }: Storage): boolean {
  return parseBytes(resources.requests.storage) > parseBytes(size);
}

/** Where the spec names no class, a claim has the default one, whose name is not known here. */
export function contradicts({ spec }: Claim, storage: Storage): boolean {
  const { storageClassName = spec.storageClassName } = storage;
  return storageClassName !== spec.storageClassName || isOversized(spec, storage);
}

export function createdMs({ metadata }: KubeObject): number {
  return Date.parse(metadata.creationTimestamp ?? '');
}

/**
 * Tells whether an earlier StatefulSet left a claim that the present one would create better. The present one's own
 * claim would come back the same, even where an admission policy has made it contradict the spec.
 */
export function isOutdated(
  claim: Claim,
  workload: KubeObject,
  storage: Storage,
  isFailing: boolean,
): boolean {
  const leadMs = createdMs(workload) - createdMs(claim);
  // Creation times have whole seconds, so a claim from the same second may belong to either StatefulSet.
  return contradicts(claim, storage) ? leadMs >= 0 : leadMs > 0 && isFailing;
}

/**
 * Explains from a claim's events, the oldest first, why it has no volume. A claim that waits for its pod is explained
 * by the pod's status.
 */
export function explainPending(
  claim: Claim,
  events: readonly KubeEvent[],
  nowMs: number,
): string | undefined {
  const { spec } = claim;
  const ageMs = nowMs - createdMs(claim);
  if (ageMs < FAILURE_GRACE_MS) return undefined;
  if (!spec.storageClassName)
    return 'the cluster has no default StorageClass; set spec.storage.storageClassName, or make a class the default';
  const last = events.at(-1);
  if (last?.reason === 'WaitForFirstConsumer' || last?.reason === 'WaitForPodScheduled') return undefined;
  // A provisioner announces each new try after it has reported the last failure.
  const cause =
    events.findLast(({ type }) => type === 'Warning') ?? (ageMs < SILENCE_GRACE_MS ? undefined : last);
  return cause && `${cause.message} (StorageClass ${spec.storageClassName})`;
}
