import { once } from 'node:events';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { RequestCode, ResponseCode } from '../../runtime/broker/remoting/codes.ts';
import { dial } from '../support/remoting-client.ts';
import { CREDENTIALS, Shard } from '../support/shard.ts';

const HOLD = { sysFlag: 2, suspendTimeoutMillis: 20_000 };
let shard: Shard;

// Connections alternate between the threads, so every test with two clients crosses the hop to the core.
beforeAll(async () => {
  shard = await Shard.start({ replicas: 1, sizes: { ioThreads: 2 } });
});
afterAll(() => shard.stop());

const connect = (options = {}) => shard.connect(shard.master, options);
const outcome = ({ code, remark }) => `${code} ${remark}`;

function configure(changes) {
  const before = shard.settings;
  shard.configure(changes);
  onTestFinished(async () => {
    shard.configure(before);
    using stranger = await connect({ credentials: undefined });
    await expect
      .poll(async () => (await stranger.send('orders', 7, '')).code)
      .toBe(ResponseCode.noPermission);
  });
}

test.each([false, true])('a message comes back as it was sent (binary header: %s)', async (binary) => {
  using producer = await connect({ binary });
  using consumer = await connect({ binary });
  const topic = `whole-${binary}`;
  const body = Buffer.from([0, 255, 10, 13]);
  const properties = 'TAGS\u0001größe "1"\u0002KEYS\u0001订单\u0002';

  const { fields } = await producer.send(topic, 1, body, { i: properties });
  const { messages, nextOffset } = await consumer.pull(topic, 1, 0);

  expect(messages).toMatchObject([{ topic, body, properties, queueOffset: 0 }]);
  expect(nextOffset).toBe(1);
  expect(Number.parseInt(fields.msgId!.slice(-16), 16)).toBe(messages[0]!.logOffset);
});

test("a message passed on from another cluster does not keep that one's name", async () => {
  using client = await connect();

  await client.send('bridged', 0, 'x', { i: 'CLUSTER\u0001old\u0002MY_CLUSTER\u0001kept\u0002' });

  expect((await client.pull('bridged', 0, 0)).messages).toMatchObject([
    { properties: 'MY_CLUSTER\u0001kept\u0002' },
  ]);
});

test('pipelined sends keep their order, the largest included', async () => {
  using client = await connect();
  const bodies = Array.from({ length: 2000 }, (_, index) =>
    String(index).padEnd(index === 7 ? 4 * 2 ** 20 : 0),
  );

  const answers = await Promise.all(bodies.map((body) => client.send('ordered', 0, body)));

  expect(answers.map(({ fields }) => Number(fields.queueOffset))).toEqual([...bodies.keys()]);
  expect((await client.readQueue('ordered', 0)).map(Number)).toEqual([...bodies.keys()]);
});

test('a held pull is answered by the next message, and holds up nothing behind it', async () => {
  using consumer = await connect();
  using producer = await connect();

  const held = consumer.pull('orders', 0, 0, HOLD);
  await consumer.route('orders');
  await producer.send('orders', 0, 'wake');

  expect((await held).messages.map(({ body }) => String(body))).toEqual(['wake']);
});

test('a pull says when there is nothing, and when its offset is out of range', async () => {
  using client = await connect();

  const timedOut = await client.pull('orders', 1, 0, { ...HOLD, suspendTimeoutMillis: 50 });

  expect(timedOut.code).toBe(ResponseCode.pullNotFound);
  expect(await client.pull('orders', 1, 99)).toMatchObject({
    code: ResponseCode.pullOffsetMoved,
    nextOffset: 0,
  });
});

test("a pull is filtered by the tags of its connection's heartbeat", async () => {
  using client = await connect();
  for (const tag of ['a', 'b', 'c', 'ab'])
    await client.send('tagged', 0, tag, { i: `TAGS\u0001${tag}\u0002` });
  await client.heartbeat('me', 'readers', [{ topic: 'tagged', subString: 'a || c', subVersion: 1 }]);

  const { messages, nextOffset } = await client.pull('tagged', 0, 0, { subVersion: 1 });

  expect([messages.map(({ body }) => String(body)), nextOffset]).toEqual([['a', 'c'], 4]);
});

test('the members of a group hear of each join and each closed connection', async () => {
  using first = await connect();
  using second = await connect();
  const notices: unknown[] = [];
  first.on('request', ({ fields }) => notices.push(fields.consumerGroup));
  await first.heartbeat('first', 'team');

  await second.heartbeat('second', 'team');
  expect(await first.members('team')).toEqual(['first', 'second']);
  second.socket.destroy();

  await expect.poll(() => notices).toEqual(['team', 'team', 'team']);
  expect(await first.members('team')).toEqual(['first']);
});

test('offsets are kept for each group, whether committed alone or with a pull', async () => {
  using client = await connect();
  const queue = { topic: 'orders', queueId: 2, setZeroIfNotFound: false };
  const query = (consumerGroup) => client.request(RequestCode.queryOffset, { ...queue, consumerGroup });

  for (const body of 'abcde') await client.send('orders', 2, body);
  await client.request(RequestCode.commitOffset, { ...queue, consumerGroup: 'alone', commitOffset: 5 });
  await client.pull('orders', 2, 0, { consumerGroup: 'pulling', sysFlag: 1, commitOffset: 3 });

  expect((await client.commit('alone', 'orders', 2, 6)).remark).toContain('ends at offset 5');
  expect((await query('alone')).fields.offset).toBe('5');
  expect((await query('pulling')).fields.offset).toBe('3');
  expect((await query('new')).code).toBe(ResponseCode.queryNotFound);
});

test.each([
  { what: 'a missing queue', send: ['orders', 8, ''], answer: /^29 .*queues 0 to 7/ },
  { what: 'a bad topic name', send: ['a b', 0, ''], answer: /^29 .*"a b"/ },
  { what: 'a reserved topic', send: ['SCHEDULE_TOPIC_XXXX', 0, ''], answer: /^16 .*reserved/ },
  { what: 'a long body', send: ['orders', 0, Buffer.alloc(4 * 2 ** 20 + 1)], answer: /^13 .*4194304/ },
  { what: 'a queue id that is no number', send: ['orders', 'x', ''], answer: /^29 .*integer/ },
  { what: 'a broken batch', send: ['orders', 0, 'abc', { m: true }], answer: /^29 .*batch/ },
])('a send with $what is refused with the cause', async ({ send, answer }) => {
  using client = await connect();

  expect(outcome(await client.send(...send))).toMatch(answer);
});

test('an unknown request is refused by its code', async () => {
  using client = await connect();

  expect(outcome(await client.request(9999))).toMatch(/^3 .*9999/);
});

test.each([
  { mode: 'Required', codes: [0, 16, 16, 16] },
  { mode: 'Permissive', codes: [0, 0, 16, 16] },
  { mode: 'None', codes: [0, 0, 0, 0] },
])('auth mode $mode judges the right keys, none, a wrong secret and a wrong key', async ({ mode, codes }) => {
  configure({ auth: { mode } });
  const keys = [
    CREDENTIALS,
    undefined,
    { ...CREDENTIALS, secretKey: 'x' },
    { ...CREDENTIALS, accessKey: 'x' },
  ];
  const attempt = async (credentials) => {
    using client = await connect({ credentials });
    return (await client.send('orders', 7, 'hello')).code;
  };

  await expect.poll(() => Promise.all(keys.map(attempt))).toEqual(codes);
});

test('without autoCreateTopics an unknown topic is refused, until it is declared', async () => {
  using client = await connect();
  configure({ autoCreateTopics: false });
  await expect.poll(() => client.route('TBW102').catch(String)).toContain('17');

  expect(outcome(await client.send('fresh', 0, ''))).toMatch(/^17 .*Topic resource/);
  shard.configure({ topics: [{ name: 'fresh', queues: 3 }] });
  await expect.poll(() => client.route('fresh')).toMatchObject({ writeQueueNums: 3 });
});

test.each([
  { what: 'HTTP', bytes: Buffer.from('GET / HTTP/1.1\r\n\r\n') },
  { what: 'an empty frame', bytes: Buffer.alloc(4) },
  { what: 'a header that is not JSON', bytes: Buffer.from([0, 0, 0, 5, 0, 0, 0, 1, 120]) },
  { what: 'a header longer than its frame', bytes: Buffer.from([0, 0, 0, 5, 1, 0, 1, 0, 0]) },
])('a connection that sends $what is closed, and others go on', async ({ bytes }) => {
  using bystander = await connect();
  const socket = await dial(`127.0.0.1:${shard.master.ports.remoting}`, 5000);

  socket.resume().write(bytes);
  await once(socket, 'close').catch(() => undefined);

  expect((await bystander.send('orders', 6, 'still here')).code).toBe(0);
});
