import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { RequestCode, ResponseCode } from '../../runtime/broker/remoting/codes.ts';
import { decodeMessages, logOffsetOf, toProperties } from '../support/remoting-client.ts';
import { inParallel } from '../support/in-parallel.ts';
import { Shard } from '../support/shard.ts';

const DAY_MS = 86_400_000;
const HOLD = { sysFlag: 2, suspendTimeoutMillis: 20_000 };
const having = (properties) => ({ i: toProperties(properties) });
const half = (group, more = {}) => having({ TRAN_MSG: true, PGROUP: group, ...more });
const end = (client, producerGroup, sent, commitOrRollback) =>
  client.request(RequestCode.endTransaction, {
    producerGroup,
    commitLogOffset: logOffsetOf(sent),
    commitOrRollback,
  });
const sendBack = (client, group, offset, more = {}) =>
  client.request(RequestCode.sendBack, { group, offset, delayLevel: 1, ...more });

describe.concurrent('on one master', () => {
  let shard: Shard;
  beforeAll(async () => {
    shard = await Shard.start({ replicas: 1, sizes: { ioThreads: 2 } });
  });
  afterAll(() => shard.stop());

  test('timers come in the order of their times, and none early', async ({ expect }) => {
    using client = await shard.connect();
    const startMs = Date.now() + 1000;
    const dues = Array.from({ length: 300 }, (_, at) => startMs + ((at * 7919) % 500));
    await Promise.all(
      dues.map((dueMs) => client.send('timed', 0, String(dueMs), having({ TIMER_DELIVER_MS: dueMs }))),
    );

    await expect.poll(() => client.readQueue('timed', 0)).toHaveLength(300);

    const messages = await client.readMessages('timed', 0);
    expect(messages.filter(({ body, storedAtMs }) => storedAtMs < Number(body))).toEqual([]);
    expect(messages.map(({ body }) => Number(body))).toEqual(dues.toSorted((a, b) => a - b));
  });

  test.for([
    { properties: { DELAY: 1 }, delayMs: 1000 },
    { properties: { TIMER_DELAY_SEC: 1 }, delayMs: 1000 },
    { properties: { TIMER_DELAY_MS: 150 }, delayMs: 150 },
  ])(
    '$properties holds a message back, and then wakes a pull',
    async ({ properties, delayMs }, { expect }) => {
      using client = await shard.connect();
      const [topic] = Object.keys(properties);
      const sentAtMs = Date.now();

      await client.send(topic, 0, 'later', having(properties));
      const { messages } = await client.pull(topic, 0, 0, HOLD);

      expect(messages[0].storedAtMs).toBeGreaterThanOrEqual(sentAtMs + delayMs);
    },
  );

  test.for([
    { properties: { TIMER_DELAY_MS: 30 * DAY_MS }, answer: /^0/ },
    { properties: { TIMER_DELAY_MS: 31 * DAY_MS }, answer: /^13 .*30 days/ },
    { properties: { TIMER_DELIVER_MS: 'soon' }, answer: /^13 .*TIMER_DELIVER_MS/ },
    { properties: { DELAY: 1, TRAN_MSG: true, PGROUP: 'a' }, answer: /^3 .*delay on a transactional/ },
  ])('a send with $properties is answered $answer', async ({ properties, answer }, { expect }) => {
    using client = await shard.connect();

    const { code, remark } = await client.send('far', 0, '', having(properties));

    expect(`${code} ${remark}`).toMatch(answer);
    expect(await client.readQueue('far', 0)).toEqual([]);
  });

  test('a half message is seen only once committed, and only once', async ({ expect }) => {
    using client = await shard.connect();
    const kept = await client.send('paid', 0, 'kept', half('tills'));
    const undone = await client.send('paid', 0, 'undone', half('tills'));
    expect(await client.readQueue('paid', 0)).toEqual([]);

    expect((await end(client, 'others', kept, 8)).code).toBe(ResponseCode.noPermission);
    await Promise.all([
      end(client, 'tills', kept, 8),
      end(client, 'tills', kept, 8),
      end(client, 'tills', undone, 12),
    ]);
    await end(client, 'tills', undone, 8);

    expect(await client.readQueue('paid', 0)).toEqual(['kept']);
  });

  test('a failed message comes back to its group alone, and at last is a dead letter', async ({ expect }) => {
    using client = await shard.connect();
    const sent = await client.send('failing', 0, 'bad');

    await sendBack(client, 'picky', logOffsetOf(sent), { maxReconsumeTimes: 1 });
    const [again] = (await client.pull('%RETRY%picky', 0, 0, HOLD)).messages;
    await sendBack(client, 'picky', again.logOffset, { maxReconsumeTimes: 1 });

    expect(again.reconsumeTimes).toBe(1);
    const [dead, ...more] = await client.readMessages('%DLQ%picky', 0);
    expect([String(dead.body), more]).toEqual(['bad', []]);
    expect(dead.properties).toBe(
      toProperties({
        RETRY_TOPIC: 'failing',
        ORIGIN_MESSAGE_ID: sent.fields.msgId,
        SLUICE_DEAD_REASON: 'GaveUp',
      }),
    );
    expect(await client.readQueue('failing', 0)).toEqual(['bad']);
  });

  test('an offset inside a record names no message, and is not taken for damage', async ({ expect }) => {
    using client = await shard.connect();
    const offset = logOffsetOf(await client.send('whole', 0, Buffer.alloc(200)));

    const answers = await Promise.all(
      [0, 1, 70, 2 ** 40].map((more) => client.request(RequestCode.queryById, { offset: offset + more })),
    );

    expect(answers.map(({ code }) => code)).toEqual([0, 1, 1, 1]);
    expect(shard.master.report.problem).toBeUndefined();
  });

  test('messages are found by any of their keys, within their topic and a range of time', async ({
    expect,
  }) => {
    using client = await shard.connect();
    await client.send('keyed', 0, 'first', having({ KEYS: 'k1 订单', UNIQ_KEY: 'U1' }));
    await client.send('keyed', 1, 'second', having({ MONKEYS: 'k2', KEYS: 'k1' }));
    await client.send('other-keyed', 0, 'elsewhere', having({ KEYS: 'k1' }));
    const find = async (key, more = {}) => {
      const query = {
        topic: 'keyed',
        key,
        maxNum: 10,
        beginTimestamp: 0,
        endTimestamp: '9223372036854775807',
        ...more,
      };
      const { code, body } = await client.request(RequestCode.queryByKey, query);
      return code || decodeMessages(body).map((message) => String(message.body));
    };

    expect(await find('k1')).toEqual(['second', 'first']);
    expect(await find('k1', { maxNum: 1 })).toEqual(['second']);
    expect(await find('订单')).toEqual(['first']);
    expect(await find('U1', { _UNIQUE_KEY_QUERY: true })).toEqual(['first']);
    expect([await find('k2'), await find('k1', { endTimestamp: 1 })]).toEqual([22, 22]);
  });

  test('a reset moves a waiting consumer, and the offset that it had cannot undo it', async ({ expect }) => {
    using client = await shard.connect();
    using admin = await shard.connectAdmin();
    for (const body of 'abc') await client.send('rewound', 0, body);
    const held = client.pull('rewound', 0, 3, {
      ...HOLD,
      sysFlag: 3,
      commitOffset: 3,
      consumerGroup: 'again',
    });
    const committed = () => client.offset(RequestCode.queryOffset, 'rewound', 0, { consumerGroup: 'again' });
    await expect.poll(committed).toBe(3);
    const reset = () =>
      admin.request(RequestCode.resetOffsets, { group: 'again', topic: 'rewound', timestamp: 0 });

    await reset();
    expect(await held).toMatchObject({ code: ResponseCode.pullOffsetMoved, nextOffset: 0 });
    await reset();
    await client.commit('again', 'rewound', 0, 3);

    expect(await committed()).toBe(0);
    // One pull may bring only some of them.
    const bodies = [];
    while (bodies.length < 3) {
      const { code, messages } = await client.pull('rewound', 0, bodies.length, { consumerGroup: 'again' });
      expect(code).toBe(0);
      bodies.push(...messages.map(({ body }) => String(body)));
    }
    expect(bodies).toEqual(['a', 'b', 'c']);
  });

  test("a deleted topic's messages, offsets and timers do not come back with its name", async ({
    expect,
  }) => {
    using client = await shard.connect();
    using admin = await shard.connectAdmin();
    await client.send('reused', 0, 'old');
    await client.send('reused', 0, 'old timer', having({ TIMER_DELAY_MS: 300 }));
    await client.commit('reuser', 'reused', 0, 1);

    await admin.request(RequestCode.deleteTopic, { topic: 'reused' });
    await client.send('reused', 0, 'new timer', having({ TIMER_DELAY_MS: 400 }));

    await expect.poll(() => client.readQueue('reused', 0)).toEqual(['new timer']);
    expect(await client.offset(RequestCode.queryOffset, 'reused', 0, { consumerGroup: 'reuser' })).toBe(0);
    const stale = { sysFlag: 1, commitOffset: 7, consumerGroup: 'reuser' };
    expect(await client.pull('reused', 0, 7, stale)).toMatchObject({
      code: ResponseCode.pullOffsetMoved,
      nextOffset: 0,
    });
    expect((await admin.request(RequestCode.deleteTopic, { topic: 'orders' })).remark).toContain(
      'Topic resource',
    );
  });
});

test('timers, transactions, retries, subscriptions and locks survive a failover', async () => {
  await using shard = await Shard.start();
  using before = await shard.connect();
  await before.heartbeat('first', 'ordered', [{ topic: 'orders', subString: '*' }]);
  expect(await before.lock('first', 'ordered', 'orders', [0, 1])).toEqual([0, 1]);
  await sendBack(before, 'picky', logOffsetOf(await before.send('orders', 0, 'failed')));
  await before.send('orders', 1, 'timer', having({ TIMER_DELAY_MS: 1000 }));
  const open = await before.send(
    'orders',
    2,
    'open',
    half('tills', { CHECK_IMMUNITY_TIME_IN_SECONDS: 1, UNIQ_KEY: 'T1' }),
  );

  await shard.killMaster();

  using after = await shard.connect(shard.followers[0]);
  const checks = [];
  after.on('request', ({ code, fields }) => checks.push({ code, ...fields }));
  await after.request(
    RequestCode.heartbeat,
    {},
    JSON.stringify({ clientID: 'till', producerDataSet: [{ groupName: 'tills' }] }),
  );
  expect(await after.members('ordered')).toEqual(['first']);
  expect(await after.lock('second', 'ordered', 'orders', [1, 2])).toEqual([2]);
  await after.lock('first', 'ordered', 'orders', [1], RequestCode.unlock);
  expect(await after.lock('second', 'ordered', 'orders', [0, 1])).toEqual([1]);
  await expect
    .poll(() => checks)
    .toMatchObject([
      { code: RequestCode.checkTransaction, transactionId: 'T1', offsetMsgId: open.fields.msgId },
    ]);
  await end(after, 'tills', open, 8);
  const queues = () =>
    Promise.all(
      [
        ['%RETRY%picky', 0],
        ['orders', 1],
        ['orders', 2],
      ].map((queue) => after.readQueue(...queue)),
    );
  await expect.poll(queues).toEqual([['failed'], ['timer'], ['open']]);
});

test('more timers than the master keeps in memory each come once, across a failover', async () => {
  await using shard = await Shard.start({
    settings: { storage: { sizeBytes: 64 * 2 ** 20 }, replication: { timeoutMs: 20_000 } },
  });
  using producer = await shard.connect();
  const delays = Array.from({ length: 50_000 }, (_, at) => 3000 + ((at * 7919) % 1000));
  await inParallel(delays.length, 2000, (at) =>
    producer.send('orders', 0, String(at), having({ TIMER_DELAY_MS: delays[at] })),
  );
  await producer.pull('orders', 0, 0, HOLD);

  await shard.killMaster();

  using consumer = await shard.connect();
  await expect.poll(() => consumer.offset(RequestCode.maxOffset, 'orders', 0)).toBe(delays.length);
  expect(new Set(await consumer.readQueue('orders', 0)).size).toBe(delays.length);
  await shard.master.until(() => shard.master.report.broker.pendingTimers === 0);
});
