import { stringify } from 'yaml';
import { z } from 'zod';
import { RequestCode } from '../../runtime/broker/remoting/codes.ts';
import { ObjectName } from '../api/common.ts';
import { UserError } from '../platform/errors.ts';
import { BrokerContents, toManifests } from './imported.ts';
import { say, warn } from './output.ts';
import { keysFromEnvironment } from './remoting-client.ts';
import { askRocketMq } from './rocketmq-admin.ts';

const MASTER_ID = '0';
const ClusterInfo = z.object({
  brokerAddrTable: z.record(
    z.string(),
    z.object({ cluster: z.string(), brokerAddrs: z.record(z.string(), z.string()) }),
  ),
});

export interface ImportOptions {
  readonly from: string;
  readonly fromCluster?: string;
  readonly cluster: string;
  readonly tls?: boolean;
}

export async function importCluster({ from, fromCluster, cluster, tls }: ImportOptions): Promise<void> {
  if (!ObjectName.safeParse(cluster).success)
    throw new UserError('--cluster: give the name of a BrokerCluster');
  const access = { ...keysFromEnvironment(), tls: tls ? {} : undefined };
  const nameServer = from.split(';')[0]!.trim();
  const all = Object.entries(
    read(ClusterInfo, await askRocketMq(nameServer, RequestCode.clusterInfo, access)).brokerAddrTable,
  );
  const clusters = [...new Set(all.map(([, broker]) => broker.cluster))];
  const chosen = fromCluster ?? (clusters.length === 1 ? clusters[0] : undefined);
  if (clusters.length === 0) throw new UserError(`no broker is registered at ${nameServer}`);
  if (!chosen || !clusters.includes(chosen))
    throw new UserError(`--from-cluster: give one of ${JSON.stringify(clusters)}`);

  const contents = [];
  for (const [name, { brokerAddrs }] of all.filter(([, broker]) => broker.cluster === chosen)) {
    const master = brokerAddrs[MASTER_ID];
    if (!master)
      throw new UserError(`the broker ${JSON.stringify(name)} has no master, so its topics would be missed`);
    const tables = await Promise.all(
      [RequestCode.allTopicConfigs, RequestCode.allGroupConfigs].map((code) =>
        askRocketMq(master, code, access),
      ),
    );
    contents.push(read(BrokerContents, Object.assign({}, ...tables)));
  }
  const { manifests, warnings } = toManifests(contents, [chosen, ...all.map(([name]) => name)], cluster);
  for (const warning of warnings) warn(`warning: ${warning}`);
  // Kubernetes reads YAML 1.1, in which more bare words are booleans.
  say(
    manifests
      .map((manifest) => stringify(manifest, { version: '1.1' }))
      .join('---\n')
      .trimEnd(),
  );
}

function read<S extends z.ZodType>(schema: S, answer: unknown): z.output<S> {
  const { data, error } = schema.safeParse(answer);
  if (error) throw new UserError(`RocketMQ's answer is not understood: ${z.prettifyError(error)}`);
  return data;
}
