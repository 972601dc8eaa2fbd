import { backoffMs } from '../../runtime/control/backoff.ts';
import { pause } from '../platform/pause.ts';
import { messageOf } from '../platform/errors.ts';
import { type ApiClient, type Selection, statusOf, type WatchEvent } from './api-client.ts';
import { type Kind, type KubeObject, typeOf } from './objects/resources.ts';

const RETRY = { firstMs: 100, maxMs: 5000 };
/** A watch that ends sooner than this counts as a failure, so that a proxy which cuts watches is not hammered. */
const SHORTEST_HEALTHY_WATCH_MS = 1000;
/**
 * The cache lists again after this many empty watches. After etcd is restored, a watch from a version that etcd has
 * lost gives no event, bookmark or error.
 */
const MAX_EMPTY_WATCHES = 4;

export interface InformerOptions<T> extends Omit<Selection, 'fieldSelector'> {
  readonly kind: Kind;
  /** If this is left out, every namespace is watched. */
  readonly namespaces?: readonly string[];
  /** Annotations may be large, so they are dropped unless this is set. */
  readonly keepsAnnotations?: boolean;
  /** Drops what the cache need not hold. */
  readonly trim?: (object: T) => T;
  readonly changed: (object: T, isGone: boolean) => void;
  /** This is called only for a deletion that the watch showed, with the object's last state. */
  readonly deleted?: (object: T) => void;
}

interface Logger {
  warn(fields: { kind: Kind; error: string }, message: string): void;
}

/** A scope is one list and watch, of one namespace or of all. */
interface Scope {
  readonly namespace: string | undefined;
  /** This is the resource version that the cache has reached. It is absent when the cache must list again. */
  version?: string;
}

/** Caches the objects of one kind. Unlike the library's informer, it recovers from every fault and lists in pages. */
export class Informer<T extends KubeObject> {
  readonly #client: ApiClient;
  readonly #logger: Logger;
  readonly #options: InformerOptions<T>;
  readonly #namespaces = new Map<string, Map<string, T>>();
  readonly #scopes: Scope[];

  constructor(client: ApiClient, logger: Logger, options: InformerOptions<T>) {
    this.#client = client;
    this.#logger = logger;
    this.#options = options;
    this.#scopes = (options.namespaces ?? [undefined]).map((namespace) => ({ namespace }));
  }

  /** Resolves once the cache is filled. It is kept current until the signal aborts. */
  async start(signal: AbortSignal): Promise<void> {
    await Promise.all(
      this.#scopes.map(
        (scope) => new Promise<void>((resolve) => void this.#run(scope, signal, resolve).then(resolve)),
      ),
    );
  }

  get(namespace: string, name: string): T | undefined {
    return this.#namespaces.get(namespace)?.get(name);
  }

  list(namespace?: string): T[] {
    if (namespace === undefined)
      return [...this.#namespaces.values()].flatMap((objects) => [...objects.values()]);
    return [...(this.#namespaces.get(namespace)?.values() ?? [])];
  }

  /** Stores the result of a write before the watch shows it, so that the operator reads what it wrote. */
  remember(object: T): void {
    const { namespace } = object.metadata;
    const version = this.#scopes.find((scope) => (scope.namespace ?? namespace) === namespace)?.version;
    if (versionOf(object) > Number(version)) this.#store(object, false);
  }

  /** Removes a deleted object before the watch shows its deletion. */
  forget(object: T): void {
    this.#store(object, true);
  }

  async #run(scope: Scope, signal: AbortSignal, filled: () => void): Promise<void> {
    const { kind, labelSelector } = this.#options;
    let failures = 0;
    let emptyWatches = 0;
    while (!signal.aborted) {
      const startedAt = performance.now();
      try {
        const resourceVersion = scope.version ?? (await this.#relist(scope));
        filled();
        if (signal.aborted) return;
        const receive = (event: WatchEvent<T>): void => this.#receive(scope, event);
        await this.#client.watch(
          { kind, namespace: scope.namespace },
          { labelSelector, resourceVersion },
          receive,
          signal,
        );
        emptyWatches = scope.version === resourceVersion ? emptyWatches + 1 : 0;
        if (emptyWatches === MAX_EMPTY_WATCHES) [scope.version, emptyWatches] = [undefined, 0];
        failures = performance.now() - startedAt < SHORTEST_HEALTHY_WATCH_MS ? failures + 1 : 0;
      } catch (error) {
        failures++;
        // 410 means that the cache's version is too old. 504 means that it is newer than the server's, as after a
        // restore.
        if (statusOf(error) === 410 || statusOf(error) === 504) scope.version = undefined;
        else this.#logger.warn({ kind, error: messageOf(error) }, 'a watch failed and will be started again');
      }
      if (failures > 0) await pause(backoffMs(RETRY, failures), signal);
    }
  }

  async #relist(scope: Scope): Promise<string> {
    const { kind, changed } = this.#options;
    const listed = new Map<string, Map<string, T>>();
    let version = '';
    for await (const { items, metadata } of this.#client.list<T>(
      { kind, namespace: scope.namespace },
      this.#options,
    )) {
      for (const item of items) insert(listed, this.#trim(item));
      version = metadata.resourceVersion;
    }
    const before = new Map(
      [...this.#namespaces].filter(([namespace]) => namespace === (scope.namespace ?? namespace)),
    );
    for (const namespace of before.keys()) this.#namespaces.delete(namespace);
    for (const [namespace, objects] of listed) this.#namespaces.set(namespace, objects);
    scope.version = version;
    for (const object of everyObject(before)) if (!find(listed, object)) changed(object, true);
    for (const object of everyObject(listed)) {
      if (find(before, object)?.metadata.resourceVersion !== object.metadata.resourceVersion)
        changed(object, false);
    }
    return version;
  }

  #receive(scope: Scope, { type, object }: WatchEvent<T>): void {
    if (type !== 'BOOKMARK') {
      const isGone = type === 'DELETED';
      this.#store(object, isGone);
      if (isGone) this.#options.deleted?.(this.#trim(object));
      const current = find(this.#namespaces, object);
      this.#options.changed(current ?? object, !current);
    }
    scope.version = object.metadata.resourceVersion;
  }

  #store(object: T, isGone: boolean): void {
    const cached = find(this.#namespaces, object);
    if (cached && versionOf(cached) > versionOf(object)) return;
    if (!isGone) return insert(this.#namespaces, this.#trim(object));
    const { namespace, name } = object.metadata;
    this.#namespaces.get(namespace)?.delete(name);
    if (this.#namespaces.get(namespace)?.size === 0) this.#namespaces.delete(namespace);
  }

  #trim(object: T): T {
    const { kind, onlyMetadata, keepsAnnotations, trim = (whole: T): T => whole } = this.#options;
    const annotations = keepsAnnotations ? object.metadata.annotations : undefined;
    const metadata = { ...object.metadata, managedFields: undefined, annotations };
    return trim({ ...(onlyMetadata ? ({} as T) : object), ...typeOf(kind), metadata });
  }
}

/**
 * Versions of one kind are ordered. If they are not numbers, every comparison fails and only the watch updates the
 * cache.
 */
function versionOf({ metadata }: KubeObject): number {
  return Number(metadata.resourceVersion);
}

function find<T>(namespaces: Map<string, Map<string, T>>, { metadata }: KubeObject): T | undefined {
  return namespaces.get(metadata.namespace)?.get(metadata.name);
}

function insert<T extends KubeObject>(namespaces: Map<string, Map<string, T>>, object: T): void {
  const { namespace, name } = object.metadata;
  namespaces.set(namespace, (namespaces.get(namespace) ?? new Map<string, T>()).set(name, object));
}

function everyObject<T>(namespaces: Map<string, Map<string, T>>): Iterable<T> {
  return namespaces.values().flatMap((objects) => objects.values());
}
