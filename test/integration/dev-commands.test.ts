import { mkdtempDisposable, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { createClient } from '../../runtime/client/index.ts';
import { call } from '../support/call-load.ts';
import { EXAMPLES, sluice, startDev } from '../support/dev.ts';
import { answering, rpcCluster } from '../support/resources.ts';
import { keepCalling } from '../support/rpc-client.ts';

describe('against the examples', () => {
  let dev;
  beforeAll(async () => {
    dev = await startDev({ files: [EXAMPLES] });
  });
  afterAll(() => dev.stop());
  const run = (...args) => sluice([...args, '--data-dir', dev.dataDir]);
  const workers = async () => JSON.parse((await run('ps', 'hello', '--workers', '-o', 'json')).stdout);

  test('call prints the result', async () => {
    expect(await run('call', 'hello', 'add', '{"a":1,"b":2}')).toEqual({
      code: 0,
      stdout: '3\n',
      stderr: '',
    });
  });

  test.each([
    { args: ['call', 'hello', 'nope'], cause: 'Method not found: nope' },
    { args: ['call', 'hello', 'add', '{a:1}'], cause: 'PARAMS must be a JSON object' },
    { args: ['call', 'hello', 'slow', '{"ms":5000}', '--timeout', '50ms'], cause: '-32002' },
    { args: ['reload', 'events'], cause: 'is for an RpcCluster' },
    { args: ['resize', 'hello', '--handlers', '5000'], cause: 'change spec.scheduler.handlers' },
    { args: ['resize', 'events', '--workers', '2'], cause: 'a broker has no workers' },
  ])('$args fails with the cause', async ({ args, cause }) => {
    expect(await run(...args)).toEqual({ code: 1, stdout: '', stderr: expect.stringContaining(cause) });
  });

  test('resize, reload and restart fail no call of the client, and a pin outlives the members', async () => {
    await using client = createClient({ url: (await dev.endpoints('hello')).webSocket });
    const stop = keepCalling(8, () => client.call('slow', { ms: 20 }).then(() => ({})));
    const pids = async () => (await dev.ps('hello')).map(({ pid }) => pid);
    const before = await pids();

    expect((await run('resize', 'hello', '--handlers', '77', '--workers', '2')).stdout).toContain(
      'handlers 77',
    );
    await expect
      .poll(async () => (await workers()).map(({ serves, state }) => `${serves} ${state}`).toSorted())
      .toEqual([...Array(2).fill('priority online'), ...Array(4).fill('shared online')]);
    expect((await run('reload', 'hello')).stdout).toBe('hello-rpc-0 reloaded\nhello-rpc-1 reloaded\n');
    await expect.poll(async () => (await workers()).filter(({ name }) => name === 'worker-0')).toEqual([]);
    expect(await pids()).toEqual(before);
    expect(await run('restart', 'hello')).toMatchObject({ code: 0 });

    expect((await pids()).filter((pid) => before.includes(pid))).toEqual([]);
    expect((await dev.status('hello')).tuning).toMatchObject({
      handlers: 77,
      pinned: ['handlers', 'workers'],
    });
    expect((await run('resize', 'hello', '--auto')).stdout).toContain('pinned: none');
    expect((await stop()).errors).toEqual([]);
  });

  test("restart replaces a broker's master last, with one election", async () => {
    const [before] = (await dev.status('events')).shards;

    const { stdout } = await run('restart', 'events');

    expect(stdout).toMatch(new RegExp(`${before.master} restarting\nBrokerCluster/events restarted`));
    expect((await dev.status('events')).shards).toMatchObject([
      { epoch: before.epoch + 1, inSync: before.inSync },
    ]);
  });
});

test('sluice dev follows changes to a module, its imports and the manifests, and outlasts bad ones', async () => {
  await using folder = await mkdtempDisposable(join(tmpdir(), 'sluice-project-'));
  const write = (name, text) => writeFile(join(folder.path, name), text);
  const secret = {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: 'db' },
    stringData: { password: 'hunter2' },
  };
  const apply = (inline, spec = {}) =>
    write(
      'app.yaml',
      [
        secret,
        rpcCluster('disk', { module: { path: 'main.mts' } }),
        rpcCluster('inline', { module: inline, ...spec }),
      ]
        .map((it) => JSON.stringify(it))
        .join('\n---\n'),
    );
  await Promise.all([
    write('main.mts', "export * from './lib.mjs';"),
    write('lib.mjs', answering(1)),
    apply({ inline: answering('a') }),
  ]);
  await using dev = await startDev({ files: [join(folder.path, 'app.yaml')] });
  const answer = async (name) => call((await dev.endpoints(name)).http, 'answer');
  const pids = async () => (await dev.ps()).map(({ pid }) => pid);
  const before = await pids();

  await write('lib.mjs', 'export const answer = (');
  await expect.poll(dev.output).toMatch(/RpcCluster\/disk ReloadFailed/);
  expect(await answer('disk')).toBe(1);
  await Promise.all([write('lib.mjs', answering(2)), apply({ inline: answering('b') })]);
  await expect.poll(() => Promise.all([answer('disk'), answer('inline')])).toEqual([2, 'b']);
  expect(await pids()).toEqual(before);

  await apply({ inline: answering('c') }, { replcas: 2 });
  await expect.poll(dev.output).toMatch(/did you mean "replicas"[^]*last good ones/);
  const env = [
    { name: 'PASSWORD', valueFrom: { secretKeyRef: { name: 'db', key: 'password' } } },
    { name: 'URL', value: 'db://$(PASSWORD)' },
  ];
  await apply(
    { language: 'TypeScript', inline: 'export const answer = (): string => process.env.URL!;' },
    { env, replicas: 2 },
  );
  await expect
    .poll(async () => (await dev.status('inline')).conditions[0])
    .toMatchObject({ status: 'True', message: '2 of 2 members are serving' });
  expect([await answer('inline'), await answer('inline')]).toEqual(['db://hunter2', 'db://hunter2']);
});

test('the markdown example serves its routes', async () => {
  await using dev = await startDev({ files: [join(EXAMPLES, 'markdown/markdown.yaml')] });
  const { http } = await dev.endpoints('markdown');

  const page = await fetch(`${http}/render`, { method: 'POST', body: JSON.stringify({ text: 'a\n*b*' }) });

  expect(await page.json()).toEqual({ html: '<p>a<br><em>b</em></p>\n' });
  expect((await fetch(`${http}/samples/none`)).status).toBe(404);
});

test("top and explain name an application's routes", async () => {
  const inline = 'export default (request, response) => response.end(request.url);';
  await using dev = await startDev({ manifests: [rpcCluster('shop', { module: { inline } })] });
  const { http } = await dev.endpoints('shop');
  let id = 0;
  using _load = setInterval(() => void fetch(`${http}/users/${id++}`).catch(() => undefined), 20);

  for (const command of ['top', 'explain'])
    await expect
      .poll(async () => (await sluice([command, 'shop', '--data-dir', dev.dataDir])).stdout)
      .toMatch(/^ROUTE .*\n(?:.+\n)*GET \/users\/:id /m);
});
