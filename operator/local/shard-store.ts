import type { ShardRecord } from '../../runtime/control/shard.ts';
import type { Cluster } from '../api/kinds.ts';
import { ShardSpec, fromSpec, toSpec } from '../api/shard-spec.ts';
import { messageOf } from '../platform/errors.ts';
import type { StoredShard } from '../platform/platform.ts';
import { pathIn, readTextIfPresent, writeDurably } from './data-dir.ts';

/**
 * Keeps each shard's record in a file, whose text serves as its revision. The data folder's lock makes this the only
 * writer.
 */
export class ShardStore {
  readonly #dataDir: string;

  constructor(dataDir: string) {
    this.#dataDir = dataDir;
  }

  async read(cluster: Cluster, shard: string): Promise<StoredShard | undefined> {
    const path = this.#pathOf(cluster, shard);
    const revision = await readTextIfPresent(path);
    if (revision === undefined) return undefined;
    try {
      return { record: fromSpec(ShardSpec.parse(JSON.parse(revision))), revision };
    } catch (error) {
      const advice = 'delete it to have it rebuilt from the disks';
      throw new Error(`${path} is not a shard record; ${advice}: ${messageOf(error)}`, { cause: error });
    }
  }

  async write(cluster: Cluster, shard: string, record: ShardRecord, replaces?: string): Promise<StoredShard> {
    const path = this.#pathOf(cluster, shard);
    if ((await readTextIfPresent(path)) !== replaces) throw new Error(`${path} changed since it was read`);
    const revision = `${JSON.stringify(toSpec(record), undefined, 2)}\n`;
    await writeDurably(path, revision);
    return { record, revision };
  }

  #pathOf(cluster: Cluster, shard: string): string {
    return pathIn(this.#dataDir, cluster, 'shards', `${shard}.json`);
  }
}
