import { readFile } from 'node:fs/promises';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { call } from '../support/call-load.ts';
import { answering, configMap, rpcCluster } from '../support/resources.ts';
import { keepCalling } from '../support/rpc-client.ts';
import { eventually, useNamespace } from './namespace.ts';

const here = useNamespace('images');
const { SLUICE_IMAGE, SLUICE_EXPRESS_IMAGE, SLUICE_BARE_IMAGE } = process.env;
const urlOf = async (name) => (await here.status(`rpccluster/${name}`)).endpoints.http;
const choiceOf = (name) => here.kubectl(`logs -l app.kubernetes.io/instance=${name} -c sluice-inspect`);

test('an application rolls from its own image to one with no Node, and no request fails', async () => {
  const { spec } = parse(await readFile('examples/express/express.yaml', 'utf8'));
  await here.apply(rpcCluster('shop', { ...spec, image: SLUICE_EXPRESS_IMAGE }));
  await here.ready('rpccluster/shop');
  const [url, runs] = [await urlOf('shop'), await here.podRuns('shop')];
  const greeting = async () => (await fetch(url)).text();
  await eventually(greeting).toBe('Welcome from Express\n');
  expect(await choiceOf('shop')).toContain('/usr/local/bin/node will run /.sluice/package/');
  const stop = keepCalling(8, async () => {
    const response = await fetch(`${url}/quotes`, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: '{"quantity":3}',
      signal: AbortSignal.timeout(20_000),
    });
    const answer = `${response.status} ${await response.text()}`;
    return answer === '200 {"cents":750}' ? {} : { error: answer };
  });

  await here.patchSpec('rpccluster/shop', { image: SLUICE_BARE_IMAGE, workers: { isolation: 'Process' } });

  await eventually(async () => (await here.podRuns('shop')).filter((run) => runs.includes(run))).toEqual([]);
  await here.ready('rpccluster/shop');
  expect(await stop()).toEqual({ errors: [], answered: expect.toSatisfy((count) => count > 100) });
  expect(await greeting()).toBe('Preloaded from Express\n');
  expect(await choiceOf('shop')).toContain('/.sluice/lib/node will run /.sluice/package/');
});

test('an image of release 0.1.0 keeps its own runtime', async () => {
  const spec = {
    volumes: [{ name: 'code', configMap: { name: 'code' } }],
    containers: [{ name: 'sluice', volumeMounts: [{ name: 'code', mountPath: '/srv' }] }],
  };
  const image = SLUICE_IMAGE!.replace(/:.*/, ':0.1');
  await here.apply(
    configMap('code', { 'service.mjs': answering(7) }),
    rpcCluster('old', { image, module: { path: '/srv/service.mjs' }, podTemplate: { spec } }),
  );

  await here.ready('rpccluster/old');

  await eventually(async () => call(await urlOf('old'), 'answer')).toBe(7);
  expect(await choiceOf('old')).toContain('will run /app/dist/runtime/main.js');
});

test('an image that cannot run stalls its cluster with the cause', async () => {
  const module = { path: 'server.js' };
  const podTemplate = { spec: { securityContext: { runAsUser: 2000 } } };
  const causes = {
    closed: 'user 2000 may not read /srv/shop/server.js, which belongs to user 1000',
    inline: "is not built from Sluice's",
    nodeless: "is not built from Sluice's",
  };

  await here.apply(
    rpcCluster('closed', { image: SLUICE_BARE_IMAGE, module, podTemplate }),
    rpcCluster('inline', { image: SLUICE_EXPRESS_IMAGE, module: { inline: answering(1) } }),
    rpcCluster('nodeless', { image: SLUICE_BARE_IMAGE, module: { inline: answering(1) } }),
  );

  for (const [name, cause] of Object.entries(causes)) {
    await eventually(() => here.verdict(`rpccluster/${name}`)).toMatchObject({
      reason: 'ImageUnusable',
      message: expect.stringContaining(cause),
    });
  }
});
