// One client does its worst to a master, which must keep its epoch, its memory and its other clients.
import { once } from 'node:events';
import { constants } from 'node:http2';
import { connect } from 'node:net';
import { promisify } from 'node:util';
import { deflateSync, gzipSync } from 'node:zlib';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { methodNamed } from '../../dist/runtime/rocketmq/methods.js';
import { dialGrpc, openCall, rawCall, requestFrame } from '../support/raw-grpc.ts';
import { Shard } from '../support/shard.ts';

const MIB = 2 ** 20;
const LIMIT_MIB = 256;
/** The pod sizes its buffers as it would in a container with this limit. */
const LIMITED = `--import=data:text/javascript,process.constrainedMemory=()=>${LIMIT_MIB * MIB}`;
const topic = { name: 'orders' };
const sendOf = (body, systemProperties) => ({ messages: [{ topic, body, systemProperties }] });
const GZIP = { bodyEncoding: 'GZIP' };

let shard, port, epoch, bystander;
const send = async (body) => (await rawCall(bystander, 'SendMessage', sendOf(body))).status.code;
const many = (length, make) => Promise.all(Array.from({ length }, make));

/** It expands to nearly 4 MiB, and only then turns out to be damaged. */
function damaged(compress) {
  const bytes = compress(Buffer.alloc(4 * MIB - 1024));
  bytes[bytes.length - 1] ^= 1;
  return bytes;
}

beforeAll(async () => {
  shard = await Shard.start({ replicas: 2, execArgv: [LIMITED], settings: { auth: { mode: 'None' } } });
  [port, epoch] = [shard.master.ports.messaging, shard.record.epoch];
  bystander = await dialGrpc(port);
});
afterAll(() => (bystander?.destroy(), shard?.stop()));
afterEach(async () => {
  if ((await send(Buffer.from('after'))) !== 'OK') throw new Error('the master takes no sends');
  if (shard.record.epoch !== epoch) throw new Error('there was an election');
});

test('bodies that fail to decompress use up their send, and a connection full of them stalls nobody', async () => {
  using session = await dialGrpc(port);
  const [message] = sendOf(damaged(gzipSync), GZIP).messages;

  const { entries } = await rawCall(session, 'SendMessage', { messages: Array(900).fill(message) });
  let answered = 0;
  const flood = many(128, () =>
    rawCall(session, 'SendMessage', { messages: [message] }).then(() => answered++),
  );
  await expect.poll(() => answered, { interval: 1 }).toBeGreaterThan(0);
  const code = await send(Buffer.from('meanwhile'));
  await flood;

  expect(entries.map(({ status }) => status.code)).toEqual([
    'BAD_REQUEST',
    ...Array(899).fill('MESSAGE_BODY_TOO_LARGE'),
  ]);
  expect(code).toBe('OK');
});

test('small requests that decompress to 4 MiB each are refused once they fill the memory', async () => {
  using session = await dialGrpc(port);
  const request = sendOf(gzipSync(Buffer.alloc(4 * MIB - 1024)), GZIP);

  const answers = await many(40, () => rawCall(session, 'SendMessage', request));

  expect(new Set(answers.map(({ status }) => status.code))).toEqual(new Set(['OK', 'TOO_MANY_REQUESTS']));
});

test('a receive decompresses at most one stored body that fails', async () => {
  using producer = await shard.connect();
  const body = damaged(deflateSync);
  for (let count = 0; count < 20; count++) await producer.send('damaged', 0, body, { f: 1 });
  const names = { group: { name: 'damaged' }, messageQueue: { topic: { name: 'damaged' } } };
  const request = requestFrame('ReceiveMessage', {
    ...names,
    batchSize: 32,
    invisibleDuration: { seconds: 60 },
  });

  const answer = Buffer.concat(await openCall(bystander, 'ReceiveMessage').end(request).toArray());

  expect(answer.toString('latin1').split('SLUICE_STILL_COMPRESSED')).toHaveLength(2);
});

test("a connection that reads no answer is given only its credit's worth of messages, and others theirs", async () => {
  const queue = { topic: { name: 'unread' } };
  const receiveOf = (name) => ({ group: { name }, messageQueue: queue, invisibleDuration: { seconds: 60 } });
  await many(100, () =>
    rawCall(bystander, 'SendMessage', { messages: [{ ...queue, body: Buffer.alloc(100 * 1024) }] }),
  );
  using deaf = await dialGrpc(port, { initialWindowSize: 0 });
  let answered = 0;
  for (let count = 0; count < 100; count++)
    openCall(deaf, 'ReceiveMessage')
      .on('response', () => answered++)
      .end(requestFrame('ReceiveMessage', receiveOf('deaf')));
  await expect.poll(() => answered).toBeGreaterThan(0);

  const answers = await many(100, () => rawCall(bystander, 'ReceiveMessage', receiveOf('hearing')));

  expect(answers.map(({ status }) => status.code)).toEqual(Array(100).fill('OK'));
  expect(answered).toBeLessThan(50);
});

test('a request with millions of fields is refused before they are all made', async () => {
  const emptyMessages = Buffer.alloc(4 * MIB, Buffer.of(0x0a, 0));

  expect(await rawCall(bystander, 'SendMessage', emptyMessages)).toMatchObject({
    'grpc-status': '3',
    'grpc-message': expect.stringContaining('more than 65536 fields'),
  });
});

test('a connection full of the longest batches is served', async () => {
  using session = await dialGrpc(port);
  const batch = methodNamed('SendMessage').requestSerialize({
    messages: Array.from({ length: 1024 }, () => ({ topic })),
  });

  const answers = await many(64, () => rawCall(session, 'SendMessage', batch));

  const codes = new Set(answers.flatMap(({ entries }) => entries.map(({ status }) => status.code)));
  expect(codes.difference(new Set(['TOO_MANY_REQUESTS']))).toEqual(new Set(['OK']));
});

test('large sends that are more than the memory holds are read in turn', async () => {
  using session = await dialGrpc(port);

  const answers = await many(16, () => rawCall(session, 'SendMessage', sendOf(Buffer.alloc(3 * MIB))));

  expect(answers.map(({ status }) => status.code)).toEqual(Array(16).fill('OK'));
});

/** Opens sends of 4 MiB that lack their last byte, and resolves once the master takes no more of them. */
async function stall(streamCount) {
  const unfinished = requestFrame('SendMessage', sendOf(Buffer.alloc(4 * MIB))).subarray(0, -1);
  const session = await dialGrpc(port);
  for (let count = 0; count < streamCount; count++) openCall(session, 'SendMessage').write(unfinished);
  for (let seen = -MIB; session.socket.bytesWritten - seen > 1024 && seen < 128 * MIB;) {
    seen = session.socket.bytesWritten;
    for (let count = 0; count < 3; count++) await promisify(session.ping.bind(session))();
  }
  return session;
}

test("a connection's unfinished requests are read only as far as its share, and shut nobody out", async () => {
  using session = await stall(256);

  expect(session.socket.bytesWritten).toBeLessThan(32 * MIB);
  expect([await send(Buffer.from('small')), await send(Buffer.alloc(4 * MIB))]).toEqual(['OK', 'OK']);
});

test('unfinished requests that fill the memory make way for one that arrives', async () => {
  const sessions = await many(6, () => stall(4));

  expect([await send(Buffer.from('small')), await send(Buffer.alloc(4 * MIB))]).toEqual(['OK', 'OK']);
  for (const session of sessions) session.destroy();
});

test('a flood of one-byte frames costs its connection', async () => {
  const frame = (type, flags, payload) =>
    Buffer.concat([Buffer.of(0, 0, payload.length, type, flags, 0, 0, 0, type === 4 ? 0 : 1), payload]);
  const headers = Object.entries({
    ':method': 'POST',
    ':scheme': 'http',
    ':authority': 'broker',
    ':path': methodNamed('SendMessage').path,
    'content-type': 'application/grpc',
    'x-mq-client-id': 'raw',
  }).flatMap(([name, value]) => [0, name.length, ...Buffer.from(name), value.length, ...Buffer.from(value)]);
  const socket = connect(port, '127.0.0.1').on('error', () => undefined);

  socket
    .resume()
    .write(
      Buffer.concat([
        Buffer.from('PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n'),
        frame(4, 0, Buffer.of()),
        frame(1, 4, Buffer.from(headers)),
        frame(0, 0, Buffer.of(0, 0, 0x40, 0, 0)),
        Buffer.alloc(10 * MIB, frame(0, 0, Buffer.of(1))),
      ]),
    );

  await expect.poll(() => socket.destroyed).toBe(true);
});

test.each([
  {
    kind: 'topics',
    settingsOf: (text) => ({ publishing: { topics: [{ name: 'orders', resourceNamespace: text }] } }),
  },
  {
    kind: 'filters',
    settingsOf: (expression) => ({
      subscription: { group: { name: 'hoarders' }, subscriptions: [{ topic, expression: { expression } }] },
    }),
  },
])('the $kind that Telemetry streams leave in memory count toward its bound', async ({ settingsOf }) => {
  using session = await dialGrpc(port);
  const frame = requestFrame('Telemetry', { settings: settingsOf('x'.repeat(3 * MIB)) });
  let count = 0;

  // One stream at a time, each answered and read, so that only what the broker keeps adds up.
  for (; count < 16 && !session.destroyed; count++) {
    const stream = openCall(session, 'Telemetry', { 'x-mq-client-id': `hoarder-${count}` });
    stream.write(frame);
    await new Promise((resolve) => stream.on('data', resolve).on('close', resolve));
  }

  expect(count).toBeGreaterThan(2);
  await expect.poll(() => session.destroyed).toBe(true);
});

test('a send that is reset while the shard has no master is never stored', async () => {
  const [follower] = shard.followers;
  using session = await dialGrpc(follower.ports.messaging);
  const named = { topic: { name: 'given-up' } };
  const offsetOf = async () =>
    (
      await rawCall(session, 'SendMessage', {
        messages: [{ ...named, systemProperties: { messageGroup: 'g' } }],
      })
    ).entries[0].offset;
  const before = await offsetOf();
  const { name } = shard.master;
  shard.operatorAway = true;
  await shard.master.stop();
  await follower.until(() => follower.replica.masterLost);

  const stream = openCall(session, 'SendMessage', { 'grpc-timeout': '60S' });
  stream.end(
    requestFrame('SendMessage', { messages: [{ ...named, systemProperties: { messageGroup: 'g' } }] }),
  );
  await rawCall(session, 'QueryRoute', named);
  stream.close(constants.NGHTTP2_CANCEL);
  await once(stream.resume(), 'close');
  await shard.startMember(name);
  shard.operatorAway = false;
  await shard.awaitMasterAfter(epoch);
  epoch = shard.record.epoch;
  bystander.destroy();
  bystander = await dialGrpc(shard.master.ports.messaging);

  expect(await offsetOf()).toBe(before + 1);
});
