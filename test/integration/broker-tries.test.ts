// Which deliveries count against maxRetries, on real members. Each group has no retries, so a wrong count loses its message.
import { once } from 'node:events';
import { connect as connectHttp2 } from 'node:http2';
import { connect, createServer } from 'node:net';
import { Client, Metadata, credentials, status } from '@grpc/grpc-js';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { encodeFrames } from '../../dist/runtime/grpc/framing.js';
import { methodNamed } from '../../dist/runtime/rocketmq/methods.js';
import { BrokerClient } from '../../dist/runtime/rpc/messaging/broker-client.js';
import { Shard } from '../support/shard.ts';

const GROUPS = ['crashing', 'unread', 'deaf', 'oversized', 'outage'];
const RECEIVE = { batchSize: 8, invisibleDuration: { seconds: 1 }, longPollingTimeout: { seconds: 1 } };
let shard, client;

const namesOf = (name) => ({ group: { name }, topic: { name }, messageQueue: { topic: { name } } });
const call = (method, name, request) =>
  client.call(method, { ...namesOf(name), ...request }, { clientId: 'tester', timeoutMs: 30_000 });
const send = (name, body = Buffer.from('job')) =>
  call('SendMessage', name, { messages: [{ topic: { name }, body }] });
const attemptsIn = async (name, request) =>
  (await call('ReceiveMessage', name, { ...RECEIVE, ...request })).flatMap(
    ({ message }) => message?.systemProperties.deliveryAttempt ?? [],
  );

/** A receive on a connection of its own, which goes to a follower. */
function openReceive(name, settings = {}, port = shard.followers[0].ports.messaging) {
  const { path, requestSerialize } = methodNamed('ReceiveMessage');
  const session = connectHttp2(`http://127.0.0.1:${port}`, { settings });
  const headers = {
    ':method': 'POST',
    ':path': path,
    'content-type': 'application/grpc',
    'x-mq-client-id': name,
  };
  const request = { ...namesOf(name), ...RECEIVE, longPollingTimeout: { seconds: 20 } };
  const stream = session.request(headers).on('error', () => undefined);
  return { session, stream: stream.end(encodeFrames([requestSerialize(request)])) };
}

beforeAll(async () => {
  const groups = GROUPS.map((name) => ({ name, isOrdered: false, maxRetries: 0 }));
  const topics = ['orders', ...GROUPS].map((name) => ({ name, queues: 1 }));
  shard = await Shard.start({
    settings: { auth: { mode: 'None' }, groups, topics, replication: { timeoutMs: 1000 } },
  });
  client = new BrokerClient(() => ({
    address: `127.0.0.1:${shard.master.ports.messaging}`,
    accessKey: '',
    secretKey: '',
  }));
});
afterAll(async () => {
  client?.close();
  await shard?.stop();
});

test.concurrent('a consumer that dies as soon as it reads a message has spent a try', async ({ expect }) => {
  await send('crashing');
  const { session, stream } = openReceive('crashing');
  await once(stream.resume(), 'trailers');
  session.destroy();
  const deadLetters = { messageQueue: { topic: { name: '%DLQ%crashing' } } };

  await expect
    .poll(async () => [await attemptsIn('crashing'), await attemptsIn('auditors', deadLetters)])
    .toEqual([[], [1]]);
});

test.concurrent('one that goes away before it has read its answer has not', async ({ expect }) => {
  await send('unread', Buffer.alloc(100_000));
  const { session, stream } = openReceive('unread', { initialWindowSize: 1000 });
  await once(stream, 'response');
  session.destroy();

  expect(await attemptsIn('unread', { longPollingTimeout: { seconds: 20 } })).toEqual([1]);
});

test.concurrent(
  'nor has one that reads nothing, though its socket would take the answer',
  async ({ expect }) => {
    await send('deaf');
    const refused = Promise.withResolvers();
    await using relay = createServer((near) => {
      const far = connect(shard.master.ports.messaging, '127.0.0.1');
      near.on('close', () => far.destroy());
      near.pipe(far).on('data', (chunk) => chunk.includes('given back') && refused.resolve());
    }).listen(0, '127.0.0.1');
    await once(relay, 'listening');
    const { session } = openReceive('deaf', {}, relay.address().port);
    using _ = { [Symbol.dispose]: () => session.destroy() };

    await refused.promise;

    expect(await attemptsIn('deaf', { longPollingTimeout: { seconds: 20 } })).toEqual([1]);
  },
);

test.concurrent(
  "a message that is too large for Node's SDK becomes a dead letter, and the next one is delivered",
  async ({ expect }) => {
    await send('oversized', Buffer.alloc(4 * 2 ** 20));
    await send('oversized', Buffer.from('next'));
    // The SDK leaves this library's limit of 4 MiB as it is.
    const stock = new Client(`127.0.0.1:${shard.master.ports.messaging}`, credentials.createInsecure());
    using _ = { [Symbol.dispose]: () => stock.close() };
    const { path, requestSerialize, responseDeserialize } = methodNamed('ReceiveMessage');
    const request = { ...namesOf('oversized'), ...RECEIVE, invisibleDuration: { seconds: 3 } };
    const metadata = Metadata.fromHttp2Headers({ 'x-mq-client-id': 'stock' });
    const receive = () =>
      stock.makeServerStreamRequest(path, requestSerialize, responseDeserialize, request, metadata).toArray();
    const deadLetters = { messageQueue: { topic: { name: '%DLQ%oversized' } } };

    await expect(receive()).rejects.toMatchObject({ code: status.RESOURCE_EXHAUSTED });

    const { message } = (await receive()).find((response) => response.message);
    expect(String(message.body)).toBe('next');
    await call('AckMessage', 'oversized', { entries: [message.systemProperties] });
    await expect
      .poll(async () => [await attemptsIn('oversized'), await attemptsIn('auditors', deadLetters)])
      .toEqual([[], [1]]);
  },
);

test('while the replicas are away a receive is told so, and no try is spent', async () => {
  await send('outage');
  const { followers } = shard;
  shard.operatorAway = true;
  for (const pod of followers) pod.process.kill('SIGSTOP');
  try {
    for (let receives = 0; receives < 2; receives++)
      await expect(attemptsIn('outage')).rejects.toMatchObject({ code: 'HA_NOT_AVAILABLE' });
  } finally {
    for (const pod of followers) pod.process.kill('SIGCONT');
    shard.operatorAway = false;
  }

  expect(await attemptsIn('outage', { longPollingTimeout: { seconds: 20 } })).toEqual([1]);
});
