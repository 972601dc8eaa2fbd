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
      const declaration = validStored(kind, stored);
      const key = declaration && clusterKeyOf(declaration);
      return declaration && key?.name === cluster.name && key.namespace === cluster.namespace
        ? [declaration]
        : [];
    }),
  );
}

export function isAllowed(
  { metadata, spec }: BrokerCluster,
  { metadata: { namespace } }: Declaration,
): boolean {
  return [metadata.namespace, ...(spec.allowedNamespaces ?? [])].some((it) => it === namespace || it === '*');
}

export function subjectOf(declaration: Declaration): Deletion {
  return { kind: declaration.kind, name: declaredName(declaration) };
}

export function subjectText({ kind, name }: Deletion): string {
  return `${kind} ${name}`;
}

/**
 * Chooses the owner of each topic and group, which is the oldest declaration from a namespace that the cluster allows.
 */
export function chooseOwners(
  cluster: BrokerCluster,
  declarations: readonly Declaration[],
): Map<string, Declaration> {
  const seniority = ({ metadata }: Declaration): string =>
    `${metadata.creationTimestamp ?? ''} ${metadata.namespace} ${metadata.name}`;
  const owners = new Map<string, Declaration>();
  for (const declaration of declarations.filter((it) => isAllowed(cluster, it))) {
    const subject = subjectText(subjectOf(declaration));
    const rival = owners.get(subject);
    if (!rival || seniority(declaration) < seniority(rival)) owners.set(subject, declaration);
  }
  return owners;
}

/**
 * Returns what the broker must delete along with a deleted resource. A resource that never owned its name deletes
 * nothing.
 */
export function deletionOf(declaration: Declaration, { status }: StoredResource): Deletion | undefined {
  const wasOwner = (status as DeclarationStatus | undefined)?.name === declaredName(declaration);
  return wasOwner && declaration.spec.deletionPolicy === 'Delete' ? subjectOf(declaration) : undefined;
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
