// Two teams share one broker. Each acts only through a ServiceAccount that is bound to Kubernetes' own role `edit`.
import { randomBytes } from 'node:crypto';
import { mkdtempDisposable, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { RequestCode } from '../../runtime/broker/remoting/codes.ts';
import { CLIENTS } from '../clients/clients.ts';
import { type Driver, startDriver } from '../clients/driver.ts';
import { sluice } from '../support/dev.ts';
import { RemotingClient } from '../support/remoting-client.ts';
import { brokerCluster, brokerUser, consumerGroup, rpcCluster, topic } from '../support/resources.ts';
import { SendLoad } from '../support/send-load.ts';
import { run } from './kubectl.ts';
import { eventually, useNamespace } from './namespace.ts';

const owner = useNamespace('messaging');
const [shop, billing] = [useTeam('shop'), useTeam('billing')];
const EVENTS = 'brokercluster/events';
const clusterRef = { name: 'events', namespace: owner.namespace };
const queue = { brokerName: 'events-broker-0', queueId: 0 };
const FLOOD_LIMIT_MS = 60_000;

function useTeam(name: string) {
  const here = useNamespace(name);
  const as = ['-n', here.namespace, '--as', `system:serviceaccount:${here.namespace}:team`];
  const act = (command: string, input?: string) => run('kubectl', [...as, ...command.split(' ')], input);
  const own = [`${name}-*`];
  return {
    ...here,
    act,
    tenant: { namespace: here.namespace, topics: own, groups: own },
    rights: { publish: own, subscribe: own, groups: own },
    write: (...objects: object[]) => act('apply -f -', objects.map((it) => JSON.stringify(it)).join('\n')),
    /** Its only credential is a token of the team's ServiceAccount. */
    async kubeconfig() {
      const { clusters } = JSON.parse(await here.kubectl('config view --minify --flatten -o json'));
      const token = (await here.kubectl('create token team')).trim();
      return JSON.stringify({
        apiVersion: 'v1',
        kind: 'Config',
        clusters,
        users: [{ name, user: { token } }],
        contexts: [{ name, context: { cluster: clusters[0].name, user: name, namespace: here.namespace } }],
        'current-context': name,
      });
    },
    async keys(secret = 'app-keys') {
      const { data } = JSON.parse(await act(`get secret ${secret} -o json`));
      return { accessKey: atob(data.accessKey), secretKey: atob(data.secretKey) };
    },
  };
}

const tenants = [
  { ...shop.tenant, quota: { storage: '16Mi', topics: 2 } },
  { ...billing.tenant, subscribe: ['shop-paid'] },
];
const connect = async (team: typeof shop, secret?: string) =>
  RemotingClient.connect((await owner.shard()).address, { credentials: await team.keys(secret) });

/** The shop uses the Java client, which speaks remoting, and billing the Node.js SDK, which speaks gRPC. */
let java: Driver;
let node: Driver;
let nameServer: string;

beforeAll(async () => {
  await owner.apply(brokerCluster('events', { replicasPerShard: 1, storage: { size: '128Mi' }, tenants }));
  for (const team of [shop, billing]) {
    await team.kubectl('create serviceaccount team');
    await team.kubectl(`create rolebinding team --clusterrole edit --serviceaccount ${team.namespace}:team`);
  }
  await shop.write(
    brokerUser('app', { clusterRef, ...shop.rights }),
    topic('shop-orders', { clusterRef, queues: 1 }),
    topic('shop-paid', { clusterRef, queues: 1 }),
  );
  await billing.write(
    brokerUser('app', { clusterRef, ...billing.rights, subscribe: ['billing-*', 'shop-paid'] }),
    topic('billing-invoices', { clusterRef, queues: 1 }),
    rpcCluster('invoicer', {
      broker: { ...clusterRef, secretName: 'app-keys' },
      methods: { invoice: { subscribe: { topic: 'shop-paid', group: 'billing-invoicer' } } },
      module: { inline: 'export const invoice = (order) => console.log(`invoiced ${order}`);' },
    }),
  );
  await Promise.all([shop, billing].map((team) => team.ready('brokerusers,topics --all')));
  const { clusterIP } = (await owner.get('service/events-broker')).spec;
  nameServer = `${clusterIP}:9876`;
  const sdk = async () => [process.execPath, join(import.meta.dirname, '../clients/sdk/node-driver.ts')];
  java = await startDriver('shop', CLIENTS['Java 5.5.1'].command, { nameServer, keys: await shop.keys() });
  node = await startDriver('billing', sdk, { nameServer: `${clusterIP}:8081`, keys: await billing.keys() });
});
afterAll(() => Promise.all([java?.stop(), node?.stop()]));

test('the role edit gives a team its own resources, and no status, shard or other namespace', async () => {
  const can = (what: string) =>
    shop.act(`auth can-i -q ${what}`).then(
      () => true,
      () => false,
    );
  const refused = [
    'patch topics --subresource status',
    'patch brokerusers --subresource status',
    'patch brokershards',
    `patch brokerclusters -n ${owner.namespace}`,
    `get secrets -n ${owner.namespace}`,
    `delete topics -n ${billing.namespace}`,
  ];

  expect(await Promise.all(['list brokershards', 'patch rpcclusters --subresource scale'].map(can))).toEqual([
    true,
    true,
  ]);
  expect(await Promise.all(refused.map(can))).toEqual(refused.map(() => false));
});

test("neither team locks the other out by using its group's name first, or reads or writes its topics", async () => {
  using shops = await connect(shop);
  using billings = await connect(billing);
  const wanting = (name: string) => [{ topic: name, subString: '*' }];
  await shops.heartbeat('squatter', 'billing-books', wanting('shop-orders'));
  await billings.heartbeat('squatter', 'shop-stock', wanting('billing-invoices'));
  expect(await shops.lock('squatter', 'billing-books', 'billing-invoices', [0])).toBeUndefined();
  await expect(java.read({ group: 'billing-books', topic: 'shop-orders', queue, offset: 0 })).rejects.toThrow(
    /CODE: 16\b/,
  );

  await using orders = await java.producer({ group: 'shop-producers' });
  await using stock = await java.consumer({ group: 'shop-stock', topic: 'shop-orders' });
  const invoices = await node.producer({ group: 'billing-producers', topic: 'billing-invoices' });
  const books = await node.consumer({ group: 'billing-books', topic: 'billing-invoices', kind: 'simple' });
  await orders.send('shop-orders', { body: 'order' });
  await invoices.send('billing-invoices', { body: 'invoice' });

  await eventually(async () => [stock.bodies(), books.bodies()]).toEqual([['order'], ['invoice']]);
  await expect(orders.send('billing-invoices', { body: 'forged' })).rejects.toThrow(/CODE: 16\b/);
  await expect(invoices.send('shop-paid', { body: 'forged' })).rejects.toThrow(/may not/);
  await expect(
    java.read({ group: 'shop-stock', topic: 'billing-invoices', queue, offset: 0 }),
  ).rejects.toThrow(/CODE: 16\b/);
  for (const name of ['shop-orders', '%RETRY%shop-stock', '%DLQ%shop-stock'])
    expect((await billings.pull(name, 0, 0, { consumerGroup: 'billing-books' })).code, name).toBe(16);
});

test("a team's resources claim, grant and delete nothing of the other's, and each says why", async () => {
  const doomed = { clusterRef, deletionPolicy: 'Delete' };
  const all = ['*'];
  await shop.write(
    topic('billing-invoices', doomed),
    consumerGroup('billing-books', doomed),
    topic('shop-third', doomed),
    brokerUser('greedy', { clusterRef, publish: all, subscribe: all, administer: all, groups: all }),
    rpcCluster('sly', { broker: clusterRef, module: { inline: 'export const one = () => 1;' } }),
  );

  for (const [what, reason, cause] of [
    ['topic/billing-invoices', 'NameNotOwned', 'belongs to another tenant'],
    ['consumergroup/billing-books', 'NameNotOwned', 'belongs to another tenant'],
    ['topic/shop-third', 'QuotaExceeded', 'may have 2 topics'],
    ['brokeruser/greedy', 'ExceedsTenant', 'spec.administer asks for *'],
    ['rpccluster/sly', 'InvalidSpec', 'needs secretName'],
  ] as const)
    await eventually(() => shop.verdict(what)).toMatchObject({
      type: 'Stalled',
      reason,
      message: expect.stringContaining(cause),
    });
  expect(await shop.status('topic/billing-invoices')).not.toHaveProperty('messages');
  await eventually(() => shop.status('brokeruser/greedy')).toMatchObject({ keyVersion: 1 });
  using greedy = await connect(shop, 'greedy-keys');
  const tries = await Promise.all([
    greedy.send('shop-orders', 0, 'allowed'),
    greedy.pull('billing-invoices', 0, 0, { consumerGroup: 'shop-stock' }),
    greedy.request(RequestCode.deleteTopic, { topic: 'billing-invoices' }),
    greedy.request(RequestCode.deleteGroup, { groupName: 'billing-books', cleanOffset: true }),
    greedy.commit('billing-books', 'billing-invoices', 0, 0),
  ]);
  expect(tries.map(({ code }) => code)).toEqual([0, 16, 16, 16, 16]);

  await shop.act(
    'delete topic/billing-invoices consumergroup/billing-books topic/shop-third brokeruser/greedy rpccluster/sly',
  );

  // The user was deleted last, so the other deletions have been seen once it is shut out.
  await eventually(async () => (await greedy.send('shop-orders', 0, 'late')).code).toBe(16);
  await eventually(() => shop.names('secrets')).toEqual(['secret/app-keys']);
  using books = await connect(billing);
  const consumerGroupOf = { consumerGroup: 'billing-books' };
  expect((await books.pull('billing-invoices', 0, 0, consumerGroupOf)).messages).toHaveLength(1);
  expect(await owner.status(EVENTS)).not.toHaveProperty('deleting');
  expect(await owner.verdict(EVENTS)).toMatchObject({ type: 'Ready' });
});

test("a team does its chores with its own kubeconfig, and none on the other's topic or group", async () => {
  await billing.write(brokerUser('chores', { clusterRef, ...billing.rights, administer: ['billing-*'] }));
  await billing.ready('brokeruser/chores');
  await using folder = await mkdtempDisposable(join(tmpdir(), 'sluice-team-'));
  const KUBECONFIG = join(folder.path, 'kubeconfig');
  await writeFile(KUBECONFIG, await billing.kubeconfig());
  // The Service's name resolves only in a pod.
  const asUser = ['--user', 'chores', '--address', nameServer];
  const chore = async (line: string, flags = asUser) => {
    const [command, ...rest] = line.split(' ');
    const { code, stdout, stderr } = await sluice([command!, 'events', ...rest, ...flags], '', {
      ...process.env,
      KUBECONFIG,
    });
    return code === 0 ? stdout : `refused: ${stderr}`;
  };
  using client = await connect(billing);

  expect(await chore('send billing-notes hello --key note --queue 0')).toContain('queue 0 offset 0');
  await client.commit('billing-clerks', 'billing-notes', 0, 0);
  expect(await chore('reset billing-clerks --to end --yes')).toContain('will skip 1 message');
  expect(await chore('find billing-notes --key note')).toMatch(/hello\n +billing-clerks: consumed/);
  expect(await chore('purge billing-notes --yes')).toBe('deleted 1 message of billing-notes\n');

  for (const line of [
    'send shop-orders forged',
    'find shop-orders --since 1h',
    'reset shop-stock --to end --yes',
    'purge shop-orders --yes',
    'purge --dead-letters shop-stock --yes',
  ])
    expect(await chore(line), line).toMatch(/^refused: .*(may not|not one of its groups)/);
  expect(await chore('purge shop-orders --yes', ['-n', owner.namespace])).toMatch(
    /^refused: .*(forbidden|may not)/is,
  );
  using shops = await connect(shop);
  expect((await shops.pull('shop-orders', 0, 0, { consumerGroup: 'shop-stock' })).messages).not.toEqual([]);
  await billing.act('delete brokeruser/chores');
});

test('a service subscribes across namespaces, and keys rotate under traffic with no failed request', async () => {
  await billing.ready('rpccluster/invoicer');
  const before = await shop.keys();
  await using old = await SendLoad.start({ nameServer, credentials: before, topic: 'shop-orders' }, 1);

  for (const team of [shop, billing])
    await team.act('patch brokeruser/app --type merge -p {"spec":{"keyVersion":2}}');
  await eventually(() => shop.keys()).not.toEqual(before);
  await using renewed = await SendLoad.start(
    { nameServer, credentials: await shop.keys(), topic: 'shop-orders' },
    1,
  );
  await Promise.all([old.acknowledgeMore(50), renewed.acknowledgeMore(50)]);
  await eventually(() => billing.status('brokeruser/app')).toMatchObject({
    keyVersion: 2,
    oldKeysExpireAt: expect.any(String),
  });
  using client = await connect(shop);
  await client.send('shop-paid', 0, '"order 7"');

  await eventually(() => billing.act('logs -l app.kubernetes.io/instance=invoicer')).toContain(
    'invoiced order 7',
  );
  expect([old.failures, renewed.failures]).toEqual([0, 0]);
  await shop.act('patch brokeruser/app --type merge -p {"spec":{"keyOverlap":"0s"}}');
  await eventually(async () => old.failures).toBeGreaterThan(0);
  expect(renewed.failures).toBe(0);
});

test("one team's flood fills neither the queues nor the disk for the other", async () => {
  const invoices = await node.producer({ group: 'billing-producers', topic: 'billing-invoices' });
  using flooder = await connect(shop);
  const body = randomBytes(64 * 1024);
  const ending = new AbortController();
  const signal = AbortSignal.any([ending.signal, AbortSignal.timeout(FLOOD_LIMIT_MS)]);
  let offeredBytes = 0;
  const flood = Array.from({ length: 256 }, async () => {
    for (; !signal.aborted; offeredBytes += body.length) await flooder.send('shop-orders', 0, body);
  });

  try {
    // The flood goes on until it has offered twice what the volume holds.
    for (let sent = 0; sent < 50 || (offeredBytes < 2 ** 28 && !signal.aborted); sent++)
      await invoices.send('billing-invoices', { body: `invoice ${sent}` });
  } finally {
    ending.abort();
    await Promise.allSettled(flood);
  }

  expect(offeredBytes).toBeGreaterThanOrEqual(2 ** 28);
  await eventually(() => shop.verdict('topic/shop-orders')).toMatchObject({
    reason: 'TopicFull',
    message: expect.stringContaining('quota.storage'),
  });
  expect(await billing.verdict('topic/billing-invoices')).toMatchObject({ type: 'Ready' });
});

test('a namespace that is taken off the list is shut out, and its Topics can then delete nothing', async () => {
  using books = await connect(billing);
  await billing.act('patch topic/billing-invoices --type merge -p {"spec":{"deletionPolicy":"Delete"}}');

  await owner.patchSpec(EVENTS, { tenants: tenants.slice(0, 1) });
  await billing.act('delete topic/billing-invoices');

  await eventually(() => billing.verdict('brokeruser/app')).toMatchObject({ reason: 'NamespaceNotAllowed' });
  await eventually(async () => (await books.send('billing-invoices', 0, 'late')).code).toBe(16);
  await owner.patchSpec(EVENTS, { tenants });
  await billing.ready('brokeruser/app');
  const { messages } = await books.pull('billing-invoices', 0, 0, { consumerGroup: 'billing-books' });
  expect(messages.length).toBeGreaterThan(0);
});
