import type { Deletion } from '../../runtime/control/settings.ts';
import type { BrokerCluster } from '../api/broker-cluster.ts';
import { clusterKeyOf, type Declaration, DECLARATION_KINDS, declaredName } from '../api/declarations.ts';
import type { DeclarationStatus, PendingDeletion } from '../api/status.ts';
import { validStored } from '../api/validate.ts';
import type { Platform, ResourceKey, StoredResource } from '../platform/platform.ts';

/** Returns every Topic and ConsumerGroup that names the cluster, including those that the cluster does not allow. */
export function findDeclarations(platform: Platform, cluster: Omit<ResourceKey, 'kind'>): Declaration[] {
  return DECLARATION_KINDS.flatMap((kind) =>
    platform.resources(kind).flatMap((stored) => {
      const claim = validStored(kind, stored);
      const key = claim && clusterKeyOf(claim);
      return claim && key?.name === cluster.name && key.namespace === cluster.namespace ? [claim] : [];
    }),
  );
}

export function isAllowed(
  { metadata, spec }: BrokerCluster,
  { metadata: { namespace } }: Declaration,
): boolean {
  return [metadata.namespace, ...(spec.allowedNamespaces ?? [])].some((it) => it === namespace || it === '*');
}

export function subjectOf(claim: Declaration): Deletion {
  return { kind: claim.kind, name: declaredName(claim) };
}

export function subjectText({ kind, name }: Deletion): string {
  return `${kind} ${name}`;
}

/**
 * Chooses the owner of each topic and group, which is the oldest declaration from a namespace that the cluster allows.
 */
export function chooseOwners(
  cluster: BrokerCluster,
  claims: readonly Declaration[],
): Map<string, Declaration> {
  const seniority = ({ metadata }: Declaration): string =>
    `${metadata.creationTimestamp ?? ''} ${metadata.namespace} ${metadata.name}`;
  const owners = new Map<string, Declaration>();
  for (const claim of claims.filter((it) => isAllowed(cluster, it))) {
    const subject = subjectText(subjectOf(claim));
    const rival = owners.get(subject);
    if (!rival || seniority(claim) < seniority(rival)) owners.set(subject, claim);
  }
  return owners;
}

/**
 * Returns what the broker must delete along with a deleted resource. A resource that never owned its name deletes
 * nothing.
 */
export function deletionOf(claim: Declaration, { status }: StoredResource): Deletion | undefined {
  const wasOwner = (status as DeclarationStatus | undefined)?.name === declaredName(claim);
  return wasOwner && claim.spec.deletionPolicy === 'Delete' ? subjectOf(claim) : undefined;
}

/**
 * Returns the deletions that some shard has yet to make. A name that another resource declares by now is not deleted.
 */
export function pendingDeletions(
  asked: readonly PendingDeletion[],
  owners: ReadonlyMap<string, Declaration>,
  reportedByShard: ReadonlyMap<string, readonly Deletion[] | undefined>,
): PendingDeletion[] {
  return [...Map.groupBy(asked, subjectText)].flatMap(([subject, [deletion]]) => {
    const doneOn = [...reportedByShard]
      .filter(
        ([shard, done]) =>
          deletion!.doneOn?.includes(shard) || done?.some((it) => subjectText(it) === subject),
      )
      .map(([shard]) => shard);
    return owners.has(subject) || doneOn.length === reportedByShard.size ? [] : [{ ...deletion!, doneOn }];
  });
}
