import type { ShardRecord } from '../../runtime/control/shard.ts';
import type { Cluster } from '../api/kinds.ts';
import { ShardSpec, fromSpec, toSpec } from '../api/shard-spec.ts';
import type { StoredShard } from '../platform/platform.ts';
import type { ApiClient } from './api-client.ts';
import { metadataOf } from './objects/metadata.ts';
import { assertOwnable } from './ownership.ts';
import { PRUNING_GUARD } from './objects/pruning-guard.ts';
import { type KubeObject, type Target, typeOf } from './objects/resources.ts';

interface ShardObject extends KubeObject {
  readonly spec: unknown;
}

export function retainsData(cluster: Cluster): boolean {
  return cluster.kind === 'BrokerCluster' && cluster.spec.storage.deletionPolicy === 'Retain';
}

export async function readShard(
  client: ApiClient,
  cluster: Cluster,
  name: string,
): Promise<StoredShard | undefined> {
  const object = await client.get<ShardObject>(shardTarget(cluster, name));
  if (object) assertOwnable(cluster, 'BrokerShard', object);
  return object && toStored(object);
}

export async function writeShard(
  client: ApiClient,
  cluster: Cluster,
  name: string,
  record: ShardRecord,
  replaces: string | undefined,
): Promise<StoredShard> {
  const target = shardTarget(cluster, name);
  const spec = toSpec(record);
  if (replaces !== undefined) {
    return toStored(await client.set(target, { '/metadata/resourceVersion': replaces, '/spec': spec }));
  }
  const metadata = {
    ...metadataOf(cluster, name, { group: name, retained: retainsData(cluster) }),
    annotations: PRUNING_GUARD,
  };
  return toStored(await client.create(target, { ...typeOf('BrokerShard'), metadata, spec }));
}

function shardTarget({ metadata: { namespace } }: Cluster, name: string): Target {
  return { kind: 'BrokerShard', namespace, name };
}

function toStored({ spec, metadata: { resourceVersion = '' } }: ShardObject): StoredShard {
  return { record: fromSpec(ShardSpec.parse(spec)), revision: resourceVersion };
}
