import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { UNLIMITED } from '../../../test/support/pop-master.ts';
import { StageTimes } from '../../metrics/stages.ts';
import { processClock } from '../../scheduler/clock.ts';
import { Scheduler } from '../../scheduler/scheduler.ts';
import { toFailure } from '../model/failure.ts';
import { deliveredBytes, result } from '../model/messages.ts';
import { BrokerCall } from './broker-call.ts';
import { Connections } from './connections.ts';
import { GUARANTEED_BYTES, STALL_MS, WINDOW_BYTES } from './delivery-credit.ts';
import { HeldPulls } from './held-pulls.ts';

const MIB = 1024 * 1024;
const POOL_BYTES = 16 * MIB;
const SETTINGS = {
  type: 'Simple',
  queueType: 'Fifo',
  handlerFactor: 0,
  readRatio: 0,
  scanRatio: 0,
  maxQueueBytes: MIB,
};
const clock = { ...processClock, soon: (work) => void setImmediate(() => work()) };

beforeEach(() => void vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] }));
afterEach(() => void vi.useRealTimers());

/** Lets turns of the event loop pass, and no time. */
async function turns(count = 50) {
  for (let turn = 0; turn < count; turn++) await new Promise(setImmediate);
}

function setUp(handlers = 30, settings = {}) {
  const scheduler = new Scheduler({ ...SETTINGS, ...settings }, handlers, new StageTimes());
  const clients = [];
  const connections = new Connections({
    clock,
    deliveryBytes: POOL_BYTES,
    reply: (_thread, { connection, answer }) => answer && clients[connection - 1].receive(answer),
    closed: () => undefined,
  });
  const host = {
    scheduler,
    clock,
    admission: UNLIMITED,
    run(call) {
      call.request.serve(call).then(
        (value) => call.answer(result(value)),
        (error) => call.answer(toFailure(error)),
      );
      scheduler.freeHandler(call);
    },
    answer: (call, answer) => call.connection.answer(0, answer),
  };
  function connect({ isReading = true, thread = 0 } = {}) {
    const connection = connections.of(thread, clients.length + 1);
    const client = {
      connection,
      answers: [],
      unreadBytes: 0,
      receive(answer) {
        client.answers.push(answer);
        client.unreadBytes += deliveredBytes(answer);
        if (isReading) setImmediate(() => client.read());
      },
      read() {
        const bytes = client.unreadBytes;
        client.unreadBytes = 0;
        if (bytes > 0) connection.credit.release(bytes);
      },
      call(type, serve) {
        const request = { operation: { type, queueIds: [0] }, bytes: 0, serve };
        new BrokerCall(host, connection, request, { deadlineMs: Infinity }).start();
      },
      /** Each asks for a mebibyte of messages, or for one that is larger. */
      pull(count, messageBytes, { kind = 'Read', disk } = {}) {
        const read = async (admit) => {
          let length = 0;
          while ((length === 0 || length + messageBytes <= MIB) && admit(messageBytes))
            length += messageBytes;
          await disk?.();
          return { records: { length } };
        };
        for (let pulls = 0; pulls < count; pulls++) client.call('pull', (call) => call.deliver(kind, read));
        return client;
      },
    };
    clients.push(client);
    return client;
  }
  const unreadBytes = () => clients.reduce((sum, it) => sum + it.unreadBytes, 0);
  return { scheduler, connections, connect, unreadBytes };
}

const many = (count, make) => Array.from({ length: count }, make);

test.each([1, 100, 1000])(
  '%d connections that never read hold bounded memory, and delay no other',
  async (count) => {
    const { connect, unreadBytes } = setUp();
    const deaf = many(count, () => connect({ isReading: false }).pull(64, 32_000));
    await turns();

    const healthy = connect().pull(20, 32_000);
    await turns();

    expect(healthy.answers.filter((it) => deliveredBytes(it) > 0)).toHaveLength(20);
    expect(Math.max(...deaf.map((it) => it.unreadBytes))).toBeLessThan(WINDOW_BYTES + MIB);
    expect(unreadBytes()).toBeLessThan(POOL_BYTES + MIB + count * GUARANTEED_BYTES);
  },
);

test('a connection that reads again gets every answer', async () => {
  const client = setUp().connect({ isReading: false }).pull(64, 32_000);
  await turns();
  expect(client.answers.length).toBeLessThan(8);

  for (let reads = 0; reads < 64; reads++) {
    client.read();
    await turns(2);
  }

  expect(client.answers.filter((it) => deliveredBytes(it) > 0)).toHaveLength(64);
  expect(client.connection.credit.pool.usedBytes).toBe(0);
});

test('a large message for many connections that read goes to them a few at a time, with no timer', async () => {
  const { connect, unreadBytes } = setUp();
  const clients = many(200, () => connect().pull(1, 4 * MIB));
  let mostBytes = 0;

  for (let turn = 0; turn < 500; turn++) {
    await turns(1);
    mostBytes = Math.max(mostBytes, unreadBytes());
  }

  expect(clients.map(({ answers }) => answers.map(deliveredBytes))).toEqual(many(200, () => [4 * MIB]));
  expect(mostBytes).toBeLessThanOrEqual(POOL_BYTES + 4 * MIB);
});

test('behind a hundred stalled readers of large messages, a small one does not wait and a large one waits once', async () => {
  const { connect } = setUp();
  many(100, () => connect({ isReading: false }).pull(8, 4 * MIB));
  await turns();

  const [small, large] = [connect().pull(1, 1000), connect().pull(1, 4 * MIB)];
  await turns();
  expect([small.answers.length, large.answers.length]).toEqual([1, 0]);
  await vi.advanceTimersByTimeAsync(STALL_MS);
  await turns();

  expect(large.answers.map(deliveredBytes)).toEqual([4 * MIB]);
});

test('one turn of the event loop reads a bounded amount, however many connections are within their guarantee', async () => {
  const { connect, unreadBytes } = setUp();
  many(2000, () => connect({ isReading: false }).pull(1, GUARANTEED_BYTES));

  await turns(1);

  expect(unreadBytes()).toBeLessThan(2 * POOL_BYTES + 30 * MIB);
  await turns();
  expect(unreadBytes()).toBeGreaterThanOrEqual(2000 * GUARANTEED_BYTES);
});

test('a thread that goes gives back the credit, waiting calls, held pulls and questions of its connections', async () => {
  const { connect, connections, scheduler } = setUp(2);
  const held = new HeldPulls(clock);
  const disk = Promise.withResolvers();
  const gone = many(20, (_, at) =>
    connect({ isReading: false, thread: 1 }).pull(50, at % 2 ? 4 * MIB : 32_000),
  );
  await turns();
  const { connection } = connect({ thread: 1 }).pull(8, 1000, { disk: () => disk.promise });
  const waits = [held.hold(connection, 20_000, {}), connection.ask({}).catch((error) => error.failure.cause)];

  connections.sourceGone(1);
  disk.resolve();
  await turns();

  expect(await Promise.all(waits)).toEqual([undefined, 'Offline']);
  expect(gone[0].connection.credit.pool).toMatchObject({ usedBytes: 0, waitingCalls: 0 });
  expect(scheduler.takeLoad()[0]).toMatchObject({ running: 0, queued: 0 });
  expect(connection.resourceCount).toBe(0);
});

test('a read that fails gives its credit back', async () => {
  const client = setUp().connect();

  client.pull(20, MIB, { disk: () => Promise.reject(new Error('the disk')) });
  await turns();

  expect(client.answers).toMatchObject(many(20, () => ({ type: 'failure', message: 'the disk' })));
  expect(client.connection.credit.heldBytes).toBe(0);
});

test('when too many calls wait, only connections that have many waiting are turned away', async () => {
  const { connect } = setUp();
  const greedy = connect({ isReading: false }).pull(12_000, 32_000);

  const modest = connect().pull(30, 32_000);
  await turns();

  expect(greedy.answers.filter((it) => it.isOverload).length).toBeGreaterThan(1900);
  expect(modest.answers.filter((it) => it.type === 'result')).toHaveLength(30);
});

test.each([
  ['one pool', {}, { scans: 6, read: false, send: false }],
  ['a read ratio', { readRatio: 0.5 }, { scans: 3, read: false, send: true }],
  ['a read and a scan ratio', { readRatio: 0.5, scanRatio: 0.5 }, { scans: 1, read: true, send: true }],
])(
  'with six handlers in %s, scans hold theirs while they read, and nothing is refused',
  async (_, settings, expected) => {
    const { connect } = setUp(6, settings);
    const disk = Promise.withResolvers();
    let scans = 0;
    const readers = many(200, () =>
      connect().pull(2, 1000, { kind: 'Scan', disk: () => (scans++, disk.promise) }),
    );
    const [tailer, producer] = [connect().pull(1, 1000), connect()];

    producer.call('send', async () => 'stored');
    await turns();

    expect({ scans, read: tailer.answers.length > 0, send: producer.answers.length > 0 }).toEqual(expected);
    disk.resolve();
    await turns(200);
    const answers = [...readers, tailer, producer].flatMap((it) => it.answers);
    expect(answers.filter((it) => it.type === 'result')).toHaveLength(402);
  },
);

test.each([
  ['Fifo', 'aaab'],
  ['Fair', 'aaba'],
])(
  'with the queue type %s, one handler serves the scans of two connections as %s',
  async (queueType, expected) => {
    const { connect } = setUp(1, { queueType });
    const disk = Promise.withResolvers();
    let order = '';
    const scan = (client, name) =>
      client.call('findByKey', (call) => call.read('Scan', () => ((order += name), disk.promise)));
    const busy = connect();
    many(3, () => scan(busy, 'a'));
    scan(connect(), 'b');

    disk.resolve();
    await turns();

    expect(order).toBe(expected);
  },
);

test('a flood of lookups on one connection puts only a few ahead of another connection', async () => {
  const { connect } = setUp(1);
  const order = [];
  const lookUp = (client, name) =>
    client.call('findByKey', (call) => call.read('Scan', async () => order.push(name)));
  const flooder = connect();
  many(1000, () => lookUp(flooder, 'flood'));

  lookUp(connect(), 'other');
  await turns();

  expect(order).toHaveLength(1001);
  expect(order.indexOf('other')).toBeLessThan(8);
});
