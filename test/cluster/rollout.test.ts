import { credentials, loadPackageDefinition } from '@grpc/grpc-js';
import { fromJSON } from '@grpc/proto-loader';
import protobuf from 'protobufjs';
import { beforeAll, expect, test } from 'vitest';
import { createClient } from '../../runtime/client/index.ts';
import { call } from '../support/call-load.ts';
import { configMap, rpcCluster } from '../support/resources.ts';
import { keepCalling } from '../support/rpc-client.ts';
import { eventually, useNamespace } from './namespace.ts';

const here = useNamespace('rollout');
const NAME = 'n'.repeat(40);
const CLUSTER = `rpccluster/${NAME}`;
const proto =
  'syntax = "proto3"; service Echo { rpc Answer (Text) returns (Text); } message Text { string text = 1; }';
const inline = `export async function answer() {
  await new Promise((resolve) => setTimeout(resolve, 100));
  return { text: process.env.WORD + ' ' + process.env.PASSWORD };
}`;
const secret = (PASSWORD) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name: 'keys' },
  stringData: { PASSWORD },
});
const endpoints = async () => (await here.status(CLUSTER)).endpoints;
const answer = async () => (await call((await endpoints()).http, 'answer')).text;

beforeAll(async () => {
  const envFrom = [{ configMapRef: { name: 'words' } }, { secretRef: { name: 'keys' } }];
  await here.apply(
    configMap('words', { WORD: 'one' }),
    secret('first-password'),
    rpcCluster(NAME, { replicas: 2, module: { inline, proto }, envFrom }),
  );
  await here.ready(CLUSTER);
});

test('a changed ConfigMap and Secret roll the pods with no failed call by HTTP, gRPC or the client', async () => {
  await eventually(answer).toBe('one first-password');
  const { http, grpc } = await endpoints();
  const runs = await here.podRuns(NAME);
  const { Echo } = loadPackageDefinition(fromJSON(protobuf.parse(proto).root.toJSON()));
  const echo = new Echo(grpc, credentials.createInsecure(), { 'grpc.enable_http_proxy': 0 });
  await using client = createClient({ url: http });
  const stops = [
    keepCalling(3, () => call(http, 'answer').then(() => ({}))),
    keepCalling(3, () => client.call('answer').then(() => ({}))),
    keepCalling(3, () => new Promise((resolve) => echo.answer({}, (error) => resolve({ error })))),
  ];

  await here.apply(secret('second-password'), configMap('words', { WORD: 'two' }));

  await eventually(async () => (await here.podRuns(NAME)).filter((run) => runs.includes(run))).toEqual([]);
  await here.ready(CLUSTER);
  const tallies = await Promise.all(stops.map((stop) => stop()));
  echo.close();
  expect(tallies).toEqual(Array(3).fill({ errors: [], answered: expect.toSatisfy((count) => count > 50) }));
  expect(await answer()).toBe('two second-password');
});

test('kubectl scale works, and the scale subresource has what an autoscaler needs', async () => {
  await here.kubectl(`scale ${CLUSTER} --replicas 1`);

  await eventually(async () => (await here.get(`${CLUSTER} --subresource scale`)).status.replicas).toBe(1);
  const { selector } = (await here.get(`${CLUSTER} --subresource scale`)).status;
  await eventually(() => here.names(`pods -l ${selector}`)).toHaveLength(1);
  await here.kubectl(`autoscale ${CLUSTER} --min 2 --max 3`);
  await eventually(async () => (await here.status(CLUSTER)).readyMembers).toBe('2/2');
  await here.kubectl('delete hpa --all');
  await here.kubectl(`scale ${CLUSTER} --replicas 1`);
});

test('a Secret that changes by itself takes effect, and shows nowhere', async () => {
  await here.ready(CLUSTER);

  await here.apply(secret('third-password'));

  await eventually(answer).toBe('two third-password');
  expect(await here.kubectl('get sluice,events,deployments,pods,configmaps -o json')).not.toContain(
    '-password',
  );
});

test('a pod template adds a sidecar, a volume, labels and scheduling, and a misspelt field is named', async () => {
  await here.kubectl('create serviceaccount caller');
  const volumeMounts = [{ name: 'words', mountPath: '/words' }];
  const securityContext = { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } };
  const sidecar = {
    name: 'side',
    image: 'localhost/pause:1',
    ports: [{ containerPort: 15_000 }],
    securityContext,
  };
  const spec = {
    serviceAccountName: 'caller',
    nodeSelector: { 'kubernetes.io/hostname': 'node2' },
    imagePullSecrets: [{ name: 'registry' }],
    volumes: [{ name: 'words', configMap: { name: 'words' } }],
    containers: [{ name: 'sluice', volumeMounts }, sidecar],
  };

  await here.patchSpec(CLUSTER, { podTemplate: { spec: { tolerations: [{ efect: 'NoSchedule' }] } } });
  await eventually(() => here.verdict(CLUSTER)).toMatchObject({
    reason: 'RejectedByKubernetes',
    message: expect.stringContaining('efect'),
  });
  await here.patchSpec(CLUSTER, {
    podTemplate: { metadata: { labels: { team: 'a' } }, spec: { ...spec, tolerations: null } },
  });
  await here.ready(CLUSTER);

  const [pod] = (await here.get('pods -l team=a')).items;
  expect(pod.spec).toMatchObject({
    nodeName: 'node2',
    serviceAccountName: 'caller',
    imagePullSecrets: [{ name: 'registry' }],
  });
  expect(pod.status.containerStatuses).toMatchObject([{ ready: true }, { ready: true }]);
  const script = "console.log(fs.readFileSync('/words/WORD', 'utf8'))";
  expect(await here.kubectl(`exec ${pod.metadata.name} -c sluice -- node -e`, script)).toBe('two\n');
  expect(JSON.stringify((await here.get(`networkpolicy/${NAME}-rpc`)).spec.ingress)).toContain('15000');
});
