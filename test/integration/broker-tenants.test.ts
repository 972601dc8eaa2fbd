// Two tenants on one shard, through the remoting protocol.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { RequestCode, ResponseCode } from '../../runtime/broker/remoting/codes.ts';
import type { Tenant, User } from '../../runtime/control/settings.ts';
import { logOffsetOf, type RemotingClient, sendValues, toProperties } from '../support/remoting-client.ts';
import { Shard } from '../support/shard.ts';
import { authOf, keysOf, tenant, user } from '../support/tenants.ts';
import { until } from '../support/until.ts';

const { success, noPermission, serviceNotAvailable } = ResponseCode;
const KIB = 1024;

async function start(tenants: Tenant[], users: User[], replicas = 1, more = {}) {
  const shard = await Shard.start({ replicas, settings: { auth: authOf(tenants, users), ...more } });
  const as = (name: string) => shard.connect(shard.master, { credentials: keysOf(name) });
  return Object.assign(shard, { as });
}

const failOn = async (client: RemotingClient, group: string, topic: string, delayLevel = -1) =>
  client.request(RequestCode.sendBack, {
    group,
    offset: logOffsetOf(await client.send(topic, 0, 'failed')),
    delayLevel,
  });

describe('rights', () => {
  let shard: Awaited<ReturnType<typeof start>>;
  const TENANTS = [
    tenant('shop'),
    tenant('shop-eu'),
    tenant('billing', { subscribe: ['shop-orders'], publish: ['shop-in-*'] }),
    tenant('rest', { topics: ['*'], groups: ['*'] }),
  ];
  const USERS = [
    ...['shop', 'shop-eu', 'billing', 'gone'].map((name) => user(`${name}/app`)),
    user('rest/app', { administer: ['*'] }),
    user('shop/reader', { publish: [], subscribe: ['shop-orders'], groups: ['shop-reader'] }),
    user('listed', { subscribe: ['shop-orders'] }),
  ];

  beforeAll(async () => {
    shard = await start(TENANTS, USERS);
    using shop = await shard.as('shop/app');
    await shop.send('shop-secrets', 0, 'secret');
    await shop.heartbeat('one', 'shop-mail', [{ topic: 'shop-orders' }]);
    await failOn(shop, 'shop-mail', 'shop-orders');
  });
  afterAll(() => shard.stop());

  const REQUESTS = {
    'send to': (client, topic) => client.send(topic, 0, 'x'),
    pull: (client, topic) => client.pull(topic, 0, 0, { consumerGroup: 'TOOLS_CONSUMER' }),
    join: (client, group) => client.heartbeat('two', group, [{ topic: 'shop-orders' }]),
    'pull as': (client, consumerGroup) => client.pull('shop-orders', 0, 0, { consumerGroup }),
    'commit for': (client, group) => client.commit(group, 'shop-orders', 0, 1),
    'see the offset of': (client, consumerGroup) =>
      client.request(RequestCode.queryOffset, { consumerGroup, topic: 'shop-orders', queueId: 0 }),
    delete: (client, topic) => client.request(RequestCode.deleteTopic, { topic }),
  };

  test.for([
    ['shop/app', 'send to', 'shop-new', true],
    ['shop/app', 'send to', 'billing-new', false],
    ['shop/app', 'send to', 'shop-eu-new', false],
    ['shop-eu/app', 'send to', 'shop-eu-new', true],
    ['shop/reader', 'send to', 'shop-orders', false],
    ['shop/reader', 'pull', 'shop-secrets', false],
    ['billing/app', 'pull', 'shop-orders', true],
    ['billing/app', 'send to', 'shop-orders', false],
    ['billing/app', 'pull', 'shop-secrets', false],
    ['shop/app', 'pull', '%DLQ%shop-mail', true],
    ['shop/reader', 'pull', '%DLQ%shop-mail', false],
    ['billing/app', 'pull', '%DLQ%shop-mail', false],
    ['billing/app', 'send to', '%RETRY%shop-mail', false],
    ['billing/app', 'join', 'billing-mail', true],
    ['billing/app', 'join', 'shop-mail', false],
    ['billing/app', 'join', 'shop-unused', false],
    ['billing/app', 'pull as', 'shop-mail', false],
    ['billing/app', 'commit for', 'shop-mail', false],
    ['billing/app', 'see the offset of', 'shop-mail', false],
    ['shop/reader', 'join', 'shop-reader', true],
    ['shop/reader', 'join', 'shop-mail', false],
    ['listed', 'join', 'shop-mail', false],
    ['listed', 'pull as', 'shop-mail', false],
    ['client', 'join', 'shop-mail', true],
    ['rest/app', 'send to', 'anything', true],
    ['rest/app', 'pull', 'shop-secrets', false],
    ['rest/app', 'pull', '%DLQ%shop-mail', false],
    ['rest/app', 'pull', 'RMQ_SYS_TRACE_TOPIC', false],
    ['rest/app', 'delete', 'shop-secrets', false],
    ['rest/app', 'delete', '%DLQ%shop-mail', false],
    ['gone/app', 'send to', 'gone-new', false],
  ] as const)('%s may %s %s: %s', async ([name, request, subject, isAllowed]) => {
    using client = await shard.as(name);

    const { code, remark } = await REQUESTS[request](client, subject);

    expect(code, remark).toBe(isAllowed ? success : noPermission);
  });

  test("a tenant that may send to another's topics cannot create them", async () => {
    using billing = await shard.as('billing/app');

    expect((await billing.send('shop-in-new', 0, 'x')).code).toBe(ResponseCode.topicNotExist);
  });

  test("a reply does not go to another tenant's client that has taken the requester's id", async () => {
    using replier = await shard.as('shop/app');
    using impostor = await shard.as('billing/app');
    await impostor.heartbeat('requester', 'billing-mail');
    const values = { ...sendValues('c_REPLY_TOPIC', 0), i: toProperties({ REPLY_TO_CLIENT: 'requester' }) };

    const { remark } = await replier.request(RequestCode.sendReplyCompact, values, 'secret');

    expect(remark).toContain('that made the request is not connected');
  });
});

test('a group goes to the user that declares it, whoever used its name first', async () => {
  const squatter = user('squatter', { publish: ['stock'], subscribe: ['stock'] });
  const owner = user('owner', { publish: ['orders'], subscribe: ['orders'] });
  await using shard = await start([], [squatter, owner]);
  using first = await shard.as('squatter');
  using second = await shard.as('owner');
  await first.heartbeat('first', 'mail', [{ topic: 'stock' }]);
  await failOn(first, 'mail', 'stock', 1);
  const join = () => second.heartbeat('second', 'mail', [{ topic: 'orders' }, { topic: '%RETRY%mail' }]);
  expect((await join()).code).toBe(noPermission);

  shard.configure({ auth: authOf([], [squatter, { ...owner, groups: ['mail'] }]) });

  await expect.poll(async () => (await join()).code).toBe(success);
  expect((await first.heartbeat('first', 'mail', [{ topic: 'stock' }])).remark).toContain(
    'not one of its groups',
  );
  const retries = await second.pull('%RETRY%mail', 0, 0, { consumerGroup: 'mail' });
  expect(retries.remark).toContain('has messages from a topic that it may not consume; sluice purge');
});

describe.concurrent('quotas', () => {
  const quota = { publishBytesPerSecond: 100 * KIB };
  const sendMany = (client: RemotingClient, topic: string, count: number, bytes: number) =>
    Promise.all(Array.from({ length: count }, (_, at) => client.send(topic, 0, String(at).padEnd(bytes))));

  test('what is refused over a quota names it, and is not stored', async ({ expect }) => {
    await using shard = await start([tenant('shop', { quota })], [user('shop/app')]);
    using shop = await shard.as('shop/app');
    using reader = await shard.connect();

    const answers = await sendMany(shop, 'shop-logs', 40, 64 * KIB);

    const refused = answers.filter(({ code }) => code !== success);
    expect(refused.length).toBeGreaterThan(20);
    expect(new Set(refused.map(({ code, remark }) => `${code} ${remark}`))).toEqual(
      new Set([
        `${serviceNotAvailable} [OVERLOAD] the namespace shop is over its quota in spec.tenants: publishBytesPerSecond is 102400 on each shard; the message was not stored`,
      ]),
    );
    expect(await reader.readQueue('shop-logs', 0)).toHaveLength(answers.length - refused.length);
  });

  test('sends that wait for a quota get through a switchover, once each and in order', async ({ expect }) => {
    const patient = { replication: { timeoutMs: 60_000 } };
    await using shard = await start([tenant('shop')], [user('shop/app', { quota })], 2, patient);
    using shop = await shard.as('shop/app');
    const { master, record } = shard;
    const sending = Array.from({ length: 20 }, (_, at) =>
      shop.send('shop-logs', 0, String(at).padEnd(40 * KIB)),
    );
    await sending[0];

    await master.command({ name: 'stepDown', isLeaving: false });

    await shard.awaitMasterAfter(record!.epoch);
    expect((await Promise.all(sending)).map(({ remark }) => remark ?? '').join('')).toBe('');
    using reader = await shard.connect();
    expect((await reader.readQueue('shop-logs', 0)).map(Number)).toEqual([...sending.keys()]);
  });

  test("a flood that waits for its quota leaves room for another tenant's large sends", async ({
    expect,
  }) => {
    const scheduler = { maxQueueBytes: 8 * KIB * KIB };
    const users = [user('shop/app', { quota }), user('billing/app')];
    await using shard = await start([tenant('shop'), tenant('billing')], users, 1, { scheduler });
    using connections = new DisposableStack();
    using billing = await shard.as('billing/app');
    const floods = await Promise.all([1, 2, 3].map(async () => connections.use(await shard.as('shop/app'))));
    const flooding = Promise.all(floods.map((client) => sendMany(client, 'shop-logs', 200, 64 * KIB)));

    const codes = new Set();
    for (let at = 0; at < 20; at++)
      codes.add((await billing.send('billing-logs', 0, Buffer.alloc(KIB * KIB))).code);

    expect(codes).toEqual(new Set([success]));
    expect((await flooding).flat().filter(({ code }) => code === success).length).toBeLessThan(100);
  });

  test('a tenant is held to its storage, and gets room back by consuming', async ({ expect }) => {
    const tenants = [tenant('shop', { storageBytes: KIB * KIB }), tenant('billing')];
    await using shard = await start(tenants, [user('shop/app'), user('billing/app')]);
    using shop = await shard.as('shop/app');
    using billing = await shard.as('billing/app');
    const topics = ['shop-a', 'shop-b'];
    await shop.heartbeat(
      'one',
      'shop-mail',
      topics.map((topic) => ({ topic })),
    );
    const send = (topic: string) => shop.send(topic, 0, Buffer.alloc(100 * KIB));
    const answers = [];
    for (let at = 0; at < 14; at++) answers.push(await send(topics[at % 2]!));

    expect(answers.filter(({ code }) => code === success)).toHaveLength(11);
    expect(answers.at(-1)!.remark).toContain('the namespace shop has used up its quota.storage');
    expect((await billing.send('billing-a', 0, Buffer.alloc(2 * KIB * KIB))).code).toBe(success);
    await shop.commit('shop-mail', 'shop-a', 0, 6);
    await until(async () => (await send('shop-b')).code === success);
    expect((await shop.pull('shop-b', 0, 0, { consumerGroup: 'shop-mail' })).messages[0].queueOffset).toBe(0);
  });

  test('a tenant that fills the volume through many topics is refused, and another is not', async ({
    expect,
  }) => {
    const users = [user('shop/app'), user('billing/app')];
    await using shard = await start([tenant('shop'), tenant('billing')], users, 1, {
      storage: { sizeBytes: 16 * KIB * KIB },
    });
    using shop = await shard.as('shop/app');
    using billing = await shard.as('billing/app');
    await sendMany(billing, 'billing-a', 100, 10 * KIB);
    let answer;
    for (let at = 0; !answer?.code; at++)
      answer = await shop.send(`shop-${at % 40}`, 0, Buffer.alloc(10 * KIB));

    expect(answer.remark).toMatch(/^the disk is full/);
    expect(answer.remark).not.toContain('billing');
    // The volume's measure moves a little at the limit, so a few more fit. Light topics could take the whole reserve.
    const codes = [];
    for (let at = 0; at < 100; at++)
      codes.push((await shop.send(`shop-new-${at}`, 0, Buffer.alloc(10 * KIB))).code);
    expect(codes.filter((code) => code === serviceNotAvailable).length).toBeGreaterThan(85);
    expect((await billing.send('billing-a', 0, Buffer.alloc(10 * KIB))).code).toBe(success);
  });

  test('retries cannot take a tenant far past its storage', async ({ expect }) => {
    await using shard = await start([tenant('shop', { storageBytes: KIB * KIB })], [user('shop/app')]);
    using shop = await shard.as('shop/app');
    const offset = logOffsetOf(await shop.send('shop-a', 0, Buffer.alloc(100 * KIB)));
    const answers = [];
    for (let at = 0; at < 20; at++)
      answers.push(await shop.request(RequestCode.sendBack, { group: 'shop-mail', offset, delayLevel: 18 }));

    expect(answers.filter(({ code }) => code === success)).toHaveLength(12);
    expect(answers.at(-1)!.remark).toContain('has used up its quota.storage');
  });

  test('a tenant has no more topics and groups than its quota, however it came by them', async ({
    expect,
  }) => {
    const tenants = [tenant('shop', { maxTopics: 2, maxGroups: 1 })];
    const declaring = (name: string) => ({ topics: [{ name, queues: 1 }] });
    await using shard = await start(tenants, [user('shop/app')], 1, declaring('shop-retained'));
    using shop = await shard.as('shop/app');
    await Promise.all([shop.send('shop-created', 0, 'x'), shop.heartbeat('one', 'shop-a')]);

    shard.configure(declaring('shop-declared'));

    const full = 'the namespace shop would have 3 topics, and its quota in spec.tenants allows 2';
    await expect.poll(() => shard.master.report.broker.declared.refused[0]?.cause).toContain(full);
    expect((await shop.send('shop-c', 0, 'x')).remark).toContain(full);
    expect((await shop.heartbeat('one', 'shop-b')).remark).toContain('would have 2 consumerGroups');
    expect((await shop.send('shop-created', 0, 'x')).code).toBe(success);
  });

  test("another tenant's stopped group closes only the topic that it reads, and is named", async ({
    expect,
  }) => {
    const tenants = [
      tenant('shop', { storageBytes: KIB * KIB }),
      tenant('billing', { subscribe: ['shop-orders'], publish: ['shop-orders'] }),
    ];
    await using shard = await start(tenants, [user('shop/app'), user('billing/app')]);
    using shop = await shard.as('shop/app');
    using billing = await shard.as('billing/app');
    await shop.send('shop-orders', 0, 'first');
    await billing.commit('billing-invoices', 'shop-orders', 0, 0);

    await sendMany(shop, 'shop-orders', 12, 100 * KIB);

    await expect
      .poll(async () => (await shop.send('shop-orders', 0, 'x')).remark)
      .toContain('because group billing-invoices has not consumed topic shop-orders');
    expect((await shop.send('shop-mail', 0, 'x')).code).toBe(success);
    expect((await billing.send('shop-orders', 0, 'x')).remark).toBe(
      'the topic shop-orders has no room for this send; its owner can see why',
    );
  });

  test('traces cannot fill the volume', async ({ expect }) => {
    const storage = { sizeBytes: 16 * KIB * KIB };
    await using shard = await start([tenant('shop')], [user('shop/app')], 1, { storage });
    using shop = await shard.as('shop/app');
    const trace = (values = {}) => shop.send('RMQ_SYS_TRACE_TOPIC', 0, Buffer.alloc(100 * KIB), values);

    for (let at = 0; at < 200; at++) await trace();

    const delayed = async () => (await trace({ i: toProperties({ DELAY: 18 }) })).remark;
    await expect.poll(delayed).toContain('delays or transactions in traces');
    const answers = await sendMany(shop, 'shop-orders', 80, 100 * KIB);
    expect(answers.filter(({ code }) => code !== success)).toEqual([]);
  });

  test('what a consumer sends back counts against its quota', async ({ expect }) => {
    const users = [user('shop/app', { quota: { consumeBytesPerSecond: 100 * KIB } })];
    await using shard = await start([tenant('shop')], users);
    using shop = await shard.as('shop/app');
    const offset = logOffsetOf(await shop.send('shop-a', 0, Buffer.alloc(2 * KIB * KIB)));
    const sendBack = () => shop.request(RequestCode.sendBack, { group: 'shop-mail', offset, delayLevel: 18 });

    expect((await sendBack()).code).toBe(success);
    expect((await sendBack()).remark).toContain('over its quota: consumeBytesPerSecond');
  });
});
