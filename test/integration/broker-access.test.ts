import { once } from 'node:events';
import * as fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { RequestCode, ResponseCode } from '../../runtime/broker/remoting/codes.ts';
import { SEEDED, anyRequest } from '../support/any-request.ts';
import { serverCertificate } from '../support/pod.ts';
import { dial, logOffsetOf, toProperties } from '../support/remoting-client.ts';
import { ADMIN, CREDENTIALS, Shard } from '../support/shard.ts';

const USERS = {
  client: { publish: ['*'], subscribe: ['*'] },
  admin: { administer: ['*'] },
  shop: { publish: ['shop-*'], subscribe: ['shop-*-paid'] },
  billing: { subscribe: ['orders'] },
  steward: { administer: ['shop-*'] },
};
const keysOf = (name) =>
  ({ client: CREDENTIALS, admin: ADMIN })[name] ?? { accessKey: name, secretKey: `${name}-secret` };
let shard: Shard;

beforeAll(async () => {
  const users = Object.entries(USERS).map(([name, grants]) => ({
    name,
    publish: [],
    subscribe: [],
    administer: [],
    ...grants,
  }));
  const keys = Object.fromEntries(
    users.flatMap(({ name }) =>
      Object.entries(keysOf(name)).map(([key, value]) => [`${name}.${key}`, value]),
    ),
  );
  shard = await Shard.start({ replicas: 1, settings: { auth: { mode: 'Permissive', users, keys } } });
  using client = await shard.connect();
  for (const topic of ['shop-eu-paid', 'shop-eu']) await client.send(topic, 0, 'hello');
  await client.heartbeat('one', 'accounts', [{ topic: 'orders' }]);
  await client.request(RequestCode.sendBack, {
    group: 'accounts',
    offset: logOffsetOf(await client.send('orders', 0, 'secret')),
    delayLevel: -1,
  });
});
afterAll(() => shard.stop());

const topicConfig = (topic) => ({ topic, readQueueNums: 4, writeQueueNums: 4, perm: 6 });
const firstOf = async (topic) => {
  using client = await shard.connect();
  return (await client.pull(topic, 0, 0)).messages[0].logOffset;
};

test.each([
  {
    what: 'send to a topic of the shop',
    allowed: 'client admin shop steward unsigned',
    act: (it) => it.send('shop-eu', 0, ''),
  },
  {
    what: 'pull by a pattern with * inside',
    allowed: 'client admin shop steward unsigned',
    act: (it) => it.pull('shop-eu-paid', 0, 0),
  },
  {
    what: 'pull a topic that the shop only sends to',
    allowed: 'client admin steward unsigned',
    act: (it) => it.pull('shop-eu', 0, 0),
  },
  {
    what: "join another's group",
    allowed: 'client admin billing unsigned',
    act: (it) => it.heartbeat('two', 'accounts'),
  },
  {
    what: "read a group's dead letters",
    allowed: 'client admin billing unsigned',
    act: (it) => it.pull('%DLQ%accounts', 0, 0),
  },
  { what: 'forge a dead letter', allowed: 'admin', act: (it) => it.send('%DLQ%accounts', 0, '') },
  {
    what: 'read a message by its id',
    allowed: 'client admin billing unsigned',
    act: async (it) => it.request(RequestCode.queryById, { offset: await firstOf('orders') }),
  },
  {
    what: 'have a message retried for a new group',
    allowed: 'client admin billing unsigned',
    act: async (it, user) =>
      it.request(RequestCode.sendBack, { group: user, offset: await firstOf('orders') }),
  },
  {
    what: 'send a trace',
    allowed: 'client admin shop billing steward unsigned',
    act: (it) => it.send('RMQ_SYS_TRACE_TOPIC', 0, ''),
  },
  { what: 'read traces', allowed: 'admin', act: (it) => it.pull('RMQ_SYS_TRACE_TOPIC', 0, 0) },
  { what: 'list topics', allowed: 'admin steward', act: (it) => it.request(RequestCode.topicList) },
  {
    what: 'create a topic of the shop',
    allowed: 'admin steward',
    act: (it) => it.request(RequestCode.updateTopic, topicConfig('shop-us')),
  },
  {
    what: 'create any other topic',
    allowed: 'admin',
    act: (it) => it.request(RequestCode.updateTopic, topicConfig('bank')),
  },
  {
    what: "see a group's progress",
    allowed: 'admin',
    act: (it) => it.request(RequestCode.consumeStats, { consumerGroup: 'accounts' }),
  },
])('only $allowed may $what', async ({ allowed, act }) => {
  const codes = {};
  for (const user of [...Object.keys(USERS), 'unsigned']) {
    using client = await shard.connect(shard.master, {
      credentials: user === 'unsigned' ? undefined : keysOf(user),
    });
    codes[user] = (await act(client, user)).code;
  }

  expect(codes).toEqual(
    Object.fromEntries(
      Object.keys(codes).map((user) => [
        user,
        allowed.split(' ').includes(user) ? 0 : ResponseCode.noPermission,
      ]),
    ),
  );
});

test('dead letters stay closed when their group is deleted', async () => {
  using admin = await shard.connectAdmin();
  using shop = await shard.connect(shard.master, { credentials: keysOf('shop') });
  await admin.request(RequestCode.sendBack, {
    group: 'gone',
    offset: await firstOf('orders'),
    delayLevel: -1,
  });

  await admin.request(RequestCode.deleteGroup, { groupName: 'gone', cleanOffset: true });

  expect((await shop.pull('%DLQ%gone', 0, 0)).code).toBe(ResponseCode.noPermission);
  expect((await shop.send('%RETRY%nobody', 0, '')).code).toBe(ResponseCode.topicNotExist);
});

test("one publisher cannot end another's transaction", async () => {
  using client = await shard.connect();
  using shop = await shard.connect(shard.master, { credentials: keysOf('shop') });
  const half = await client.send('shop-eu', 1, '', { i: toProperties({ TRAN_MSG: true, PGROUP: 'tills' }) });
  const end = { producerGroup: 'tills', commitLogOffset: logOffsetOf(half), commitOrRollback: 12 };

  expect((await shop.request(RequestCode.endTransaction, end)).code).toBe(ResponseCode.noPermission);
  expect((await client.request(RequestCode.endTransaction, end)).code).toBe(0);
});

test('unsigned clients are counted, with where they came from', async () => {
  using stranger = await shard.connect(shard.master, { credentials: undefined });

  await stranger.send('orders', 1, '');

  await shard.master.until(() => shard.master.report.broker.unsignedHosts.includes('127.0.0.1'));
  expect((await shard.master.probe('/metrics')).text).toMatch(/^sluice_unsigned_connections_total [1-9]/m);
});

test('TLS and plain clients share a port, also through a follower, until TLS is required', async () => {
  const { cert, key } = await serverCertificate();
  await using secured = await Shard.start({
    serverTls: { 'tls.crt': cert, 'tls.key': key },
    sizes: { ioThreads: 2 },
  });
  const send = async (pod, ca?) => {
    using client = await secured.connect(pod, { ca });
    const { code, remark = '' } = await client.send('orders', 0, 'x'.repeat(100_000));
    return `${code}${remark}`;
  };
  const tryAll = () =>
    Promise.all([secured.master, secured.followers[0]].flatMap((pod) => [send(pod, cert), send(pod)]));
  expect(await tryAll()).toEqual(['0', '0', '0', '0']);

  secured.configure({ tlsMode: 'Required' });

  const refused = expect.stringMatching(/^16.*spec.tls.mode/);
  await expect.poll(tryAll).toEqual(['0', refused, '0', refused]);
  using waiting = await secured.connect(secured.master, { ca: cert });
  await waiting.route('orders');
  expect(await secured.master.stop('SIGTERM')).toBe(0);
});

test('thousands of nonsense requests each get an answer, and leave a log that replays', async () => {
  await using fuzzed = await Shard.start({ replicas: 1 });
  using admin = await fuzzed.connectAdmin();
  const faults = [];

  for (const { code, fields, body } of await fc.sample(anyRequest, { ...SEEDED, numRuns: 4000 })) {
    // It would wait for this client to answer.
    if (code === RequestCode.consumerRunningInfo) continue;
    const { remark = '' } = await admin.request(code, fields, body);
    if (
      /undefined|is not a|out of range|outside/.test(remark) &&
      !remark.includes('"') &&
      !remark.includes('batch')
    )
      faults.push([code, remark]);
  }
  await fuzzed.restartAll();

  expect(faults).toEqual([]);
  using client = await fuzzed.connect();
  expect((await client.send('orders', 0, 'still here')).code).toBe(0);
});

test('connections that send random bytes, or promise huge frames, cost little and harm nobody', async () => {
  using bystander = await shard.connect();
  const length = fc.oneof(fc.nat(64), fc.constantFrom(2 ** 24, 2 ** 24 + 1, 2 ** 32 - 1));
  const { residentBytes } = shard.master.report.load;

  await Promise.all(
    (await fc.sample(fc.tuple(length, fc.uint8Array({ size: 'medium' })), { ...SEEDED, numRuns: 300 })).map(
      async ([size, bytes]) => {
        const socket = await dial(`127.0.0.1:${shard.master.ports.remoting}`, 5000);
        const frame = Buffer.concat([Buffer.alloc(4), bytes]);
        frame.writeUInt32BE(size);
        socket.resume().end(frame);
        await once(socket, 'close').catch(() => undefined);
      },
    ),
  );

  expect((await bystander.send('orders', 6, 'still here')).code).toBe(0);
  const [{ load }] = await once(shard.master, 'report');
  expect(load.residentBytes - residentBytes).toBeLessThan(64 * 2 ** 20);
});
