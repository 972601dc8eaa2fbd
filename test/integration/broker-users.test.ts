import { mkdtemp, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import type { BrokerUserStatus } from '../../operator/api/status.ts';
import { issueCertificates } from '../../operator/control/certificates.ts';
import { type Dev, sluice, startDev } from '../support/dev.ts';
import { type ClientKeys, RemotingClient } from '../support/remoting-client.ts';
import { brokerCluster, brokerUser, rpcCluster, secret, topic, within } from '../support/resources.ts';
import { SendLoad } from '../support/send-load.ts';

const clusterRef = { name: 'events', namespace: 'messaging' };
const own = ['shop-*'];
const shop = { namespace: 'shop', topics: own, groups: own, quota: { topics: 3 } };
const certificates = await issueCertificates();
const ECHO = `
  const seen = [];
  export const post = ({ text }, { publish }) => publish('shop-notes', text);
  export const take = (text) => void seen.push(text);
  export const taken = () => seen;`;

const events = (spec = {}) =>
  within(
    'messaging',
    brokerCluster('events', {
      replicasPerShard: 1,
      tenants: [shop],
      tls: { secretName: 'certificate', mode: 'Permissive' },
      ...spec,
    }),
  );
const user = (name: string, spec = {}) =>
  within('shop', brokerUser(name, { clusterRef, publish: own, subscribe: own, groups: own, ...spec }));
const keysOf = (name: string, data: Record<string, string>) => within('shop', secret(`${name}-keys`, data));

const manifests: Record<string, object | undefined> = {
  events: events(),
  certificate: within('messaging', secret('certificate', certificates)),
  orders: within('shop', topic('shop-orders', { clusterRef, queues: 1 })),
  notes: within('shop', topic('shop-notes', { clusterRef, queues: 1 })),
  app: user('app'),
  echo: within(
    'shop',
    rpcCluster('echo', {
      broker: { ...clusterRef, secretName: 'app-keys' },
      workers: { max: 1 },
      methods: { take: { subscribe: { topic: 'shop-notes', group: 'shop-echo' } } },
      module: { inline: ECHO },
    }),
  ),
};
let folder: string;
let dev: Dev;

async function apply(changes: typeof manifests = {}) {
  const texts = Object.values(Object.assign(manifests, changes)).flatMap((it) =>
    it ? JSON.stringify(it) : [],
  );
  await writeFile(join(folder, 'draft'), texts.join('\n---\n'));
  await rename(join(folder, 'draft'), join(folder, 'all.yaml'));
}

const start = () => startDev({ files: [join(folder, 'all.yaml')], dataDir: join(folder, 'data') });
const statusOf = async (name: string) => (await dev.status(name)) as BrokerUserStatus;
const verdictOf = async (name: string) =>
  (await statusOf(name)).conditions?.find((it) => it.status === 'True');
const startLoad = async (credentials: ClientKeys) =>
  SendLoad.start(
    { nameServer: (await dev.endpoints('events')).nameServer, credentials, topic: 'shop-orders' },
    2,
  );

async function works(credentials: ClientKeys) {
  using client = await RemotingClient.connect((await dev.status('events')).shards![0]!.address, {
    credentials,
  });
  return (await client.send('shop-orders', 0, 'x')).code === 0;
}

async function call(method: string, params = {}) {
  const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method, params });
  const headers = { 'content-type': 'application/json' };
  const response = await fetch((await dev.endpoints('echo')).http, { method: 'POST', headers, body });
  return (await response.json()) as { result?: unknown };
}

beforeAll(async () => {
  folder = await mkdtemp(join(tmpdir(), 'sluice-users-'));
  await apply();
  dev = await start();
});
afterAll(async () => {
  await dev?.stop();
  await rm(folder, { recursive: true });
});

test('a generated key rotates under traffic, outlasts a restart of everything, and is revoked at once', async () => {
  const first = await dev.credentials('app');
  {
    await using old = await startLoad(first);
    await old.acknowledgeMore(20);
    await apply({ app: user('app', { keyVersion: 2 }) });
    await expect.poll(() => dev.credentials('app'), { interval: 1 }).not.toEqual(first);
    await using renewed = await startLoad(await dev.credentials('app'));
    await expect
      .poll(() => statusOf('app'))
      .toMatchObject({ keyVersion: 2, oldKeysExpireAt: expect.any(String) });
    await Promise.all([old.acknowledgeMore(100), renewed.acknowledgeMore(100)]);
    expect([old.failures, renewed.failures]).toEqual([0, 0]);
  }
  const [second, { oldKeysExpireAt }] = [await dev.credentials('app'), await statusOf('app')];

  await dev.stop();
  dev = await start();
  expect([await works(first), await works(second)]).toEqual([true, true]);
  expect(await statusOf('app')).toMatchObject({ oldKeysExpireAt });
  expect(await dev.credentials('app')).toEqual(second);

  await apply({ app: user('app', { keyVersion: 2, keyOverlap: '0s' }) });
  await expect.poll(() => works(first)).toBe(false);
  expect(await works(second)).toBe(true);
});

test("a service in the team's namespace follows a rotation over TLS, and gets no key of the broker's", async () => {
  const first = await dev.credentials('app');
  await apply({ app: user('app', { keyVersion: 3, keyOverlap: '7s' }) });

  const posted: string[] = [];
  for (let afterwards = 0; afterwards < 5; afterwards += Number(!(await works(first)))) {
    posted.push(`note ${posted.length}`);
    expect(await call('post', { text: posted.at(-1) })).toHaveProperty('result');
  }

  await expect.poll(async () => new Set((await call('taken')).result as string[])).toEqual(new Set(posted));
  const config = await readFile(join(dev.dataDir, 'shop/members/echo-rpc/echo-rpc-0.json'), 'utf8');
  expect(config).toContain('BEGIN CERTIFICATE');
  expect(config).not.toContain('PRIVATE KEY');
  expect(dev.output()).not.toContain('does not match');
});

test("a Secret of the team's own announces its next key, and is never written", async () => {
  const [first, second] = [
    { accessKey: 'mine', secretKey: 'first' },
    { accessKey: 'mine-too', secretKey: 'second' },
  ];
  await apply({ mine: user('mine', { keyVersion: 2 }), mineKeys: keysOf('mine', first) });
  await expect
    .poll(() => verdictOf('mine'))
    .toMatchObject({ type: 'Ready', message: expect.stringContaining('does nothing') });
  expect([await works(first), await works(second)]).toEqual([true, false]);
  expect(await dev.credentials('mine')).toEqual(first);

  await apply({ mineKeys: keysOf('mine', { ...first, nextAccessKey: 'mine-too', nextSecretKey: 'second' }) });
  await expect.poll(() => statusOf('mine')).toMatchObject({ nextKeyAccepted: true });
  expect([await works(first), await works(second)]).toEqual([true, true]);

  await apply({ mineKeys: keysOf('mine', second) });
  await expect.poll(() => statusOf('mine')).toHaveProperty('oldKeysExpireAt');
  expect([await works(first), await works(second)]).toEqual([true, true]);

  await apply({ mine: undefined });
  await expect.poll(async () => [await works(first), await works(second)]).toEqual([false, false]);
});

test("a team's clients create only the topics that its Topics leave room for", async () => {
  const [{ address }] = (await dev.status('events')).shards!;
  using client = await RemotingClient.connect(address, { credentials: await dev.credentials('app') });
  const isStored: boolean[] = [];

  for (const name of ['a', 'b', 'c']) isStored.push((await client.send(`shop-${name}`, 0, 'x')).code === 0);

  expect(isStored).toEqual([true, false, false]);
});

test('a listed user loses a changed key at once, unless it has an overlap', async () => {
  const listing = (secretKey: string, keyOverlap?: string) => ({
    events: events({ auth: { users: [{ secretName: 'listed', publish: own, keyOverlap }] } }),
    listed: within('messaging', secret('listed', { accessKey: 'listed', secretKey })),
  });
  const working = () =>
    Promise.all(['a', 'b', 'c'].map((secretKey) => works({ accessKey: 'listed', secretKey })));

  await apply(listing('a'));
  await expect.poll(working).toEqual([true, false, false]);
  await apply(listing('b'));
  await expect.poll(working).toEqual([false, true, false]);
  await apply(listing('c', '1h'));
  await expect.poll(working).toEqual([false, true, true]);
});

test("a team's broken users say why, and leave the cluster and the other users as they were", async () => {
  const app = await dev.credentials('app');
  const { accessKey } = await dev.credentials('events');
  const secrets = {
    half: { accessKey: 'half' },
    huge: { accessKey: 'huge', secretKey: 'x'.repeat(900_000) },
    thief: { accessKey, secretKey: 'guess' },
    twin: { ...app },
  };

  await apply({
    ...Object.fromEntries(Object.keys(secrets).map((name) => [name, user(name)])),
    ...Object.fromEntries(Object.entries(secrets).map(([name, data]) => [`${name}Keys`, keysOf(name, data)])),
    stranger: within('elsewhere', user('stranger')),
  });

  for (const [name, cause] of Object.entries({
    half: 'lacks secretKey',
    huge: 'more than 128 bytes',
    thief: 'the access key of another user',
    twin: 'the access key of another user',
    stranger: 'ask the owner of the BrokerCluster events in messaging to add elsewhere to spec.tenants',
  }))
    await expect
      .poll(() => verdictOf(name))
      .toMatchObject({ type: 'Stalled', message: expect.stringContaining(cause) });
  expect(await verdictOf('events')).toMatchObject({ type: 'Ready' });
  expect([await works(app), await works(secrets.thief)]).toEqual([true, false]);
  expect((await sluice(['plan', join(folder, 'all.yaml')])).stderr).toContain('warning: NamespaceNotAllowed');
});

test('a claim of two tenants and unsigned access are named, and the broker serves on', async () => {
  await apply({
    events: events({ auth: { mode: 'Permissive' }, tenants: [shop, { namespace: 'rival', topics: own }] }),
  });

  await expect.poll(() => verdictOf('events')).toMatchObject({ type: 'Stalled', reason: 'ClaimConflict' });
  for (const name of ['events', 'app'])
    await expect
      .poll(async () => (await statusOf(name)).conditions)
      .toContainEqual(expect.objectContaining({ type: 'Exposed', status: 'True', reason: 'UnsignedAccess' }));
  expect(await works(await dev.credentials('app'))).toBe(true);
  expect(await sluice(['plan', join(folder, 'all.yaml')])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('both shop and rival claim the topics shop-*'),
  });
});
