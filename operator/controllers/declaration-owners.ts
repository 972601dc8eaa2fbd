import type { Deletion } from '../../runtime/control/settings.ts';
import { type Declaration, declaredName } from '../api/declarations.ts';
import type { DeclarationStatus, PendingDeletion } from '../api/status.ts';
import type { StoredResource } from '../platform/platform.ts';
import type { Tenancy } from './tenancy.ts';

export function subjectOf(declaration: Declaration): Deletion {
  return { kind: declaration.kind, name: declaredName(declaration) };
}

export function subjectText({ kind, name }: Deletion): string {
  return `${kind} ${name}`;
}

/**
 * Returns what the broker must delete along with a deleted resource. A resource that never owned its name deletes
 * nothing.
 */
export function deletionOf(
  declaration: Declaration,
  { status }: StoredResource,
): PendingDeletion | undefined {
  const wasOwner = (status as DeclarationStatus | undefined)?.name === declaredName(declaration);
  return wasOwner && declaration.spec.deletionPolicy === 'Delete'
    ? { ...subjectOf(declaration), askedBy: declaration.metadata.namespace }
    : undefined;
}

/**
 * Returns the deletions that some shard has yet to make. A name that another resource declares by now is not deleted,
 * and neither is one that the namespace which asked has lost.
 */
export function pendingDeletions(
  asked: readonly PendingDeletion[],
  { owners, tenancy }: { readonly owners: ReadonlyMap<string, Declaration>; readonly tenancy: Tenancy },
  reportedByShard: ReadonlyMap<string, readonly Deletion[] | undefined>,
): PendingDeletion[] {
  const allowed = asked.filter((it) => it.askedBy === undefined || tenancy.mayDelete(it.askedBy, it));
  return keepWithinQuota(
    [...Map.groupBy(allowed, subjectText)].flatMap(([subject, [deletion]]) => {
      const doneOn = [...reportedByShard]
        .filter(
          ([shard, done]) =>
            deletion!.doneOn?.includes(shard) || done?.some((it) => subjectText(it) === subject),
        )
        .map(([shard]) => shard);
      return owners.has(subject) || doneOn.length === reportedByShard.size ? [] : [{ ...deletion!, doneOn }];
    }),
    tenancy,
  );
}

/** While a shard is away, a tenant could fill the cluster's status with deletions. One that is dropped keeps its data. */
function keepWithinQuota(deletions: readonly PendingDeletion[], tenancy: Tenancy): PendingDeletion[] {
  const counts = new Map<string, number>();
  return deletions.filter(({ askedBy = '' }) => {
    const quota = tenancy.limitsOf(askedBy)?.quota;
    const earlier = counts.get(askedBy) ?? 0;
    counts.set(askedBy, earlier + 1);
    return !quota || earlier < quota.topics + quota.consumerGroups;
  });
}
