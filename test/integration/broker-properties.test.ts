// The expected properties are those that RocketMQ 5.5.1 delivers for the same sends, but for the differences in
// docs/compatibility.md.
import { deflateSync, gzipSync, zstdCompressSync } from 'node:zlib';
import lz4 from 'lz4js';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { BrokerClient } from '../../dist/runtime/rpc/messaging/broker-client.js';
import { RequestCode } from '../../runtime/broker/remoting/codes.ts';
import { MAX_PROPERTIES_BYTES, parseProperties } from '../../runtime/broker/model/properties.ts';
import { sluice, startDev } from '../support/dev.ts';
import { RemotingClient, decodeMessages, logOffsetOf, toProperties } from '../support/remoting-client.ts';
import { brokerCluster } from '../support/resources.ts';

const OWN = { UNIQ_KEY: 'U1', note: 'kept' };
const HALF = { TRAN_MSG: 'true', PGROUP: 'tills' };
let dev, client, grpc;

const propertiesOf = ({ properties }) => Object.fromEntries(parseProperties(properties));
const send = (topic, properties, more = {}) =>
  client.send(topic, 0, 'x', { i: toProperties({ ...OWN, ...properties }), ...more });
const call = (name, request) => grpc.call(name, request, { clientId: 'test', timeoutMs: 30_000 });

async function first(topic) {
  const { messages } = await client.pull(topic, 0, 0, { sysFlag: 2, suspendTimeoutMillis: 20_000 });
  return messages[0];
}

async function receive(topic) {
  const request = {
    group: { name: topic },
    messageQueue: { topic: { name: topic } },
    invisibleDuration: { seconds: 60 },
  };
  return (await call('ReceiveMessage', request))[1].message;
}

beforeAll(async () => {
  dev = await startDev({ manifests: [brokerCluster('events', { replicasPerShard: 1 })] });
  const credentials = await dev.credentials('events');
  const address = (await dev.endpoints('events')).grpc;
  client = await RemotingClient.connect((await dev.status('events')).shards[0].address, { credentials });
  grpc = new BrokerClient(() => ({ address, ...credentials }));
});
afterAll(() => (grpc?.close(), client?.socket.destroy(), dev?.stop()));

describe.concurrent('delivered properties', () => {
  test('of a transaction, when it is checked and once it is committed', async ({ expect }) => {
    const asked = new Promise((resolve) =>
      client.on('request', (it) => it.code === RequestCode.checkTransaction && resolve(it)),
    );
    const given = { ...HALF, CHECK_IMMUNITY_TIME_IN_SECONDS: '0' };
    const half = await send('paid', given, { f: 4 });
    const [checked] = decodeMessages((await asked).body);

    const end = { producerGroup: 'tills', commitLogOffset: logOffsetOf(half), commitOrRollback: 8 };
    await client.request(RequestCode.endTransaction, end);

    const committed = { ...OWN, ...given, __transactionId__: 'U1' };
    const place = { REAL_TOPIC: 'paid', REAL_QID: '0' };
    expect(propertiesOf(checked)).toEqual({ ...committed, ...place, TRANSACTION_CHECK_TIMES: '1' });
    expect(propertiesOf(await first('paid'))).toEqual(committed);
    const { userProperties, systemProperties } = await receive('paid');
    expect([userProperties, systemProperties.messageType]).toEqual([{ note: 'kept' }, 'TRANSACTION']);
  });

  test('of a delay level', async ({ expect }) => {
    await send('level', { DELAY: 1 });

    expect(propertiesOf(await first('level'))).toEqual({
      ...OWN,
      DELAY: '1',
      REAL_TOPIC: 'level',
      REAL_QID: '0',
    });
    const { userProperties, systemProperties } = await receive('level');
    expect([userProperties, systemProperties.messageType]).toEqual([{ note: 'kept' }, 'DELAY']);
  });

  test('of a timer, its retry and its dead letter', async ({ expect }) => {
    const dueMs = Date.now() + 2000;
    await send('timed', { TIMER_DELIVER_MS: dueMs });
    const sendBack = ({ logOffset }, delayLevel) =>
      client.request(RequestCode.sendBack, { group: 'picky', offset: logOffset, delayLevel });

    const released = await first('timed');
    await sendBack(released, 1);
    const retried = await first('%RETRY%picky');
    await sendBack(retried, -1);

    const time = expect.stringMatching(/^\d{13}$/);
    const timer = {
      ...OWN,
      TIMER_OUT_MS: `${dueMs}`,
      TIMER_ENQUEUE_MS: time,
      TIMER_DEQUEUE_MS: time,
      REAL_QID: '0',
    };
    const origin = { RETRY_TOPIC: 'timed', ORIGIN_MESSAGE_ID: expect.stringMatching(/^[\dA-F]{32}$/) };
    const copy = { ...timer, ...origin, REAL_TOPIC: '%RETRY%picky' };
    expect(propertiesOf(released)).toEqual({ ...timer, TIMER_DELIVER_MS: `${dueMs}`, REAL_TOPIC: 'timed' });
    expect(propertiesOf(retried)).toEqual({ ...copy, DELAY: '1' });
    expect(propertiesOf(await first('%DLQ%picky'))).toEqual({
      ...copy,
      SLUICE_DEAD_REASON: 'Requested',
      REAL_TOPIC: undefined,
      REAL_QID: undefined,
    });
    expect((await receive('timed')).userProperties).toEqual({ note: 'kept' });
  });

  test('a committed transaction that a consumer sends to its retry topic itself opens no other', async ({
    expect,
  }) => {
    await client.heartbeat('old-client', 'fallback');

    await send('%RETRY%fallback', { ...HALF, RETRY_TOPIC: 'paid', DELAY: 1 }, { j: 1 });

    expect(propertiesOf(await first('%RETRY%fallback'))).toMatchObject(HALF);
  });

  test('a message with no room for more is delivered with its own', async ({ expect }) => {
    const room = MAX_PROPERTIES_BYTES - toProperties({ ...OWN, TIMER_DELAY_MS: 1, full: '' }).length;
    const given = { TIMER_DELAY_MS: '1', full: 'x'.repeat(room) };

    await send('full', given);

    expect(propertiesOf(await first('full'))).toEqual({ ...OWN, ...given });
  });

  test("RocketMQ's own names are neither given to a gRPC consumer nor taken from a producer", async ({
    expect,
  }) => {
    await send('own', { WAIT: true, TRACE_ON: true, MAX_OFFSET: 3, RECONSUME_TIME: 1 });

    const sending = call('SendMessage', {
      messages: [{ topic: { name: 'own' }, userProperties: { MAX_OFFSET: '1' } }],
    });

    await expect(sending).rejects.toThrow(/"MAX_OFFSET" is the broker's own/);
    expect((await receive('own')).userProperties).toEqual({ note: 'kept' });
  });

  test("names that RocketMQ reserves but nothing here acts on are a user's own", async ({ expect }) => {
    const userProperties = { TTL: '1', CORRELATION_ID: 'c', MSG_TYPE: 'm', INSTANCE_ID: 'i', BUYER_ID: 'b' };

    await call('SendMessage', { messages: [{ topic: { name: 'usual' }, userProperties }] });

    expect((await receive('usual')).userProperties).toEqual(userProperties);
  });
});

describe.concurrent('compressed bodies', () => {
  const text = 'compressible '.repeat(1000);

  test.for([
    ['zlib', 0x301, deflateSync(text)],
    ['lz4', 0x101, Buffer.from(lz4.compress(Buffer.from(text)))],
    ['zstd', 0x201, zstdCompressSync(text)],
  ])('%s is undone for a gRPC consumer and for tail', async ([topic, f, compressed], { expect }) => {
    await client.send(topic, 0, compressed, { f });

    const { body, userProperties } = await receive(topic);

    expect([String(body), userProperties]).toEqual([text, {}]);
    expect(
      await sluice(['tail', 'events', topic, '--from', 'first', '--count', '1', '--data-dir', dev.dataDir]),
    ).toMatchObject({ stdout: expect.stringContaining(text.trim()) });
  });

  test('one that would be too large arrives as it is, and says so', async ({ expect }) => {
    const compressed = Buffer.from(lz4.compress(Buffer.alloc(5 * 2 ** 20)));
    await client.send('huge', 0, compressed, { f: 0x101 });

    const { body, userProperties } = await receive('huge');

    expect([body.equals(compressed), userProperties]).toEqual([true, { SLUICE_STILL_COMPRESSED: 'true' }]);
  });

  test('no producer can say so of a body that is not', async ({ expect }) => {
    const userProperties = { SLUICE_STILL_COMPRESSED: 'true' };
    await client.send('forged', 0, text, { i: toProperties(userProperties) });

    const sending = call('SendMessage', { messages: [{ topic: { name: 'forged' }, userProperties }] });

    await expect(sending).rejects.toThrow(/"SLUICE_STILL_COMPRESSED" is the broker's own/);
    expect((await receive('forged')).userProperties).toEqual({});
  });

  test("a gRPC producer's GZIP may be zlib, and is refused with the cause if it is neither or too large", async ({
    expect,
  }) => {
    const bodies = [deflateSync(text), Buffer.from(text), gzipSync(Buffer.alloc(5 * 2 ** 20))];
    const messages = bodies.map((body) => ({
      topic: { name: 'zipped' },
      body,
      systemProperties: { bodyEncoding: 'GZIP' },
    }));

    const [{ entries }] = await call('SendMessage', { messages });

    expect(entries.map(({ status }) => status.code)).toEqual(['OK', 'BAD_REQUEST', 'MESSAGE_BODY_TOO_LARGE']);
    expect(String((await receive('zipped')).body)).toBe(text);
  });
});
