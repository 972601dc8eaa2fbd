// How long a push consumer keeps its messages. The time that the member's leases see is moved on through a file.
import { once } from 'node:events';
import { mkdtemp, rename, rm, writeFile } from 'node:fs/promises';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { BrokerClient } from '../../dist/runtime/rpc/messaging/broker-client.js';
import { dialGrpc, openCall, requestFrame } from '../support/raw-grpc.ts';
import { Shard } from '../support/shard.ts';

const LEASES = new URL('../../dist/runtime/broker/features/leases.js', import.meta.url);

let shard, folder, port;
let aheadMs = 0;
const clients = [];

async function pass(minutes) {
  await writeFile(join(folder, 'next'), String((aheadMs += minutes * 60_000)));
  await rename(join(folder, 'next'), join(folder, 'clock'));
}

/** A member of the group with this name, which reads the topic with this name. */
function member(name, clientId, at = port) {
  const client = new BrokerClient(() => ({ address: `127.0.0.1:${at}`, accessKey: '', secretKey: '' }));
  const names = { group: { name }, topic: { name }, messageQueue: { topic: { name } } };
  const call = (method, request = {}) =>
    client.call(method, { ...names, ...request }, { clientId, timeoutMs: 60_000 });
  clients.push(client);
  return {
    call,
    attend: () => call('Heartbeat', { clientType: 'PUSH_CONSUMER' }),
    receive: async (seconds = 0) =>
      (await call('ReceiveMessage', { autoRenew: true, longPollingTimeout: { seconds } })).flatMap(
        ({ message }) => message?.systemProperties ?? [],
      ),
  };
}

/** The attempts that another member is given, once it has waited up to this long. */
const rivalGets = async (name, seconds) =>
  (await member(name, 'rival').receive(seconds)).map((it) => it.deliveryAttempt);

async function holder(name) {
  const consumer = member(name, 'slow');
  await consumer.call('SendMessage', { messages: [{ topic: { name } }] });
  await consumer.attend();
  const [message] = await consumer.receive(20);
  // The broker's ping is ahead of the first of these answers, and so the reply to it is ahead of the second request.
  for (let count = 0; count < 3; count++) await consumer.attend();
  return { ...consumer, message };
}

/** Opens a Telemetry stream for the holder of this group, and resolves to its connection once it has its settings. */
async function connectAgain(name) {
  const session = await dialGrpc(port);
  const stream = openCall(session, 'Telemetry', { 'x-mq-client-id': 'slow' });
  stream.write(requestFrame('Telemetry', { settings: { subscription: { group: { name } } } }));
  await once(stream, 'data');
  return session;
}

beforeAll(async () => {
  folder = await mkdtemp(join(tmpdir(), 'sluice-clock-'));
  await pass(0);
  // A step of the whole process's clock would look like a stall, and end every call and membership.
  const clock = `
    import { readFileSync } from 'node:fs';
    import { Leases } from '${LEASES.href}';
    for (const name of ['runningIn', 'log', 'start', 'announceMove', 'doubtArrivals']) {
      const method = Leases.prototype[name];
      Leases.prototype[name] = function (...args) {
        const nowMs = args.pop() + Number(readFileSync(import.meta.dirname + '/clock', 'utf8'));
        return method.call(this, ...args, nowMs);
      };
    }`;
  await writeFile(join(folder, 'clock.mjs'), clock);
  const execArgv = ['--import', join(folder, 'clock.mjs')];
  shard = await Shard.start({ replicas: 1, execArgv, settings: { auth: { mode: 'None' } } });
  port = shard.master.ports.messaging;
});
afterAll(async () => {
  for (const client of clients) client.close();
  await shard?.stop();
  await rm(folder, { recursive: true });
});

test('a message that reached its consumer stays with it for 3 hours', async () => {
  const [finishing] = await Promise.all([holder('finished'), holder('stuck')]);

  await pass(175);

  expect(await Promise.all([rivalGets('finished', 1), rivalGets('stuck', 1)])).toEqual([[], []]);
  const [{ status }] = await finishing.call('AckMessage', { entries: [finishing.message] });
  expect(status.code).toBe('OK');
  await pass(6);
  expect(await rivalGets('stuck', 20)).toEqual([2]);
});

test('it comes again after 30 s if that consumer has left', async () => {
  const { call } = await holder('left');
  await call('NotifyClientTermination');

  await pass(0.5);

  expect(await rivalGets('left', 20)).toEqual([2]);
});

test('one whose answer is lost comes again after 15 minutes, though its consumer lives', async () => {
  const { promise: lost, resolve } = Promise.withResolvers();
  const sockets = [];
  let isCut = false;
  await using relay = createServer((near) => {
    const far = connect(port, '127.0.0.1');
    sockets.push(near, far);
    near.pipe(far).on('data', (chunk) => {
      isCut ||= chunk.includes('never seen');
      if (isCut) resolve();
      else near.write(chunk);
    });
  }).listen(0, '127.0.0.1');
  using _ = { [Symbol.dispose]: () => sockets.forEach((it) => it.destroy()) };
  await once(relay, 'listening');
  const direct = member('lost', 'unlucky');
  await direct.call('SendMessage', {
    messages: [{ topic: { name: 'lost' }, body: Buffer.from('never seen') }],
  });
  await direct.attend();
  member('lost', 'unlucky', relay.address().port)
    .receive(20)
    .catch(() => undefined);
  await lost;

  await pass(14);
  expect(await rivalGets('lost', 1)).toEqual([]);
  await pass(1);

  expect(await rivalGets('lost', 20)).toEqual([2]);
});

test('so does one that may have been lost behind a proxy, as its consumer connected again just after', async () => {
  await holder('proxied');
  (await connectAgain('proxied')).destroy();

  await pass(15);

  expect(await rivalGets('proxied', 20)).toEqual([2]);
});

test('a consumer that the broker sent away keeps its messages, until it connects once more', async () => {
  using first = await connectAgain('moved');
  using other = await connectAgain('moved-and-lost');
  await Promise.all([holder('moved'), holder('moved-and-lost')]);
  shard.master.send({ type: 'resize', sizes: { handlers: 30, ioThreads: 2, workers: 0 } });
  await Promise.all([once(first, 'goaway'), once(other, 'goaway')]);
  for (const name of ['moved', 'moved-and-lost', 'moved-and-lost']) (await connectAgain(name)).destroy();

  await pass(16);

  expect(await Promise.all([rivalGets('moved', 1), rivalGets('moved-and-lost', 20)])).toEqual([[], [2]]);
});
