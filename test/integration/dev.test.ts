import { once } from 'node:events';
import { mkdtempDisposable, rm, writeFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { call, startCallLoad } from '../support/call-load.ts';
import { type Dev, EXAMPLES, sluice, startDev } from '../support/dev.ts';
import { answering, brokerCluster, configMap, rpcCluster, topic } from '../support/resources.ts';
import { readBack, SendLoad } from '../support/send-load.ts';

const ordersOf = async (dev: Dev) => ({
  nameServer: (await dev.endpoints('events')).nameServer,
  credentials: await dev.credentials('events'),
  topic: 'orders',
});
const verdictOf = async (dev: Dev, name: string) =>
  (await dev.status(name)).conditions?.find(({ status }) => status === 'True');
const answers = (url: string) =>
  fetch(url).then(
    () => true,
    () => false,
  );

describe('with the examples running', () => {
  let dev: Dev;
  beforeAll(async () => void (dev = await startDev({ files: [EXAMPLES] })));
  afterAll(() => dev.stop());
  const ask = (...args: string[]) => sluice([...args, '--data-dir', dev.dataDir]);

  test('status and ps describe them', async () => {
    const [events] = JSON.parse((await ask('status', 'brokerclusters/events', '-o', 'json')).stdout);
    const members = JSON.parse((await ask('ps', 'events', '-o', 'json')).stdout);

    expect(events.status).toMatchObject({
      conditions: [
        { type: 'Ready', status: 'True' },
        {},
        {},
        { type: 'Saturated', status: 'False' },
        { type: 'StoragePressure', status: 'False' },
        ...['Colocated', 'Exposed', 'Isolated', 'MixedSubscriptions'].map((type) => ({
          type,
          status: 'False',
        })),
      ],
      tuning: { handlers: 30, ioThreads: 1, workers: 0 },
      shards: [{ name: 'events-broker-0', epoch: 1, master: 'events-broker-0-0', inSync: { length: 3 } }],
    });
    expect(members).toMatchObject(
      ['master', 'replica', 'replica'].map((role) => ({
        role,
        cluster: 'events',
        pid: expect.any(Number),
        threads: 2,
      })),
    );
    expect((await ask('status')).stdout).toContain('RpcCluster/hello: Ready');
    expect((await ask('ps', 'helo')).stderr).toContain('did you mean "hello"?');
  });

  test('a second sluice dev on the folder is refused, and disturbs nothing', async () => {
    const { code, stderr } = await ask('dev', EXAMPLES, '--ephemeral-ports');

    expect(code).toBe(1);
    expect(stderr).toContain(`in use by another sluice dev (process ${dev.pid})`);
    expect(await dev.ps()).toHaveLength(5);
  });

  test('waiting-bound load raises the handlers with no restart, and status says why', async () => {
    const pids = async () => (await dev.ps('hello')).map(({ pid }) => pid);
    const before = await pids();
    await using _ = startCallLoad((await dev.endpoints('hello')).http, 'slow', { ms: 250 }, 200);

    await expect
      .poll(async () => (await dev.status('hello')).tuning?.reason)
      .toMatch(/^Raised handlers from/);
    expect(await pids()).toEqual(before);
  });

  test('a killed master is replaced behind the same address, loses nothing, and rejoins', async () => {
    const orders = await ordersOf(dev);
    const master = (await dev.ps('events')).find(({ role }) => role === 'master')!;
    await using load = await SendLoad.start(orders, 8);
    await load.acknowledgeMore(200);

    process.kill(master.pid!, 'SIGKILL');

    await expect
      .poll(async () => (await dev.status('events')).shards?.[0])
      .toMatchObject({
        epoch: expect.toSatisfy((epoch) => epoch > 1),
        inSync: { length: 3 },
      });
    await load.acknowledgeMore(200);
    await load.stop();
    expect((await readBack(orders, load.acknowledged)).lost).toEqual([]);
  });
});

test('members die with a killed sluice dev, and the next one has the data, even with the record gone', async () => {
  const manifests = [
    brokerCluster('events', { replicasPerShard: 2 }),
    topic('orders', { clusterRef: { name: 'events' } }),
  ];
  await using first = await startDev({ manifests });
  const before = await ordersOf(first);
  const members = await first.ps();
  await using load = await SendLoad.start(before, 8);
  await load.acknowledgeMore(200);
  await load.stop();

  await first.kill();
  await expect
    .poll(() => Promise.all(members.map(({ metrics }) => answers(metrics!))))
    .toEqual([false, false]);

  for (const epoch of [2, 3]) {
    await using next = await startDev({ manifests, dataDir: first.dataDir });
    const after = await ordersOf(next);
    expect(after.credentials).toEqual(before.credentials);
    expect((await next.status('events')).shards?.[0]?.epoch).toBeGreaterThanOrEqual(epoch);
    expect((await readBack(after, load.acknowledged)).lost).toEqual([]);
    expect(await next.stop()).toBe(0);
    await rm(join(first.dataDir, 'default/shards'), { recursive: true });
  }
});

test('each broken resource names its cause while the others are served', async () => {
  await using dev = await startDev({
    waitForReady: false,
    manifests: [
      rpcCluster('throws', { module: { inline: "throw new Error('no database');" } }),
      rpcCluster('unmapped', { module: { configMap: { name: 'absent' } } }),
      rpcCluster('mapped', { module: { configMap: { name: 'code' } } }),
      configMap('code', { 'index.js': "export * from './lib.js';", 'lib.js': answering(42) }),
      topic('orphan', { clusterRef: { name: 'nowhere' } }),
    ],
  });
  const verdict = (type: string, words: string) => ({ type, message: expect.stringContaining(words) });

  await expect
    .poll(() => Promise.all(['throws', 'unmapped', 'orphan', 'mapped'].map((name) => verdictOf(dev, name))))
    .toMatchObject([
      verdict('Stalled', 'no database'),
      verdict('Stalled', 'no ConfigMap "absent"'),
      verdict('Reconciling', 'no BrokerCluster "nowhere"'),
      verdict('Ready', '1 of 1'),
    ]);
  expect(await call((await dev.endpoints('mapped')).http, 'answer')).toBe(42);
  expect(dev.output()).not.toMatch(/^ready$/m);
});

test("a module's path starts from its manifest, and a Secret among the manifests is the credentials", async () => {
  const stringData = { accessKey: 'my-access', secretKey: 'my-secret' };
  await using folder = await mkdtempDisposable(join(tmpdir(), 'sluice test '));
  await writeFile(join(folder.path, 'code.mjs'), answering('from disk'));
  await writeFile(
    join(folder.path, 'a.json'),
    JSON.stringify(rpcCluster('a', { module: { path: 'code.mjs' } })),
  );

  await using dev = await startDev({
    files: [folder.path],
    dataDir: join(folder.path, 'deep '.repeat(30)),
    manifests: [
      brokerCluster('events', { replicasPerShard: 1 }),
      { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'events-broker-client' }, stringData },
    ],
  });

  expect(await call((await dev.endpoints('a')).http, 'answer')).toBe('from disk');
  expect(await dev.credentials('events')).toEqual(stringData);
});

test('a taken port stops the start with a message', async () => {
  const squatter = createServer().listen(8080, '127.0.0.1');
  // If another program has the port already, that serves as well.
  await once(squatter, 'listening').catch(() => undefined);
  await using dev = await startDev({ files: [EXAMPLES], standardPorts: true, waitForReady: false });

  const code = await dev.exited.finally(() => squatter.close());

  expect(code).toBe(1);
  expect(dev.output()).toContain('port 8080 of 127.0.0.1, which RpcCluster/hello needs, is in use');
});
