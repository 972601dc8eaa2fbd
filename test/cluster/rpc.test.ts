import { readFile } from 'node:fs/promises';
import { credentials, loadPackageDefinition, Metadata } from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import { beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { createClient } from '../../runtime/client/index.ts';
import { serverCertificate } from '../support/pod.ts';
import { keepCalling } from '../support/rpc-client.ts';
import { call, startCallLoad } from '../support/call-load.ts';
import { sluice } from '../support/dev.ts';
import { answering, configMap, rpcCluster } from '../support/resources.ts';
import { eventually, useNamespace } from './namespace.ts';

const here = useNamespace('rpc');
const urlOf = async (name: string) => (await here.status(`rpccluster/${name}`)).endpoints.http;

beforeAll(async () => {
  await here.kubectl('apply -f examples/hello.yaml');
  await here.ready('rpccluster/hello');
});

test('a call through the Service returns as soon as the cluster is Ready', async () => {
  const { ports, clusterIP } = (await here.get('service/hello-rpc')).spec;

  expect(await call(`http://${clusterIP}:${ports[0].port}`, 'add', { a: 2, b: 3 })).toBe(5);
  await eventually(async () => call(await urlOf('hello'), 'add', { a: 1, b: 1 })).toBe(2);
  expect(await here.kubectl('get rpccluster hello')).toMatch(/hello +True +Serving +2\/2 +30 +1 +1/);
});

test('waiting-bound load raises the handlers with no restart, and status says why', async () => {
  const runs = await here.podRuns('hello');
  await using _ = startCallLoad(await urlOf('hello'), 'slow', { ms: 500 }, 300);

  await eventually(async () => (await here.status('rpccluster/hello')).tuning).toMatchObject({
    handlers: expect.toSatisfy((handlers) => handlers > 30),
    reason: expect.stringMatching(/^Raised handlers from \d+ to \d+.*hello-rpc-/),
  });
  expect(await here.podRuns('hello')).toEqual(runs);
  await eventually(() => here.kubectl('get events --field-selector reason=Resized')).toContain(
    'Raised handlers',
  );
  const shown = async (command: string) => (await sluice([command, 'hello', '-n', here.namespace])).stdout;
  await eventually(() => shown('explain')).toMatch(/^handler .*█[^]*^slow [^]*^Tuner: \w+ handlers from/m);
  await eventually(() => shown('top')).toMatch(/^hello-rpc-[^]*^hello-rpc-/m);
});

test('pods hold neither Kubernetes credentials nor the keys of the operator', async () => {
  const script = `const fs = require('fs');
    console.log(JSON.stringify([process.getuid(), fs.existsSync('/var/run/secrets'),
      fs.readdirSync('/etc/sluice/tls').filter((name) => !name.startsWith('.'))]))`;

  const seen = await here.kubectl('exec deployment/hello-rpc -- node -e', script);

  expect(JSON.parse(seen)).toEqual([1000, false, ['ca.crt', 'tls.crt', 'tls.key']]);
});

test('sluice status and ps read the cluster', async () => {
  const read = async (...args: string[]) =>
    JSON.parse((await sluice([...args, '-n', here.namespace, '-o', 'json'])).stdout);
  const member = { cluster: 'hello', role: 'server', pid: expect.any(Number), threads: expect.any(Number) };

  expect(await read('status', 'rpccluster/hello')).toMatchObject([{ status: { readyMembers: '2/2' } }]);
  expect(await read('ps')).toMatchObject([member, member]);
});

test('sluice call, resize, reload and restart work with a kubeconfig, and the client follows the pods', async () => {
  const run = (...args: string[]) => sluice([...args, '-n', here.namespace]);
  const members = async () => (await here.status('rpccluster/hello')).members.map(({ name }) => name);
  await using client = createClient({ url: await urlOf('hello') });
  const stop = keepCalling(4, () => client.call('slow', { ms: 20 }).then(() => ({})));
  const before = await members();

  expect(await run('call', 'hello', 'add', '{"a":1,"b":2}')).toEqual({ code: 0, stdout: '3\n', stderr: '' });
  expect((await run('resize', 'hello', '--handlers', '55')).stdout).toContain('handlers 55');
  expect((await run('reload', 'hello')).stdout).toBe(before.map((name) => `${name} reloaded\n`).join(''));
  expect(await run('restart', 'hello')).toMatchObject({ code: 0 });

  await eventually(async () => (await members()).filter((name) => before.includes(name))).toEqual([]);
  await eventually(async () => client.members).toEqual((await members()).toSorted());
  expect((await stop()).errors).toEqual([]);
});

test('a service in its own image runs within its limits, with Secrets, tokens, TLS and worker processes', async () => {
  const host = `markdown-rpc.${here.namespace}.svc`;
  const { cert, key } = await serverCertificate(host);
  const secret = (name, stringData) => ({ apiVersion: 'v1', kind: 'Secret', metadata: { name }, stringData });
  const { spec } = parse(await readFile('examples/markdown/markdown.yaml', 'utf8'));
  await here.apply(
    rpcCluster('markdown', {
      ...spec,
      replicas: 1,
      image: process.env.SLUICE_EXAMPLE_IMAGE,
      env: [{ name: 'LINE_BREAKS', valueFrom: { secretKeyRef: { name: 'options', key: 'breaks' } } }],
      workers: { isolation: 'Process' },
      auth: { secretName: 'tokens' },
      tls: { secretName: 'certificate' },
      resources: { limits: { cpu: '1500m', memory: '1Gi' } },
    }),
  );
  await eventually(() => here.verdict('rpccluster/markdown')).toMatchObject({
    reason: 'SecretNotFound',
    message: expect.stringContaining('"tokens"'),
  });

  await here.apply(
    secret('options', { breaks: 'true' }),
    secret('tokens', { app: 'sesame' }),
    secret('certificate', { 'tls.crt': cert, 'tls.key': key }),
  );
  await here.ready('rpccluster/markdown');

  const { endpoints, members } = await here.status('rpccluster/markdown');
  await using client = createClient({ url: endpoints.http, token: 'sesame', tls: { ca: cert } });
  await eventually(() => client.call('render', { text: 'a\nb' })).toEqual({ html: '<p>a<br>b</p>\n' });
  expect(await (await fetch(members[0].metrics)).text()).toContain('sluice_cpu_available_cores 1.5\n');
  const { Markdown } = loadPackageDefinition(loadSync('examples/markdown/markdown.proto')).examples;
  const grpc = new Markdown(endpoints.grpc, credentials.createSsl(Buffer.from(cert)), {
    'grpc.enable_http_proxy': 0,
  });
  const headings = grpc.headings(
    { text: '# a' },
    Metadata.fromHttp2Headers({ authorization: 'Bearer sesame' }),
  );
  expect(await headings.toArray().finally(() => grpc.close())).toEqual([{ depth: 1, text: 'a' }]);
});

test('on one CPU, a method that spins is named in an event while other methods answer', async () => {
  const inline =
    'export function spin() { for (;;); } export const urgent = () => 1; export const plain = () => 2;';
  const methods = { spin: { timeout: '3s', exclusive: true }, urgent: { priority: 'High' } };
  await here.apply(rpcCluster('spinner', { module: { inline }, methods, resources: { limits: { cpu: 1 } } }));
  await here.ready('rpccluster/spinner');
  const url = await urlOf('spinner');
  await eventually(() => call(url, 'plain')).toBe(2);

  const spinning = call(url, 'spin').catch(String);

  expect(await Promise.race([spinning, Promise.all([call(url, 'urgent'), call(url, 'plain')])])).toEqual([
    1, 2,
  ]);
  expect(await spinning).toContain('Past its deadline');
  await eventually(() => here.kubectl('get events --field-selector reason=WorkerStuck')).toContain(
    'the method spin',
  );
});

test('an owned object that is changed or deleted is repaired', async () => {
  await here.kubectl('scale deployment/hello-rpc --replicas 3');
  await here.kubectl('delete service/hello-rpc');

  await eventually(async () => (await here.get('deployment/hello-rpc')).spec.replicas).toBe(2);
  await eventually(() => here.names('services')).toContain('service/hello-rpc');
});

test('a missing ConfigMap is named, and its creation and changes take effect by themselves', async () => {
  await here.apply(rpcCluster('mapped', { module: { configMap: { name: 'code' } } }));
  await eventually(() => here.verdict('rpccluster/mapped')).toMatchObject({
    type: 'Stalled',
    reason: 'ConfigMapNotFound',
    message: expect.stringContaining('"code"'),
  });

  await here.apply(configMap('code', { 'index.js': "export * from './lib.js';", 'lib.js': answering(1) }));
  await here.ready('rpccluster/mapped');
  await eventually(async () => call(await urlOf('mapped'), 'answer')).toBe(1);

  await here.apply(configMap('code', { 'index.js': answering(2) }));
  await eventually(async () => call(await urlOf('mapped'), 'answer')).toBe(2);
  await eventually(() => here.names('configmaps -l app.kubernetes.io/instance=mapped')).toHaveLength(2);
});

test('a module that does not load is named while the old pod goes on serving, and reverting repairs it', async () => {
  await here.apply(rpcCluster('shaky', { module: { inline: answering('good') } }));
  await here.ready('rpccluster/shaky');

  await here.patchSpec('rpccluster/shaky', { module: { inline: "import 'no-such-package';" } });

  await eventually(() => here.verdict('rpccluster/shaky')).toMatchObject({
    type: 'Stalled',
    reason: 'ModuleLoadFailed',
    message: expect.stringMatching(/no-such-package[^]*1 still serving/),
  });
  expect(await call(await urlOf('shaky'), 'answer')).toBe('good');
  await here.patchSpec('rpccluster/hello', { scheduler: { queueType: 'CoDel' } });
  await here.ready('rpccluster/hello');

  await here.patchSpec('rpccluster/shaky', { module: { inline: answering('good') } });
  await here.ready('rpccluster/shaky');
});

test("someone else's object of the same name is never taken over", async () => {
  await here.kubectl('create service clusterip taken-rpc --tcp 80');

  await here.apply(rpcCluster('taken', { module: { inline: answering(1) } }));

  await eventually(() => here.verdict('rpccluster/taken')).toMatchObject({ reason: 'NameConflict' });
  expect((await here.get('service/taken-rpc')).spec.ports).toMatchObject([{ port: 80 }]);
});

test('deleting an RpcCluster removes all that it owned', async () => {
  const owned = () => here.names('all,configmaps,secrets -l app.kubernetes.io/managed-by=sluice');
  expect(await owned()).not.toEqual([]);

  await here.kubectl('delete rpcclusters --all');

  await eventually(owned).toEqual([]);
});
