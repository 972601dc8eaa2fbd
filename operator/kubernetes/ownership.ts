import { isDeepStrictEqual } from 'node:util';
import type { Cluster } from '../api/kinds.ts';
import { StalledError } from '../platform/errors.ts';
import type { ApiClient } from './api-client.ts';
import { isMadeFor, ownersOf } from './objects/metadata.ts';
import { guardFromPruning } from './pruning.ts';
import { type Kind, type KubeObject, targetOf } from './objects/resources.ts';

/** Throws unless the cluster may change this object. */
export function assertOwnable(cluster: Cluster, kind: Kind, object: KubeObject): void {
  const { name, deletionTimestamp, ownerReferences = [] } = object.metadata;
  if (!isMadeFor(cluster, object)) {
    throw new StalledError(
      'NameConflict',
      `the ${kind} ${name} exists and is not this ${cluster.kind}'s; delete it, or rename the ${cluster.kind}`,
    );
  }
  // Adopting an object of an earlier cluster with this name would race with the garbage collector.
  const isPredecessors = ownerReferences.some(
    ({ controller, uid }) => controller && uid !== cluster.metadata.uid,
  );
  if (isPredecessors || deletionTimestamp)
    throw new Error(`waiting for the earlier ${kind} ${name} to be removed`);
}

/**
 * Sets the owner of an object that is never applied, so that only the deletion policy decides when it goes. Resolves to
 * the updated object.
 */
export async function ensureRetention<T extends KubeObject>(
  client: ApiClient,
  cluster: Cluster,
  { kind, object }: { kind: Kind; object: T },
  retained: boolean,
): Promise<T> {
  assertOwnable(cluster, kind, object);
  const guarded = await guardFromPruning(client, kind, object);
  const { ownerReferences: before = [], resourceVersion } = guarded.metadata;
  const after = [...before.filter(({ controller }) => !controller), ...ownersOf(cluster, retained)];
  if (isDeepStrictEqual(new Set(before), new Set(after))) return guarded;
  return client.set<T>(targetOf(kind, object), {
    '/metadata/resourceVersion': resourceVersion,
    '/metadata/ownerReferences': after,
  });
}
