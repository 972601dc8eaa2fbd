import { readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { test } from 'vitest';
import { RequestCode } from '../../runtime/broker/remoting/codes.ts';
import { sluice, startDev } from '../support/dev.ts';
import { inParallel } from '../support/in-parallel.ts';
import { RemotingClient, toProperties } from '../support/remoting-client.ts';
import { brokerCluster, topic } from '../support/resources.ts';
import { Shard } from '../support/shard.ts';

const small = [
  brokerCluster('bar', { replicasPerShard: 1, storage: { size: '16Mi' }, auth: { mode: 'None' } }),
  topic('ledger', { clusterRef: { name: 'bar' }, queues: 1 }),
];
const connect = async (dev) => RemotingClient.connect((await dev.endpoints('bar')).nameServer);
const verdict = async (dev, name) => (await dev.status(name)).conditions[0];
const sample = (text, name) =>
  Number(
    text
      .split('\n')
      .find((line) => line.startsWith(`${name} `))
      ?.split(' ')[1],
  );

test.concurrent(
  'while large sends are refused, nothing is Ready or writable, though a small one fits',
  async ({ expect }) => {
    await using dev = await startDev({ manifests: small });
    using client = await connect(dev);
    while ((await client.send('ledger', 0, Buffer.alloc(2_000_000))).code === 0);

    expect((await client.send('ledger', 0, 'x')).code).toBe(0);

    await expect.poll(() => verdict(dev, 'bar')).toMatchObject({ status: 'False', reason: 'StorageFull' });
    await expect
      .poll(() => verdict(dev, 'ledger'))
      .toMatchObject({ status: 'False', reason: 'ShardNotWritable' });
    const { conditions, shards } = await dev.status('bar');
    expect(conditions[0]).toMatchObject({ status: 'False', reason: 'StorageFull' });
    expect(conditions[0].message).toMatch(/^bar-broker-0-0: large sends are refused(?!.*taking writes)/);
    expect(conditions.find(({ type }) => type === 'StoragePressure').status).toBe('True');
    expect(shards[0].writable).toBe(false);

    await client.commit('readers', 'ledger', 0, await client.offset(RequestCode.maxOffset, 'ledger', 0));

    await expect.poll(() => verdict(dev, 'ledger')).toMatchObject({ status: 'True' });
  },
);

test.concurrent('repairs at start are each a log line, an event and a metric', async ({ expect }) => {
  await using first = await startDev({ manifests: small });
  using client = await connect(first);
  for (let count = 0; count < 50; count++) await client.send('ledger', 0, Buffer.alloc(20_000));
  const [{ metrics }] = await first.ps();
  expect(await (await fetch(metrics)).text()).not.toMatch(/^sluice_storage_repairs_total.* [^0]/m);
  process.kill(first.pid, 'SIGTERM');
  await first.exited;
  const volume = join(first.dataDir, 'default/volumes/bar-broker-0-0');
  const segments = (await readdir(join(volume, 'log'))).map((name) => join(volume, 'log', name));
  await writeFile(join(volume, 'checkpoint'), 'rot');
  await writeFile(segments[0], (await readFile(segments[0])).fill(0, 0, 4));
  await writeFile(segments.at(-1), 'half a record', { flag: 'a' });

  await using dev = await startDev({ manifests: small, dataDir: first.dataDir });

  const scrape = async () => (await fetch((await dev.ps())[0].metrics)).text();
  for (const [kind, words] of Object.entries({
    checkpoint: 'checkpoint is damaged',
    header: 'the header of',
    tornTail: 'unfinished write of 13 bytes',
  })) {
    await expect
      .poll(async () => sample(await scrape(), `sluice_storage_repairs_total{kind="${kind}"}`))
      .toBe(1);
    expect(dev.output().match(new RegExp(`^\\S+ StorageRepaired: .*${words}`, 'gm'))).toHaveLength(1);
    expect(dev.output()).toMatch(new RegExp(`^bar-broker-0-0 \\| .*${words}`, 'm'));
  }
});

test.concurrent(
  'a lost index and a lost identity are reported, and overdue timers show until they are delivered',
  async ({ expect }) => {
    await using shard = await Shard.start({
      replicas: 2,
      settings: { storage: { sizeBytes: 16 * 2 ** 20 } },
    });
    using client = await shard.connect();
    await inParallel(50, 8, () => client.send('orders', 0, Buffer.alloc(20_000)));
    const [follower] = shard.followers;
    const folder = shard.dataDir(follower.name);
    const metric = async (name, pod = shard.master) => sample((await pod.probe('/metrics')).text, name);
    await expect.poll(() => readdir(join(folder, 'index'))).toHaveLength(3);
    await client.send('orders', 1, 'late', { i: toProperties({ TIMER_DELAY_MS: 2000 }) });
    await follower.stop('SIGTERM');

    await expect.poll(() => metric('sluice_timer_overdue_seconds')).toBeGreaterThan(0.5);
    expect(await metric('sluice_timer_lateness_seconds_count')).toBe(0);

    for (const path of ['identity.json', 'index']) await rm(join(folder, path), { recursive: true });
    const back = await shard.startMember(follower.name);

    await expect.poll(() => metric('sluice_timer_lateness_seconds_count')).toBe(1);
    expect(await metric('sluice_timer_lateness_seconds_sum')).toBeGreaterThan(0.5);
    await expect.poll(() => metric('sluice_timer_overdue_seconds')).toBe(0);
    await expect.poll(() => metric('sluice_storage_repairs_total{kind="identity"}', back)).toBe(1);
    await expect.poll(() => metric('sluice_storage_repairs_total{kind="index"}', back)).toBeGreaterThan(0);
  },
);

test.concurrent(
  'a member that comes back with an empty volume reports it, and a new one does not',
  async ({ expect }) => {
    const members = (replicasPerShard) => [
      brokerCluster('bar', { replicasPerShard, replication: { minInSync: 1 }, auth: { mode: 'None' } }),
    ];
    await using first = await startDev({ manifests: members(2) });
    process.kill(first.pid, 'SIGTERM');
    await first.exited;
    const { dataDir } = first;
    const { inSync } = JSON.parse(await readFile(join(dataDir, 'default/shards/bar-broker-0.json'), 'utf8'));
    // Another member that is in sync keeps the log.
    const emptied = inSync[0].name === 'bar-broker-0-0' ? 'bar-broker-0-1' : 'bar-broker-0-0';
    await rm(join(dataDir, 'default/volumes', emptied), { recursive: true });

    await using dev = await startDev({ manifests: members(3), dataDir });

    await expect
      .poll(() => dev.output().match(/(?<=^\S+ StorageRepaired: )\S+ its volume is empty/gm))
      .toEqual([`${emptied}: its volume is empty`]);
    const { metrics } = (await dev.ps()).find(({ name }) => name === emptied);
    await expect
      .poll(async () =>
        sample(await (await fetch(metrics)).text(), 'sluice_storage_repairs_total{kind="identity"}'),
      )
      .toBe(1);
  },
);

test.concurrent(
  'a new user with the access key of a working one stays out, after a restart too',
  async ({ expect }) => {
    const keysOf = (name) => ({ accessKey: 'shared', secretKey: `secret-of-${name}` });
    const withUsers = (...names) => [
      brokerCluster('bar', {
        replicasPerShard: 1,
        auth: { users: names.map((secretName) => ({ secretName, publish: ['*'] })) },
      }),
      ...names.map((name) => ({
        apiVersion: 'v1',
        kind: 'Secret',
        metadata: { name },
        stringData: keysOf(name),
      })),
    ];
    await using first = await startDev({ manifests: withUsers('working') });
    process.kill(first.pid, 'SIGTERM');
    await first.exited;

    await using dev = await startDev({
      manifests: withUsers('intruder', 'working'),
      dataDir: first.dataDir,
      waitForReady: false,
    });

    await expect
      .poll(async () => (await dev.status('bar')).conditions?.[0])
      .toMatchObject({
        reason: 'InvalidSecret',
        message: 'the Secret intruder has the accessKey of working, so it is not used',
      });
    const { nameServer } = await dev.endpoints('bar');
    for (const [name, code] of Object.entries({ working: 0, intruder: 16 })) {
      using client = await RemotingClient.connect(nameServer, { credentials: keysOf(name) });
      expect((await client.send('ledger', 0, 'x')).code).toBe(code);
    }
  },
);

test.concurrent(
  'a sluice dev that is stopping is not Ready, and one that was killed has no status',
  async ({ expect }) => {
    await using dev = await startDev({ manifests: small });
    const [{ pid }] = await dev.ps();
    const ask = (...args) => sluice([...args, '--data-dir', dev.dataDir]);
    // A frozen member keeps it from ending.
    process.kill(pid, 'SIGSTOP');
    try {
      process.kill(dev.pid, 'SIGTERM');
      await expect.poll(() => verdict(dev, 'ledger')).toMatchObject({ status: 'Unknown' });
      expect((await ask('status', 'bar')).stdout).toContain('Unknown, NoOperator\n  sluice dev is stopping');
      await dev.kill();
    } finally {
      process.kill(pid, 'SIGKILL');
    }

    for (const answer of await Promise.all([ask('status'), ask('ps'), ask('explain', 'bar')]))
      expect(answer).toMatchObject({ code: 1, stderr: expect.stringContaining('no sluice dev is running') });
  },
);
