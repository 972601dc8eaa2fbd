// The operator's benchmark, for with-cluster. Only one of the clusters has pods: two cores have no room for more.
import { setTimeout } from 'node:timers/promises';
import { ApiClient } from '../../operator/kubernetes/api-client.ts';
import { loadKubeConfig } from '../../operator/kubernetes/kubeconfig.ts';
import { answering, brokerCluster, rpcCluster, topic } from '../support/resources.ts';
import { until } from '../support/until.ts';
import { install } from './install.ts';
import { countOperatorWrites, inNamespace, OPERATOR_NAMESPACE } from './kubectl.ts';

const CHANGES = 200;
const IDLE_SECONDS = 65;
const namespace = 'default';
const [here, operator] = [inNamespace(namespace), inNamespace(OPERATOR_NAMESPACE)];
const api = new ApiClient(loadKubeConfig());
const many = (count: number, make: (name: string) => object) =>
  Array.from({ length: count }, (_, at) => make(`r${at}`));

await install();
await here.apply(
  brokerCluster('events'),
  ...many(250, (name) => rpcCluster(name, { replicas: 0, module: { inline: answering(0) } })),
  ...many(49, (name) => brokerCluster(name, { hibernated: true })),
  ...many(200, (name) => topic(name, { clusterRef: { name: 'events' } })),
);
const countReady = async () =>
  (await here.kubectl('get rpcclusters,brokerclusters,topics --no-headers')).match(/ True /g)?.length;
await until(async () => (await setTimeout(2000), (await countReady()) === 500), 600_000);

const times: number[] = [];
for (let at = 0; at < CHANGES; at++) {
  const [kind, field, value] =
    at % 2 === 0
      ? ['RpcCluster', '/spec/module/inline', answering(1)]
      : ['BrokerCluster', '/spec/replication/timeout', `${1000 + at}ms`];
  const target = { kind, namespace, name: `r${kind === 'RpcCluster' ? at : at % 49}` };
  const startedMs = performance.now();
  const { generation } = (await api.set(target, { [field]: value })).metadata;
  while ((await api.get(target)).status.observedGeneration !== generation) await setTimeout(10);
  times.push(Math.round(performance.now() - startedMs));
}
times.sort((a, b) => a - b);

await setTimeout(5000);
const writesBefore = await countOperatorWrites();
await setTimeout(IDLE_SECONDS * 1000);
const idleWrites = (await countOperatorWrites()) - writesBefore;
const leader = (await operator.get('lease/sluice-operator')).spec.holderIdentity.split('_')[0];
const status = await operator.kubectl(
  `exec ${leader} -- node -p`,
  "fs.readFileSync('/proc/1/status', 'utf8')",
);
const peakMiB = Math.round(Number(/VmHWM:\s+(\d+)/.exec(status)![1]) / 1024);
const [p50Ms, p99Ms] = [0.5, 0.99].map((share) => times[Math.ceil(share * CHANGES) - 1]);
console.log(
  JSON.stringify({ p50Ms, p99Ms, changes: CHANGES, idleWrites, idleSeconds: IDLE_SECONDS, peakMiB }),
);
