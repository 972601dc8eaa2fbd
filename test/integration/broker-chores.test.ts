import { readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { deflateSync } from 'node:zlib';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { z } from 'zod';
import { findMessages } from '../../operator/cli/find-messages.ts';
import { applyPurge, planPurge } from '../../operator/cli/purge.ts';
import { reachBroker } from '../../operator/cli/reach-broker.ts';
import { applyReset, planReset } from '../../operator/cli/reset.ts';
import { RequestCode } from '../../runtime/broker/remoting/codes.ts';
import { type Dev, sluice, startDev } from '../support/dev.ts';
import { serverCertificate } from '../support/pod.ts';
import { RemotingClient, logOffsetOf, toProperties } from '../support/remoting-client.ts';
import {
  brokerCluster,
  brokerUser,
  consumerGroup,
  rpcCluster,
  secret,
  topic,
  within,
} from '../support/resources.ts';
import { scriptedServer } from '../support/scripted-api.ts';

const WAIT = { timeout: 30_000 };
const clusterRef = { name: 'events', namespace: 'default' };
const owned = (team) => ({ namespace: team, topics: [`${team}-*`], groups: [`${team}-*`] });
const user = (team, name, spec) =>
  within(
    team,
    brokerUser(name, {
      clusterRef,
      publish: [`${team}-*`],
      subscribe: [`${team}-*`],
      groups: [`${team}-*`],
      ...spec,
    }),
  );
const inline = `
  import { setTimeout } from 'node:timers/promises';
  export async function work({ fault }) {
    if (fault === 'throw') throw new RangeError('no\\u0002stock\\u001b[2J ' + 'x'.repeat(5000));
    if (fault === 'exit') process.exit(1);
    if (fault === 'slow') await setTimeout(5000);
  }
  export function replay({ n }) { console.log('replayed', n); }
  export function flaky() { throw new Error('later'); }`;

let dev: Dev;
beforeAll(async () => {
  const tenants = [owned('shop'), { ...owned('bank'), subscribe: ['shop-shared'] }];
  const { cert, key } = await serverCertificate();
  const tls = { secretName: 'tls', mode: 'Permissive' };
  dev = await startDev({
    manifests: [
      secret('tls', { 'tls.crt': cert, 'tls.key': key }),
      brokerCluster('events', { shards: 2, replicasPerShard: 1, tenants, tls }),
      user('shop', 'shop', { administer: ['shop-*'] }),
      user('shop', 'reader', { publish: [] }),
      user('bank', 'bank', { subscribe: ['bank-*', 'shop-shared'] }),
      consumerGroup('workers', { clusterRef: { name: 'events' }, maxRetries: 0 }),
      rpcCluster('service', {
        broker: { name: 'events' },
        module: { inline },
        workers: { min: 1, max: 1 },
        methods: {
          work: { subscribe: { topic: 'jobs', group: 'workers' }, timeout: '1s' },
          replay: { subscribe: { topic: 'replays', group: 'replayers' } },
          flaky: { subscribe: { topic: 'replays', group: 'flakes', tags: 'flaky' } },
        },
      }),
    ],
  });
});
afterAll(() => dev?.stop());

const run = (line: string, input?: string, on = dev) => {
  const [command, ...rest] = line.split(' ');
  return sluice([command, 'events', ...rest, '--data-dir', on.dataDir], input);
};
async function output(line: string, input?: string, on = dev) {
  const { code, stdout, stderr } = await run(line, input, on);
  if (code !== 0) throw new Error(`${line}: ${stderr}`);
  return stdout;
}
const json = async (line: string, on = dev) => JSON.parse(await output(`${line} -o json`, '', on));
const list = async (line: string, on = dev) =>
  (await output(`${line} -o json`, '', on))
    .split('\n')
    .filter(Boolean)
    .map((text) => JSON.parse(text));
const everything = (topic: string, on = dev) => list(`tail ${topic} --from first --no-follow`, on);
const statesOf = (messages, group) =>
  messages.map(({ groups }) => groups.find((it) => it.group === group)?.state);
const connect = async (shard: number, name = 'events') =>
  RemotingClient.connect((await dev.status('events')).shards[shard].address, {
    credentials: await dev.credentials(name),
  });
const send = (client, topic, id, properties = {}) =>
  client.send(topic, 0, id, { i: toProperties({ UNIQ_KEY: id, ...properties }) });
const fail = async (client, group, sent, delayLevel = -1) =>
  expect(
    (await client.request(RequestCode.sendBack, { group, offset: logOffsetOf(sent), delayLevel })).remark,
  ).toBeFalsy();

test('find says what each group has done with a message, and shows a team only its own groups', async () => {
  using shop = await connect(0, 'shop');
  using other = await connect(1, 'shop');
  using bank = await connect(0, 'bank');
  const sent = [];
  for (const id of ['done', 'dead', 'retried', 'unwanted', 'new'])
    sent.push(
      await send(shop, 'shop-shared', id, { KEYS: `all ${id}`, TAGS: id === 'unwanted' ? 'b' : 'a' }),
    );
  await send(other, 'shop-shared', 'far', { KEYS: 'all' });
  await shop.heartbeat('one', 'shop-app', [{ topic: 'shop-shared', subString: 'a' }]);
  await fail(shop, 'shop-app', sent[1]);
  await fail(shop, 'shop-app', sent[2], 18);
  await shop.commit('shop-app', 'shop-shared', 0, 4);
  await bank.commit('bank-app', 'shop-shared', 0, 1);

  const found = await list('find shop-shared --since 1h --user reader');

  expect(found.map(({ id }) => id)).toEqual(['done', 'dead', 'retried', 'unwanted', 'new', 'far']);
  expect(statesOf(found, 'shop-app').slice(0, 5)).toEqual([
    'Consumed',
    'DeadLetter',
    'Retrying',
    'FilteredOut',
    'Unread',
  ]);
  expect(JSON.stringify(found)).not.toContain('bank-app');
  expect((await list('find shop-shared --key all')).map(({ id }) => id)).toEqual(
    found.map(({ id }) => id).reverse(),
  );
  expect(await output('find shop-shared --id dead')).toMatch(
    /^\S+ events-broker-0\/0@1 id=dead tag=a keys=all dead dead\n {2}bank-app: not yet read\n {2}shop-app: dead letter since \S+, after 1 try: .*\(Requested\)\n$/,
  );
  expect((await run('find shop-shared --key all --count 2')).stderr).toContain('there are more than these 2');
  expect(
    await list(`find shop-shared --since ${found[5].storedAt} --until ${found[5].storedAt} --user reader`),
  ).toContainEqual(found[5]);
});

test('find pages through queues and shards in the order of time', async () => {
  const lines = Array.from({ length: 1500 }, (_, at) => `${at} ${'x'.repeat(1000)}`).join('\n');
  for (const shard of [0, 1]) await output(`send many --lines --key same --shard ${shard}`, lines);
  using broker = await reachBroker('events', { dataDir: dev.dataDir });

  for (const key of [undefined, 'same']) {
    const found = (
      await Array.fromAsync(findMessages(broker, { topic: 'many', key, maxCount: Infinity }))
    ).flat();
    const times = found.map(({ storedAt }) => storedAt);

    expect([found.length, new Set(found.map(({ id }) => id)).size]).toEqual([3000, 3000]);
    expect(key ? times.toReversed() : times).toEqual(times.toSorted());
  }
});

test('a dead letter says why its method failed, and loses that when it is redriven', async () => {
  for (const fault of ['throw', 'slow', 'exit'])
    await output(`send jobs {"fault":"${fault}"} --key ${fault} --shard 0`);
  await expect.poll(async () => (await dev.status('workers')).deadLetters, WAIT).toBe(3);

  const dead = Object.fromEntries(
    (await everything('%DLQ%workers')).map((it) => [it.properties.KEYS, it.deadLetter]),
  );

  expect(dead).toMatchObject({
    throw: { reason: 'Threw', tries: 1 },
    slow: { reason: 'TimedOut' },
    exit: { reason: 'Crashed' },
  });
  expect(dead.throw.error).toMatch(/^RangeError: no stock \[2J x{474}…$/);
  expect(await output('redrive workers --dry-run --error stock')).toMatch(
    /^workers has 1 .* 2 that would be left\n.*keys=throw.*RangeError/,
  );
  expect(await json('redrive workers --reason threw')).toMatchObject({ count: 1, left: 2 });
  expect(JSON.stringify(await everything('%RETRY%workers'))).not.toContain('SLUICE_DEAD');
});

test('redrive takes each picked dead letter once, and leaves the others', async () => {
  using shop = await connect(1, 'shop');
  for (let at = 0; at < 70; at++)
    await fail(
      shop,
      'shop-picky',
      await send(shop, 'shop-picks', `m${at}`, { TAGS: at % 2 ? 'odd' : 'even', KEYS: `k${at % 10}` }),
    );
  const redrive = (flags = '') => json(`redrive shop-picky --user reader${flags}`);

  const together = await Promise.all([redrive(' --tag odd'), redrive(' --tag odd')]);

  expect(together[0].count + together[1].count).toBe(35);
  expect(await redrive(' --id m1 --id m2')).toMatchObject({ count: 1, left: 34 });
  expect(await redrive(' --key k4 --count 3')).toMatchObject({ count: 3, left: 31 });
  expect(await redrive(' --until 1h')).toMatchObject({ count: 0, left: 31 });
  expect(statesOf(await list('find %DLQ%shop-picky --since 1h --count 2'), 'shop-picky')).toEqual([
    'DeadLetter',
    'Redriven',
  ]);
  expect(await json('purge --dead-letters shop-picky --dry-run')).toMatchObject({ messages: 31 });
  expect(await redrive()).toMatchObject({ count: 31, left: 0 });
  const ids = (await everything('%RETRY%shop-picky')).map(({ id }) => id);
  expect([ids.length, new Set(ids).size]).toEqual([70, 70]);
});

test('reset moves a running group that pops, on every shard', async () => {
  const replayed = () => dev.output().match(/replayed \d/g) ?? [];
  for (const n of [0, 1, 2])
    await output(`send replays {"n":${n}} --shard ${n % 2} --tag ${n ? 'plain' : 'flaky'}`);
  const find = () => list('find replays --since 1h');
  await expect.poll(async () => statesOf(await find(), 'replayers'), WAIT).toEqual(Array(3).fill('Consumed'));
  await expect.poll(async () => statesOf(await find(), 'flakes')[0], WAIT).toBe('Retrying');
  const [, second] = await find();

  expect(await output('reset replayers --to first --dry-run')).toBe(
    'replays: replayers would skip 0 messages, and read 3 again\n',
  );
  expect(await json(`reset replayers --to ${second.storedAt} --yes`)).toMatchObject({
    topics: [{ readAgain: 2 }],
  });

  await expect.poll(() => replayed().toSorted(), WAIT).toEqual([0, 1, 1, 2, 2].map((n) => `replayed ${n}`));
});

test('reset moves a group that pulls, in one topic or in all, and only when it is confirmed', async () => {
  using shop = await connect(0, 'shop');
  for (const topic of ['shop-a', 'shop-b']) {
    for (const id of ['1', '2', '3']) await send(shop, topic, id);
    await shop.commit('shop-puller', topic, 0, 1);
  }
  const offsets = () =>
    Promise.all(
      ['shop-a', 'shop-b'].map((topic) =>
        shop.offset(RequestCode.queryOffset, topic, 0, { consumerGroup: 'shop-puller' }),
      ),
    );

  expect((await run('reset shop-puller --to end --user reader')).stderr).toMatch(
    /give --yes: shop-a: shop-puller will skip 2 messages/,
  );
  expect(await offsets()).toEqual([1, 1]);
  await output('reset shop-puller --to end --user reader --yes');
  expect(await offsets()).toEqual([3, 3]);
  await output('reset shop-puller --to 1h --topic shop-b --user reader --yes');
  expect(await offsets()).toEqual([3, 0]);
  expect((await shop.pull('shop-b', 0, 3, { consumerGroup: 'shop-puller' })).nextOffset).toBe(0);
  expect((await run('reset shop-puller --to end --topic shop-c --yes')).stderr).toContain(
    'its topics are shop-a, shop-b',
  );
});

test('purge deletes what it has counted, delayed messages too, and nothing that came later', async () => {
  using shop = await connect(0, 'shop');
  using broker = await reachBroker('events', { dataDir: dev.dataDir, user: 'shop' });
  await output('send shop-old --lines --shard 1 --key k', 'a\nb');
  await send(shop, 'shop-old', 'c', { KEYS: 'k' });
  await send(shop, 'shop-old', 'doomed', { TIMER_DELAY_MS: 3000 });

  const plan = await planPurge(broker, 'shop-old');
  await send(shop, 'shop-old', 'later', { KEYS: 'k' });
  await send(shop, 'shop-old', 'delayed', { TIMER_DELAY_MS: 3000 });

  expect([plan.messages, plan.delayed, await applyPurge(broker, plan)]).toEqual([
    3,
    1,
    { messages: 3, delayed: 1 },
  ]);
  expect(await planPurge(broker, 'shop-old')).toMatchObject({ messages: 1, delayed: 1 });
  expect(await list('find shop-old --key k')).toMatchObject([{ id: 'later', queueOffset: 1 }]);
  const read = async () =>
    (await shop.pull('shop-old', 0, 1, { consumerGroup: 'shop-late' })).messages.map(({ body }) =>
      String(body),
    );
  await expect.poll(read, WAIT).toEqual(['later', 'delayed']);
});

test('a reset never does the opposite of its plan to a group that has moved meanwhile', async () => {
  using shop = await connect(0, 'shop');
  using broker = await reachBroker('events', { dataDir: dev.dataDir, user: 'shop' });
  const commit = (offset) => shop.commit('shop-mover', 'shop-moving', 0, offset);
  const offset = () =>
    shop.offset(RequestCode.queryOffset, 'shop-moving', 0, { consumerGroup: 'shop-mover' });
  await send(shop, 'shop-moving', 'a');
  await commit(0);
  const forwards = await planReset(broker, 'shop-mover', 'End');
  for (const id of ['b', 'c']) await send(shop, 'shop-moving', id);
  await commit(3);

  await applyReset(broker, forwards);
  expect(await offset()).toBe(3);

  const idle = await planReset(broker, 'shop-mover', 'End');
  await applyReset(broker, await planReset(broker, 'shop-mover', 'First'));
  await applyReset(broker, idle);
  expect(await offset()).toBe(0);
});

test('purge does not count a delayed message that came due after its plan', async () => {
  using shop = await connect(0, 'shop');
  using broker = await reachBroker('events', { dataDir: dev.dataDir, user: 'shop' });
  await send(shop, 'shop-due', 'tomorrow', { TIMER_DELAY_MS: 86_400_000 });
  await send(shop, 'shop-due', 'soon', { TIMER_DELAY_MS: 1500 });
  const plan = await planPurge(broker, 'shop-due');
  await expect.poll(() => planPurge(broker, 'shop-due'), WAIT).toMatchObject({ messages: 1 });

  expect([plan.delayed, await applyPurge(broker, plan)]).toEqual([2, { messages: 0, delayed: 1 }]);
});

test('one command reads few large messages for their outcomes, and find asks again for the rest', async () => {
  using shop = await connect(0, 'shop');
  using broker = await reachBroker('events', { dataDir: dev.dataDir, user: 'shop' });
  for (let sent = 0; sent < 3; sent++) await shop.send('shop-large', 0, Buffer.alloc(600_000, 'x'));
  await shop.commit('shop-heavy', 'shop-large', 0, 2);
  const places = Array.from({ length: 1024 }, () => ({ queueId: 0, queueOffset: 0 }));

  const command = { name: 'outcomes', topic: 'shop-large', places } as const;
  expect(await broker.ask('events-broker-0', command, z.array(z.unknown()))).toHaveLength(2);
  const found = await Array.fromAsync(findMessages(broker, { topic: 'shop-large', fromMs: 0, maxCount: 9 }));
  expect(statesOf(found.flat(), 'shop-heavy')).toEqual(['Consumed', 'Consumed', 'Unread']);
});

test("a group's owner frees it of what an earlier user of its name has left", async () => {
  using admin = await RemotingClient.connect((await dev.status('events')).shards[0].address, {
    credentials: await dev.credentials('events', 'adminCredentials'),
  });
  using shop = await connect(0, 'shop');
  const sent = await send(admin, 'secrets', 'secret');
  await fail(admin, 'shop-taken', sent);
  await fail(admin, 'shop-taken', sent, 18);
  const timer = await admin.send('%RETRY%shop-taken', 0, 'secret', {
    i: toProperties({ DELAY: 18, RETRY_TOPIC: 'secrets' }),
  });
  const pull = async () => (await shop.pull('%RETRY%shop-taken', 0, 0, { consumerGroup: 'shop-taken' })).code;
  expect(await pull()).toBe(16);
  expect((await run('redrive shop-taken --user reader')).stderr).toContain('sluice purge');

  expect(await json('purge %RETRY%shop-taken --user reader --yes')).toMatchObject({
    messages: 0,
    delayed: 2,
  });
  expect(await output('purge --dead-letters shop-taken --user reader --yes')).toBe(
    'deleted 1 dead letter of shop-taken\n',
  );

  expect(await pull()).toBe(19);
  expect(await json('redrive shop-taken --user reader')).toMatchObject({ count: 0, left: 0 });
  expect((await shop.request(RequestCode.queryById, { offset: logOffsetOf(timer) })).remark).toContain(
    'there is no message',
  );
});

test('what tail prints goes into send with its keys, tags, properties, order and bytes', async () => {
  using shop = await connect(0, 'shop');
  const own = { TAGS: 't', KEYS: 'a b', __SHARDINGKEY: 'g', colour: 'grün\u009b' };
  const bookkeeping = { UNIQ_KEY: 'old', RETRY_TOPIC: 'elsewhere', TIMER_DELIVER_MS: 1, PGROUP: 'p' };
  const bodies = ['\ufefftext\r\n', Buffer.from([0xff, 0, 10]), ''];
  for (const body of bodies)
    await shop.send('shop-from', 1, body, { i: toProperties({ ...own, ...bookkeeping }) });
  await shop.send('shop-from', 1, deflateSync('packed'), { f: 1, i: toProperties(own) });
  const printed = await output('tail shop-from --from first --no-follow -o json --user shop');
  const content = ({ body, bodyBase64 }) => ({ body, bodyBase64 });

  await output('send shop-to --user shop', `\ufeff${printed.replaceAll('\n', '\r\n')}`);

  const copies = await everything('shop-to');
  expect(copies.map(content)).toEqual((await everything('shop-from')).map(content));
  expect(copies.map(({ properties }) => properties)).toEqual(
    Array(4).fill({ ...own, UNIQ_KEY: expect.stringMatching(/^\w{32}$/) }),
  );
  expect(await run('send shop-half --lines', `${printed}\n{"body": 1}\n${printed}`)).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/^(.*\n){4}$/),
    stderr: expect.stringMatching(/^line 6: .*body/),
  });
});

test.concurrent.for([
  ['tail shop-x --no-follow --user bank', /BrokerUser bank\/bank may not subscribe to the topic "shop-x"/],
  ['send shop-shared x --user bank', /may not publish/],
  ['purge shop-shared --dry-run --user reader', /may not administer/],
  ['purge --dead-letters shop-app --yes --user bank', /may not administer/],
  ['reset shop-app --to end --yes --user bank', /not one of its groups/],
  ['redrive shop-app --user bank', /not one of its groups/],
  ['purge absent --yes', /the topic "absent" does not exist/],
  ['purge --yes', /give either TOPIC or --dead-letters/],
  ['reset shop-app --to 2999-01-01 --yes', /--to: .* is in the future/],
  ['redrive shop-app --until 2999-01-01', /--until: .* is in the future/],
  ['redrive shop-app --error=', /--error is empty/],
  ['redrive shop-app --tag=', /--tag is empty/],
  ['reset nobody --to end --yes', /"nobody" does not exist/],
  ['find jobs', /give --key, --id/],
] as const)('%s is refused with its cause', async ([line, error], { expect }) => {
  expect(await run(line)).toEqual({ code: 1, stdout: '', stderr: expect.stringMatching(error) });
});

test('an address and keys from the environment reach every shard, and no other cluster', async () => {
  const { accessKey, secretKey } = await dev.credentials('shop');
  const env = { ...process.env, ROCKETMQ_ACCESS_KEY: accessKey, ROCKETMQ_SECRET_KEY: secretKey };
  const address = ['--address', (await dev.status('events')).shards[0].address];
  const ca = join(dev.dataDir, 'ca.crt');
  writeFileSync(ca, (await dev.status('shop')).tls.trusted.join('\n'));
  const tls = [...address, '--tls-ca', ca, '--tls-server-name'];

  expect(
    (await sluice(['send', 'events', 'shop-far', 'x', '--shard', '1', ...tls, 'localhost'], '', env)).stdout,
  ).toContain('events-broker-1');
  expect((await sluice(['tail', 'events', 'shop-far', ...tls, 'other'], '', env)).stderr).toContain(
    'does not match',
  );
  expect((await sluice(['purge', 'other', 'shop-far', '-y', ...address], '', env)).stderr).toContain(
    'is not the BrokerCluster "other"',
  );
  expect((await sluice(['tail', 'events', 'shop-far', ...address])).stderr).toContain(
    'set ROCKETMQ_ACCESS_KEY',
  );
});

test('on Kubernetes, --user reads the BrokerUser and its Secret, and nothing else', async () => {
  const status = await dev.status('shop');
  const keys = Object.entries(await dev.credentials('shop'));
  const objects = {
    '/apis/sluice.dev/v1alpha1/namespaces/shop/brokerusers/shop': {
      spec: { clusterRef },
      status: { ...status, credentials: 'secret/keys' },
    },
    '/api/v1/namespaces/shop/secrets/keys': {
      metadata: { name: 'keys' },
      data: Object.fromEntries(keys.map(([name, text]) => [name, btoa(text)])),
    },
  };
  const asked = [];
  const server = await scriptedServer(({ path }, response) => {
    asked.push(path);
    response.writeHead(path in objects ? 200 : 403).end(JSON.stringify(objects[path] ?? {}));
  });
  const kubeconfig = join(dev.dataDir, 'kubeconfig');
  const context = { cluster: 'scripted', user: 'team', namespace: 'shop' };
  const clusters = [{ name: 'scripted', cluster: { server, 'insecure-skip-tls-verify': true } }];
  writeFileSync(
    kubeconfig,
    JSON.stringify({
      clusters,
      users: [{ name: 'team' }],
      contexts: [{ name: 'team', context }],
      'current-context': 'team',
    }),
  );

  const sent = await sluice([
    'send',
    'events',
    'shop-mine',
    'x',
    '--user',
    'shop',
    '--kubeconfig',
    kubeconfig,
  ]);

  expect([sent.stderr, sent.code, asked]).toEqual(['', 0, Object.keys(objects)]);
});

test('a signed request carries only commands about messages, and each checks rights itself', async () => {
  using bank = await connect(0, 'bank');
  const ask = async (command) => (await bank.request(RequestCode.command, {}, JSON.stringify(command))).code;
  const theirs = {
    group: 'shop-app',
    topic: 'shop-a',
    topicId: 0,
    offsets: [0],
    ends: [1],
    timersBefore: 0,
    to: 'End',
    from: 0,
    before: 1,
    pick: {},
    places: [],
    tags: '*',
    waitMs: 0,
    key: 'k',
    isUnique: false,
    fromMs: 0,
    toMs: 1,
  };

  for (const name of ['crash', 'promote', 'backlogs']) expect(await ask({ name })).toBe(29);
  for (const name of [
    'read',
    'lookUp',
    'outcomes',
    'pickDeadLetters',
    'redrivePicked',
    'planReset',
    'reset',
    'purge',
  ])
    expect([name, await ask({ name, ...theirs })]).toEqual([name, 16]);
});

test("an administrator of some topics learns nothing of other teams' clients and groups", async () => {
  using shop = await connect(0, 'shop');
  using bank = await connect(0, 'bank');
  await send(shop, 'shop-shared', 'x');
  await shop.commit('shop-seen', 'shop-shared', 0, 0);
  await bank.commit('bank-app', 'shop-shared', 0, 0);
  for (const [client, team] of [
    [shop, 'shop'],
    [bank, 'bank'],
  ] as const)
    await client.request(
      RequestCode.heartbeat,
      {},
      JSON.stringify({ clientID: team, producerDataSet: [{ groupName: 'senders' }] }),
    );
  const ask = (code, values = {}, body = '') => shop.request(code, values, body);

  for (const code of [
    RequestCode.allProducers,
    RequestCode.producerConnections,
    RequestCode.groupsOfTopic,
    RequestCode.allGroupConfigs,
  ]) {
    const text = String((await ask(code, { producerGroup: 'senders', topic: 'shop-shared' })).body);
    expect([text.includes('shop'), text.includes('bank')]).toEqual([true, false]);
  }
  const refused = await Promise.all([
    ask(RequestCode.stats, { statsName: 'GROUP_GET_NUMS', statsKey: 'shop-shared@bank-app' }),
    ask(RequestCode.stats, { statsName: 'BROKER_PUT_NUMS', statsKey: 'events' }),
    ask(RequestCode.runtimeInfo),
    ask(RequestCode.groupConfig, { group: 'bank-absent' }),
    ask(RequestCode.consumeStats, { consumerGroup: 'bank-app' }),
    ask(RequestCode.consumerConnections, { consumerGroup: 'bank-app' }),
    ask(RequestCode.updateGroup, {}, JSON.stringify({ groupName: 'shop-made' })),
  ]);
  expect(refused.map(({ code }) => code)).toEqual(Array(7).fill(16));
});

test('a purge gives its space back, and lasts through a failover and a restart with its picks and its numbering', async () => {
  const local = { clusterRef: { name: 'events' } };
  await using own = await startDev({
    manifests: [
      brokerCluster('events', { storage: { size: '64Mi' } }),
      topic('big', { ...local, queues: 1 }),
      consumerGroup('picky', local),
    ],
  });
  const logBytes = () =>
    readdirSync(own.dataDir, { recursive: true, encoding: 'utf8' })
      .filter((name) => /\.(log|sorted)$/.test(name))
      .reduce(
        (sum, name) => sum + (statSync(join(own.dataDir, name), { throwIfNoEntry: false })?.size ?? 0),
        0,
      );
  using client = await RemotingClient.connect((await own.endpoints('events')).nameServer, {
    credentials: await own.credentials('events'),
  });
  for (const id of ['a', 'b', 'c']) await fail(client, 'picky', await send(client, 'small', id));
  await output('send big --lines', `${'x'.repeat(10_000)}\n`.repeat(1000), own);
  const before = logBytes();

  await json('redrive picky --id b', own);
  expect(await json('purge big --yes', own)).toMatchObject({ messages: 1000 });
  await output('switchover', '', own);
  await expect.poll(logBytes, WAIT).toBeLessThan(before / 4);
  await output('restart', '', own);

  await output('send big new', '', own);
  expect(await everything('big', own)).toMatchObject([{ body: 'new', queueOffset: 1000 }]);
  await expect.poll(() => own.status('big'), WAIT).toMatchObject({ messages: 1, expiredUnread: 0 });
  await expect.poll(() => own.status('picky'), WAIT).toMatchObject({ deadLetters: 2 });
  expect((await json('redrive picky --dry-run', own)).deadLetters).toMatchObject([{ id: 'a' }, { id: 'c' }]);
}, 90_000);
