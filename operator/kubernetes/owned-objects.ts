import type { Logger } from 'pino';
import type { Cluster } from '../api/kinds.ts';
import { messageOf, StalledError } from '../platform/errors.ts';
import { digest } from '../platform/identity.ts';
import { type ApiClient, statusOf } from './api-client.ts';
import { Informer, type InformerOptions } from './informer.ts';
import { isOwnedBy } from './objects/metadata.ts';
import { assertOwnable } from './ownership.ts';
import { type Kind, type KubeObject, targetOf } from './objects/resources.ts';

/** Caches the objects of one kind that clusters own, and applies one only when its plan or the object has changed. */
export class OwnedObjects<T extends KubeObject> {
  readonly cache: Informer<T>;
  readonly #client: ApiClient;
  readonly #kind: Kind;
  /** For each namespace and name, this is a digest of what was last applied and of the state that it left. */
  readonly #applied = new Map<string, string>();

  constructor(client: ApiClient, logger: Logger, options: InformerOptions<T>) {
    this.#client = client;
    this.#kind = options.kind;
    this.cache = new Informer(client, logger, {
      ...options,
      changed: (object, isGone) => {
        if (isGone) this.#applied.delete(nameOf(object));
        options.changed(object, isGone);
      },
    });
  }

  async apply(cluster: Cluster, wanted: T): Promise<T> {
    const target = targetOf(this.#kind, wanted);
    const cached = this.cache.get(wanted.metadata.namespace, wanted.metadata.name);
    if (cached && this.#applied.get(nameOf(wanted)) === fingerprint(wanted, cached)) return cached;

    // The cache may hold only objects with our labels, and so miss someone else's of this name.
    const existing = cached ?? (await this.#client.get(target));
    if (existing) assertOwnable(cluster, this.#kind, existing);
    const result = await this.#client.apply<T>(target, wanted).catch((error: unknown) => {
      throw isRejection(error) ? new StalledError('RejectedByKubernetes', messageOf(error)) : error;
    });
    this.cache.remember(result);
    this.#applied.set(nameOf(wanted), fingerprint(wanted, result));
    return result;
  }

  /** Deletes the object, if it exists and the cluster owns it. */
  async withdraw(cluster: Cluster, name: string): Promise<void> {
    const object = this.cache.get(cluster.metadata.namespace, name);
    if (!object || !isOwnedBy(cluster, object)) return;
    await this.#client.delete(targetOf(this.#kind, object), object.metadata.uid);
    this.cache.forget(object);
  }
}

/**
 * The API server answers an unknown or mistyped field in an apply with a plain 500 that has no reason of its own. Only
 * its text sets that apart from a passing fault.
 */
function isRejection(error: unknown): boolean {
  return [400, 422].includes(statusOf(error) ?? 0) || messageOf(error).startsWith('failed to create typed');
}

function nameOf({ metadata }: KubeObject): string {
  return `${metadata.namespace}/${metadata.name}`;
}

/** The fingerprint uses a workload's generation, which ignores the status that changes all the time. */
function fingerprint(wanted: KubeObject, { metadata }: KubeObject): string {
  const { uid, generation, resourceVersion, deletionTimestamp, labels, ownerReferences = [] } = metadata;
  return digest([
    wanted,
    uid,
    generation ?? resourceVersion,
    deletionTimestamp,
    labels,
    ownerReferences.length,
  ]);
}
