import type { Address, Shard } from '../../runtime/control/settings.ts';
import type { BrokerCluster } from '../api/broker-cluster.ts';
import type { BrokerClusterStatus } from '../api/status.ts';
import { externalName, ordinalOf } from '../platform/identity.ts';
import type { Platform } from '../platform/platform.ts';
import type { ShardLayout } from './shard-layout.ts';

/** Gives each shard its Services, whose addresses outlive every failover. */
export async function exposeShard(
  platform: Platform,
  cluster: BrokerCluster,
  { name, draining }: ShardLayout,
  previous: BrokerClusterStatus | undefined,
): Promise<Shard> {
  // The spec may state no address for a shard that is being removed, whose consumers still need it.
  const kept = draining && previous?.shards?.find((shard) => shard.name === name)?.externalAddress;
  const { ip: host, ports } = await platform.expose(cluster, {
    name,
    listeners: ['remoting', 'replication'],
    shard: name,
  });
  return {
    name,
    address: { host, port: ports.remoting ?? 0 },
    peerAddress: { host, port: ports.replication ?? 0 },
    externalAddress: await exposeOutside(platform, cluster, name, kept),
    draining,
  };
}

async function exposeOutside(
  platform: Platform,
  cluster: BrokerCluster,
  shard: string,
  kept: string | undefined,
): Promise<Address | undefined> {
  const { external } = cluster.spec;
  const name = externalName(shard);
  if (!external) return platform.withdraw(cluster, name).then(() => undefined);
  const { outside } = await platform.expose(cluster, { name, listeners: ['external'], shard, external });
  const [, stated, port] = /^(.*):(\d+)$/.exec(external.addresses?.[ordinalOf(shard)] ?? kept ?? '') ?? [];
  const host = stated ?? outside?.host ?? (external.type === 'NodePort' ? external.host : undefined);
  const number = port ? Number(port) : outside?.port;
  return host && number ? { host: host.replace(/^\[(.*)\]$/, '$1'), port: number } : undefined;
}
