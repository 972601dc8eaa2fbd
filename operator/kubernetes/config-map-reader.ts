import type { Cluster } from '../api/kinds.ts';
import { idOf, keyOf, keyText } from '../platform/identity.ts';
import type { ResourceKey } from '../platform/platform.ts';
import type { ApiClient } from './api-client.ts';
import type { ConfigMap } from './objects/config-maps.ts';
import type { KubeObject } from './objects/resources.ts';

/** Reads users' ConfigMaps, and knows which clusters to wake when one changes. */
export class ConfigMapReader {
  readonly #client: ApiClient;
  readonly #lastRead = new Map<string, { reader: ResourceKey; generation?: number; names: Set<string> }>();

  constructor(client: ApiClient) {
    this.#client = client;
  }

  read(cluster: Cluster, name: string): Promise<ConfigMap | undefined> {
    const { namespace, generation } = cluster.metadata;
    const known = this.#lastRead.get(idOf(cluster));
    const names = known && known.generation === generation ? known.names : new Set<string>();
    this.#lastRead.set(idOf(cluster), { reader: keyOf(cluster), generation, names: names.add(name) });
    return this.#client.get<ConfigMap>({ kind: 'ConfigMap', namespace, name });
  }

  readersOf({ metadata }: KubeObject): ResourceKey[] {
    return [...this.#lastRead.values()]
      .filter(({ reader, names }) => names.has(metadata.name) && reader.namespace === metadata.namespace)
      .map(({ reader }) => reader);
  }

  forget(reader: ResourceKey): void {
    this.#lastRead.delete(keyText(reader));
  }
}
