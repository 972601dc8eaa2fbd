// Stores one of everything that a shard keeps, and checks later that all of it is there and still works.
import type { ExpectStatic } from 'vitest';
import { BrokerClient } from '../../dist/runtime/rpc/messaging/broker-client.js';
import { RequestCode, ResponseCode } from '../../runtime/broker/remoting/codes.ts';
import { inParallel } from '../support/in-parallel.ts';
import {
  type ClientKeys,
  decodeMessages,
  logOffsetOf,
  RemotingClient,
  toProperties,
} from '../support/remoting-client.ts';
import { until } from '../support/until.ts';

/** A timer, a retry and a lease each end this long after they are stored. It is also delay level 3. */
const SOON_MS = 10_000;
const DAY_MS = 86_400_000;
const ORDERS = 24;
const COMMIT = 8;
const ROLL_BACK = 12;
/** These are the queues of `orders`. */
const Queue = { plain: 0, timers: 1, transactions: 2 };

export interface Broker {
  readonly remoting: string;
  readonly grpc: string;
  readonly credentials: ClientKeys;
  readonly admin: ClientKeys;
}

export type Contents = Awaited<ReturnType<typeof storeEverything>>;

async function connect({ remoting, grpc, credentials, admin: adminKeys }: Broker) {
  const client = await RemotingClient.connect(remoting, { credentials });
  const admin = await RemotingClient.connect(remoting, { credentials: adminKeys });
  const popper = new BrokerClient(() => ({ address: grpc, ...credentials }));
  const names = { group: { name: 'workers' }, topic: { name: 'jobs' } };
  const call = (method: string, request: object) =>
    popper.call(method, { ...names, ...request }, { clientId: 'worker', timeoutMs: 30_000 });
  const succeed = async (answer: ReturnType<RemotingClient['request']>) => {
    const { code, remark } = await answer;
    if (code !== 0) throw new Error(`the broker refused a request: ${code} ${remark}`);
    return answer;
  };
  return {
    client,
    admin,
    succeed,
    async pullOrders(values = {}) {
      const bodies = [];
      for (let offset = 0; offset < ORDERS;) {
        // A member that loses its way to the master, or is busy, has the client ask again.
        const { code, remark, body, nextOffset } = await until(async () => {
          const answer = await client.pull('orders', Queue.plain, offset, values);
          const isToAskAgain =
            answer.code === ResponseCode.pullRetryImmediately && answer.nextOffset === offset;
          return isToAskAgain ? undefined : answer;
        });
        if (!(nextOffset > offset)) throw new Error(`the pull at ${offset} failed: ${code} ${remark}`);
        bodies.push(body);
        offset = nextOffset;
      }
      const body = Buffer.concat(bodies);
      return { body, messages: decodeMessages(body) };
    },
    send: (topic: string, queueId: number, body: string, properties = {}) =>
      succeed(client.send(topic, queueId, body, { i: toProperties(properties), h: body.length })),
    sendBack: (offset: number, delayLevel: number) =>
      succeed(client.request(RequestCode.sendBack, { group: 'billing', offset, delayLevel })),
    end: (commitLogOffset: number, commitOrRollback: number) =>
      succeed(
        client.request(RequestCode.endTransaction, {
          producerGroup: 'tills',
          commitLogOffset,
          commitOrRollback,
        }),
      ),
    async receive(leaseMs: number) {
      const responses = await call('ReceiveMessage', {
        messageQueue: { topic: names.topic },
        batchSize: 1,
        invisibleDuration: { seconds: leaseMs / 1000 },
        longPollingTimeout: { seconds: 1 },
      });
      return responses.flatMap(({ message }) =>
        message ? { body: String(message.body), ...message.systemProperties } : [],
      );
    },
    ack: async ({ receiptHandle }) =>
      (await call('AckMessage', { entries: [{ receiptHandle }] }))[0].entries[0].status.code,
    [Symbol.dispose]() {
      for (const it of [client, admin]) it.socket.destroy();
      popper.close();
    },
  };
}

/** `expire` is called when the broker has only a timer and an open transaction that must outlive their segment. */
export async function storeEverything(broker: Broker, expire?: () => Promise<unknown>) {
  using it = await connect(broker);
  const { client, admin, send, succeed } = it;
  const prepare = async (body: string) =>
    logOffsetOf(await send('orders', Queue.transactions, body, { TRAN_MSG: true, PGROUP: 'tills' }));

  await send('orders', Queue.timers, 'tomorrow', { TIMER_DELAY_MS: DAY_MS });
  const early = await prepare('early');
  await send('expired', 0, 'expired');
  await expire?.();

  // Each segment gets messages that stay between those of a topic that goes.
  const ids: number[] = [];
  for (let at = 0; at < ORDERS; at++) {
    const properties = {
      TAGS: at % 8 === 0 ? 'rare' : 'usual',
      KEYS: `key-${at}`,
      UNIQ_KEY: `ID${at}`,
      größe: at,
    };
    ids.push(
      logOffsetOf(await send('orders', Queue.plain, `order ${at} `.padEnd(at * 100, '·'), properties)),
    );
    await send('scrap', at % 4, 'scrap'.padEnd(6000));
  }
  // In a small volume, the second of these has a segment to itself.
  for (const queueId of [0, 1]) await send('scrap', queueId, 'scrap'.padEnd(70_000));
  await succeed(admin.request(RequestCode.deleteTopic, { topic: 'scrap' }));
  await succeed(client.commit('billing', 'orders', Queue.plain, 5));
  // This group keeps every order from being deleted as consumed.
  await succeed(client.commit('auditors', 'orders', Queue.plain, 0));
  await it.sendBack(ids[1]!, -1);

  await it.end(await prepare('committed'), COMMIT);
  await it.end(await prepare('rolled back'), ROLL_BACK);
  const [open, unwanted] = [await prepare('open'), await prepare('unwanted')];

  for (const body of ['acked', 'leased', 'lapsing', 'waiting']) await send('jobs', 0, body);
  await it.ack((await it.receive(SOON_MS))[0]);
  const [leased] = await it.receive(DAY_MS / 24);
  await it.receive(SOON_MS);
  await send('orders', Queue.timers, 'soon', { TIMER_DELAY_MS: SOON_MS });
  await it.sendBack(ids[2]!, 3);

  const orders = await it.pullOrders();
  const deadLetters = await client.readMessages('%DLQ%billing', 0);
  return { ids, transactions: { early, open, unwanted }, leased, orders, deadLetters };
}

/** Checks what can be read without changing it. */
export async function expectStored(expect: ExpectStatic, broker: Broker, contents: Contents) {
  using it = await connect(broker);
  const { client, admin } = it;
  const { ids, orders, deadLetters } = contents;
  const idsIn = ({ body }) => decodeMessages(body).map(({ logOffset }) => logOffset);
  const byKey = (key: string, more = {}) =>
    client.request(RequestCode.queryByKey, {
      topic: 'orders',
      key,
      maxNum: 8,
      beginTimestamp: 0,
      endTimestamp: Date.now() + DAY_MS,
      ...more,
    });

  const pulled = await it.pullOrders();
  expect(idsIn(pulled)).toEqual(ids);
  expect(describeMessages(pulled.body)).toEqual(describeMessages(orders.body));
  await inParallel(ORDERS, 8, async (at) => {
    const { body } = await client.request(RequestCode.queryById, { offset: ids[at]! });
    expect(describeMessages(body)).toEqual([describeMessages(orders.body)[at]]);
  });
  expect(idsIn(await byKey('key-3'))).toEqual([ids[3]]);
  expect(idsIn(await byKey('ID20', { _UNIQUE_KEY_QUERY: true }))).toEqual([ids[20]]);
  const filter = { consumerGroup: 'picky', sysFlag: 4, subscription: 'rare' };
  expect(idsIn(await it.pullOrders(filter))).toEqual([ids[0], ids[8], ids[16]]);
  const timestamp = orders.messages[12]!.storedAtMs;
  expect(await client.offset(RequestCode.searchOffset, 'orders', Queue.plain, { timestamp })).toBe(
    orders.messages.findIndex(({ storedAtMs }) => storedAtMs >= timestamp),
  );

  expect(
    await client.offset(RequestCode.queryOffset, 'orders', Queue.plain, { consumerGroup: 'billing' }),
  ).toBe(5);
  expect(await client.readMessages('%DLQ%billing', 0)).toMatchObject([
    { logOffset: deadLetters[0]!.logOffset, body: orders.messages[1]!.body },
  ]);
  expect(await client.readQueue('orders', Queue.transactions)).toEqual(['committed']);
  expect(String((await admin.request(RequestCode.topicList)).body)).not.toContain('scrap');
}

/** Checks all of `expectStored`, and then finishes what was pending. It can be called only once. */
export async function expectWhole(expect: ExpectStatic, broker: Broker, contents: Contents) {
  await expectStored(expect, broker, contents);
  using it = await connect(broker);
  const { client } = it;
  const { ids, transactions, leased, orders } = contents;
  const bodyOf = (at: number) => String(orders.messages[at]!.body);

  await it.end(transactions.early, COMMIT);
  await it.end(transactions.unwanted, ROLL_BACK);
  await it.end(transactions.open, COMMIT);
  expect(await client.readQueue('orders', Queue.transactions)).toEqual(['committed', 'early', 'open']);

  await it.sendBack(ids[3]!, -1);
  expect(await client.readQueue('%DLQ%billing', 0)).toEqual([bodyOf(1), bodyOf(3)]);
  await expect.poll(() => client.readQueue('%RETRY%billing', 0)).toEqual([bodyOf(2)]);
  await expect.poll(() => client.readQueue('orders', Queue.timers)).toEqual(['soon']);

  const attempts: string[] = [];
  await expect
    .poll(async () => {
      for (const job of await it.receive(DAY_MS / 24)) attempts.push(`${job.body} ${job.deliveryAttempt}`);
      return attempts.toSorted();
    })
    .toEqual(['lapsing 2', 'waiting 1']);
  expect([leased.body, await it.ack(leased)]).toEqual(['leased', 'OK']);

  expect((await it.send('orders', Queue.plain, 'next')).fields.queueOffset).toBe(String(ORDERS));
}

/** Leaves out only what a broker says of itself, which is its address, its region and its cluster. */
function describeMessages(bytes: Buffer) {
  let next = 0;
  return decodeMessages(bytes).map(({ topic, body, properties }) => {
    const at = next;
    next += bytes.readInt32BE(at);
    return {
      fixedFields: bytes.toString('hex', at + 4, at + 64) + bytes.toString('hex', at + 72, at + 88),
      topic,
      body: String(body),
      properties: properties.split('\u0002').filter((it) => !/^(MSG_REGION|CLUSTER)\b/.test(it)),
    };
  });
}
