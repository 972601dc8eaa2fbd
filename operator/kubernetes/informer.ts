import type { Logger } from 'pino';
import { backoffMs } from '../../runtime/control/backoff.ts';
import { pause } from '../platform/pause.ts';
import { messageOf } from '../platform/errors.ts';
import { type ApiClient, statusOf, type WatchEvent } from './api-client.ts';
import { type Kind, type KubeObject, typeOf } from './resources.ts';

const RETRY = { firstMs: 100, maxMs: 5000 };
/** A watch that ends sooner than this counts as a failure, so that a proxy which cuts watches is not hammered. */
const SHORTEST_HEALTHY_WATCH_MS = 1000;

export interface InformerOptions<T> {
  readonly kind: Kind;
  readonly labelSelector?: string;
  /** Drops what the cache need not hold. */
  readonly trim?: (object: T) => T;
  readonly changed: (object: T, isGone: boolean) => void;
}

/** A cache of one kind in every namespace. Unlike the library's, it outlives every fault and pages its lists. */
export class Informer<T extends KubeObject> {
  readonly #client: ApiClient;
  readonly #logger: Logger;
  readonly #options: InformerOptions<T>;
  #namespaces = new Map<string, Map<string, T>>();
  /** How far the cache has got. Absent when it must list again. */
  #version: string | undefined;

  constructor(client: ApiClient, logger: Logger, options: InformerOptions<T>) {
    this.#client = client;
    this.#logger = logger;
    this.#options = options;
  }

  /** Resolves once the cache is filled. It is kept current until the signal aborts. */
  start(signal: AbortSignal): Promise<void> {
    return new Promise((resolve) => void this.#run(signal, resolve).then(resolve));
  }

  get(namespace: string, name: string): T | undefined {
    return this.#namespaces.get(namespace)?.get(name);
  }

  list(namespace?: string): T[] {
    if (namespace === undefined)
      return [...this.#namespaces.values()].flatMap((objects) => [...objects.values()]);
    return [...(this.#namespaces.get(namespace)?.values() ?? [])];
  }

  /** Takes the answer to a write ahead of the watch, so that the operator reads what it wrote. */
  remember(object: T): void {
    if (this.#version !== undefined && versionOf(object) > Number(this.#version)) this.#store(object, false);
  }

  async #run(signal: AbortSignal, filled: () => void): Promise<void> {
    const { kind, labelSelector } = this.#options;
    let failures = 0;
    while (!signal.aborted) {
      const startedAt = performance.now();
      try {
        const resourceVersion = this.#version ?? (await this.#relist());
        filled();
        if (signal.aborted) return;
        const receive = (event: WatchEvent<T>): void => this.#receive(event);
        await this.#client.watch({ kind }, { labelSelector, resourceVersion }, receive, signal);
        failures = performance.now() - startedAt < SHORTEST_HEALTHY_WATCH_MS ? failures + 1 : 0;
      } catch (error) {
        failures++;
        // 410: our version is too old. 504: it is newer than the server's, as after a restore.
        if (statusOf(error) === 410 || statusOf(error) === 504) this.#version = undefined;
        else this.#logger.warn({ kind, error: messageOf(error) }, 'a watch failed and will be started again');
      }
      if (failures > 0) await pause(backoffMs(RETRY, failures), signal);
    }
  }

  async #relist(): Promise<string> {
    const { kind, labelSelector, changed } = this.#options;
    const listed = new Map<string, Map<string, T>>();
    let version = '';
    for await (const { items, metadata } of this.#client.list<T>({ kind }, labelSelector)) {
      for (const item of items) insert(listed, this.#trim(item));
      version = metadata.resourceVersion;
    }
    const before = this.#namespaces;
    this.#namespaces = listed;
    this.#version = version;
    for (const object of everyObject(before)) if (!find(listed, object)) changed(object, true);
    for (const object of everyObject(listed)) {
      if (find(before, object)?.metadata.resourceVersion !== object.metadata.resourceVersion)
        changed(object, false);
    }
    return version;
  }

  #receive({ type, object }: WatchEvent<T>): void {
    if (type !== 'BOOKMARK') {
      const isGone = type === 'DELETED';
      this.#store(object, isGone);
      const current = find(this.#namespaces, object);
      this.#options.changed(current ?? object, !current);
    }
    this.#version = object.metadata.resourceVersion;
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
    const { kind, trim = (whole: T): T => whole } = this.#options;
    const metadata = { ...object.metadata, managedFields: undefined, annotations: undefined };
    return trim({ ...object, ...typeOf(kind), metadata });
  }
}

/** Versions of one kind are ordered. Where they are not numbers every comparison fails, and the watch alone rules. */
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
