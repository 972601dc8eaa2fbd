import { once } from 'node:events';
import { connect as connectHttp2, constants } from 'node:http2';
import { connect } from 'node:net';
import { deflateSync, gzipSync } from 'node:zlib';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { BrokerClient } from '../../dist/runtime/rpc/messaging/broker-client.js';
import { startDev } from '../support/dev.ts';
import { serverCertificate } from '../support/pod.ts';
import { RemotingClient } from '../support/remoting-client.ts';
import { brokerCluster } from '../support/resources.ts';

const LARGE = Buffer.alloc(3 * 2 ** 20);
let dev, endpoints, credentials, client;
const call = (name, request) => client.call(name, request, { clientId: 'test', timeoutMs: 20_000 });

beforeAll(async () => {
  const { cert, key } = await serverCertificate('events.example.com');
  const stringData = { 'tls.crt': cert, 'tls.key': key };
  dev = await startDev({
    manifests: [
      { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'tls' }, stringData },
      brokerCluster('events', { replicasPerShard: 1, tls: { secretName: 'tls', mode: 'Permissive' } }),
    ],
  });
  [endpoints, credentials] = [await dev.endpoints('events'), await dev.credentials('events')];
  client = new BrokerClient(() => ({ address: endpoints.grpc, ...credentials }));
});
afterAll(() => (client?.close(), dev?.stop()));

test("a send's bodies count as they are once decompressed", async () => {
  const systemProperties = { bodyEncoding: 'GZIP' };
  const message = { topic: { name: 'packed' }, body: gzipSync(LARGE), systemProperties };

  const [{ entries }] = await call('SendMessage', { messages: [message, message, message] });

  expect(entries.map(({ status }) => status.code)).toEqual([
    'OK',
    'MESSAGE_BODY_TOO_LARGE',
    'MESSAGE_BODY_TOO_LARGE',
  ]);
});

test('calls that are cancelled in their thousands do not cost the connection', async () => {
  const session = connectHttp2(`http://${endpoints.grpc}`);
  const open = (type) =>
    session.request({
      ':method': 'POST',
      ':path': '/apache.rocketmq.v2.MessagingService/SendMessage',
      'content-type': type,
    });
  for (let count = 0; count < 1500; count++) {
    const stream = open('application/grpc');
    if (stream.pending) await once(stream, 'ready');
    await new Promise(setImmediate);
    stream.resume().close(constants.NGHTTP2_CANCEL);
    await once(stream, 'close');
  }

  // One that is read together with them may be rejected too.
  await expect.poll(async () => (await once(open('text/plain').end(), 'response'))[0][':status']).toBe(415);
  session.destroy();
});

test('what a receive has no room for comes next, with no attempt used', async () => {
  using producer = await RemotingClient.connect((await dev.status('events')).shards[0].address, {
    credentials,
  });
  for (let count = 0; count < 3; count++) await producer.send('large', 0, deflateSync(LARGE), { f: 1 });
  const request = {
    group: { name: 'readers' },
    messageQueue: { topic: { name: 'large' } },
    batchSize: 8,
    invisibleDuration: { seconds: 60 },
  };
  const attempts = async () =>
    (await call('ReceiveMessage', request)).flatMap(
      ({ message }) => message?.systemProperties.deliveryAttempt ?? [],
    );

  const answers = [];
  while (answers.flat().length < 3) answers.push(await attempts());

  expect(answers.flat()).toEqual([1, 1, 1]);
  expect(answers.length).toBeGreaterThan(1);
});

test('a call that is reset as it opens harms no thread', async () => {
  const [settings, headers, reset] = [
    '000000040000000000',
    '000006010400000001838684010161',
    '00000403000000000100000000',
  ];
  const ping = '000008060000000000' + '70'.repeat(8);
  const [host, port] = endpoints.grpc.split(':');
  const socket = connect({ host, port });
  let heard = '';
  socket.on('data', (chunk) => (heard += chunk));
  await once(socket, 'connect');

  socket.write(
    Buffer.concat([
      Buffer.from('PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n'),
      Buffer.from(settings + headers + reset, 'hex'),
    ]),
  );
  await expect.poll(() => heard).not.toBe('');
  socket.write(Buffer.from(ping, 'hex'));

  await expect.poll(() => heard).toContain('p'.repeat(8));
  socket.destroy();
  expect(dev.output()).not.toContain('an IO thread failed');
});

test('a namespace has no part in a name, and a name with a prefix is a topic of its own', async () => {
  const named = (name, resourceNamespace) => ({ name, resourceNamespace });
  const send = (topic, text) => call('SendMessage', { messages: [{ topic, body: Buffer.from(text) }] });
  const receive = async (topic) => {
    const request = {
      group: topic,
      messageQueue: { topic },
      batchSize: 8,
      invisibleDuration: { seconds: 60 },
    };
    const messages = (await call('ReceiveMessage', request)).flatMap(({ message }) => message ?? []);
    return messages.map((it) => [it.topic, String(it.body)]);
  };

  await send(named('spaced', 'shop'), 'in a namespace');
  await send(named('shop%spaced'), 'prefixed');

  expect(await receive(named('spaced', 'other'))).toEqual([[named('spaced', 'other'), 'in a namespace']]);
  expect(await receive(named('shop%spaced', 'shop'))).toEqual([[named('shop%spaced', 'shop'), 'prefixed']]);
});

test('a client with a namespace is refused where only the topic with that prefix exists', async () => {
  const send = (topic) => call('SendMessage', { messages: [{ topic, body: Buffer.from('x') }] });
  const topic = { name: 'moved', resourceNamespace: 'shop' };
  const receive = { group: topic, messageQueue: { topic }, invisibleDuration: { seconds: 60 } };
  await send({ name: 'shop%moved' });

  const cause = /a topic shop%moved but no topic moved.*write the full names/;
  await expect(call('QueryRoute', { topic })).rejects.toThrow(cause);
  await expect(send(topic)).rejects.toThrow(cause);
  await expect(call('ReceiveMessage', receive)).rejects.toThrow(cause);

  await send({ name: 'moved' });
  expect(await send(topic)).toMatchObject([{ status: { code: 'OK' } }]);
});
