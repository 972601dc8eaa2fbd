// gRPC connections move, to other IO threads and to the master, with no failed call.
import { once } from 'node:events';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { BrokerClient } from '../../dist/runtime/rpc/messaging/broker-client.js';
import { Forwarder } from '../../operator/local/forwarder.ts';
import { dialGrpc, openCall, rawCall, requestFrame } from '../support/raw-grpc.ts';
import { Shard } from '../support/shard.ts';

const SEND = { messages: [{ topic: { name: 'orders' }, body: Buffer.from('x') }] };
let shard;
const resize = (ioThreads) =>
  shard.master.send({ type: 'resize', sizes: { handlers: 30, ioThreads, workers: 0 } });

beforeAll(async () => {
  shard = await Shard.start({ replicas: 2, sizes: { ioThreads: 2 }, settings: { auth: { mode: 'None' } } });
});
afterAll(() => shard?.stop());

test('a retired thread ends its streams and polls, refuses no call, and exits though a client stays', async () => {
  const { master } = shard;
  await expect.poll(() => master.output.split('an IO thread started').length).toBe(3);
  // Connections are dealt to the threads in turn, so one of each pair is on the thread that retires.
  const dialPair = async () => [
    await dialGrpc(master.ports.messaging),
    await dialGrpc(master.ports.messaging),
  ];
  const [sessions, idle] = [await dialPair(), await dialPair()];
  const group = { name: 'movers' };
  const clients = sessions.map((session) => {
    const telemetry = openCall(session, 'Telemetry');
    telemetry.write(requestFrame('Telemetry', { settings: { publishing: {} } }));
    const poll = { group, messageQueue: { topic: { name: 'empty' } }, autoRenew: true };
    const codes = [];
    const keepSending = async () => {
      while (!session.closed && !session.destroyed)
        codes.push((await rawCall(session, 'SendMessage', SEND)).status.code);
    };
    return {
      codes,
      telemetry: once(telemetry.resume(), 'trailers').catch(() => undefined),
      poll: rawCall(session, 'ReceiveMessage', poll).catch((error) => error),
      sending: Promise.all(Array.from({ length: 16 }, keepSending)).catch((error) => error),
    };
  });
  await expect.poll(() => clients.every(({ codes }) => codes.length > 50)).toBe(true);

  resize(1);

  const moved = await Promise.race(
    sessions.map((session, at) => once(session, 'goaway').then(() => clients[at])),
  );
  expect(await moved.sending).toEqual(Array(16).fill(undefined));
  expect(new Set(moved.codes)).toEqual(new Set(['OK']));
  expect((await moved.poll).status.code).toBe('MESSAGE_NOT_FOUND');
  expect((await moved.telemetry)[0]['grpc-status']).toBe('0');
  await expect.poll(() => master.output).toContain('a retired IO thread has no connections left');
  for (const session of [...sessions, ...idle]) session.destroy();
});

/** Sends through an address that leads to these members in turn, and returns how often it dialled. */
async function countDials(clientId, members, sends) {
  const service = await Forwarder.listen(0);
  let dials = 0;
  service.targets = () => [members[dials++ % members.length].ports.messaging];
  const client = new BrokerClient(() => ({
    address: `127.0.0.1:${service.port}`,
    accessKey: '',
    secretKey: '',
  }));
  const keepSending = async () => {
    while (sends-- > 0) await client.call('SendMessage', SEND, { clientId, timeoutMs: 20_000 });
  };
  await Promise.all(Array.from({ length: 8 }, keepSending));
  client.close();
  await service.stop();
  return dials;
}

test('a busy client of a follower moves until it has the master, and stays there', async () => {
  const [follower] = shard.followers;

  expect(await countDials('lucky', [follower, follower, shard.master], 800)).toBe(3);
});

test('one whose address leads only to a follower is soon left in peace', async () => {
  // Each of the follower's two IO threads sends it away four times.
  expect(await countDials('forwarded', shard.followers, 1400)).toBe(9);
});

test('neither relays nor a new thread move a client that could lose a call by it, but a stop does', async () => {
  const [follower] = shard.followers;
  const node = { 'x-mq-language': 'HTTP', 'user-agent': 'grpc-node-js/1.14.0' };
  const transaction = {
    messages: [{ ...SEND.messages[0], systemProperties: { messageType: 'TRANSACTION' } }],
  };
  const start = async (metadata, ...requests) => {
    const session = await dialGrpc(follower.ports.messaging);
    const client = {
      isSentAway: false,
      send: (request = SEND) => rawCall(session, 'SendMessage', request, metadata),
    };
    session.on('goaway', () => (client.isSentAway = true));
    for (const request of requests) await client.send(request);
    return client;
  };
  const java = { 'x-mq-language': 'JAVA', 'user-agent': 'grpc-java-netty/1.50.0' };
  const staying = [
    await start(java, SEND),
    await start({ 'x-mq-language': 'PYTHON', 'user-agent': 'grpc-python-asyncio/1.76.0' }, SEND),
    await start(node, transaction),
  ];
  await Promise.all(staying.flatMap(({ send }) => Array.from({ length: 120 }, () => send())));
  const [starting, moving, silent] = [await start(java), await start(node, SEND), await start({})];

  follower.send({ type: 'resize', sizes: { handlers: 30, ioThreads: 3, workers: 0 } });
  await expect.poll(() => moving.isSentAway).toBe(true);
  await starting.send();
  await expect.poll(() => silent.isSentAway).toBe(true);

  staying.push(starting);
  for (const { send } of staying) expect((await send()).status.code).toBe('OK');
  expect(staying.map(({ isSentAway }) => isSentAway)).toEqual([false, false, false, false]);
  void follower.stop('SIGTERM');
  await expect.poll(() => staying.every(({ isSentAway }) => isSentAway)).toBe(true);
});
