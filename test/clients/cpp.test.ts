// The C++ client, as PyPI's `rocketmq` bundles it. It cannot name a broker's queue, which most shared scenarios do.
import { join } from 'node:path';
import { afterAll, beforeAll, describe, test, vi } from 'vitest';
import { type Dev, startDev } from '../support/dev.ts';
import { pythonWith } from '../support/python.ts';
import { brokerCluster, topic as declaredTopic } from '../support/resources.ts';
import { type Command, type Driver, type Producer, type Received, startDriver } from './driver.ts';

const HAS_WHEEL = process.platform === 'linux' && process.arch === 'x64';
const TOPICS = ['push', 'batch', 'pull', 'ordered', 'broadcast', 'retries', 'unsigned'];
const NO_KEYS = { accessKey: '', secretKey: '' };
/** The client numbers the queues of all brokers together. */
const FIRST_QUEUE = { queue: { brokerName: '', queueId: 0 } };

if (!HAS_WHEEL)
  console.warn(
    `NOT RUN: the C++ client's scenarios. PyPI has its library for x86-64 Linux, and this is ${process.arch} ${process.platform}.`,
  );

/** The client's own threads connect as it starts, and a send that meets one of them fails. */
async function connectedProducer(driver: Driver) {
  const producer = await driver.producer({ group: 'producers' });
  await vi.waitFor(() => producer.send('first', { body: 'first' }), { timeout: 60_000 });
  return producer;
}

describe.runIf(HAS_WHEEL).concurrent('C++', () => {
  let dev: Dev;
  let command: Command;
  let driver: Driver;
  let producer: Producer;
  const start = async (label: string, cluster: string, keys = NO_KEYS) =>
    startDriver(label, command, { nameServer: (await dev.endpoints(cluster)).nameServer, keys });

  beforeAll(async () => {
    const python = await pythonWith('rocketmq==0.4.4');
    command = async () => [python, join(import.meta.dirname, 'cpp/driver.py')];
    dev = await startDev({
      manifests: [
        brokerCluster('signed', { shards: 2, replicasPerShard: 1 }),
        brokerCluster('open', { replicasPerShard: 1, auth: { mode: 'Permissive' } }),
        ...TOPICS.map((name) =>
          declaredTopic(name, { clusterRef: { name: name === 'unsigned' ? 'open' : 'signed' }, queues: 2 }),
        ),
      ],
    });
    driver = await start('C++', 'signed', await dev.credentials('signed'));
    producer = await connectedProducer(driver);
  });
  afterAll(async () => {
    await driver?.stop();
    await dev?.stop();
  });

  test('a failed message comes again', async ({ expect }) => {
    const topic = 'retries';
    const { id } = await producer.send(topic, { body: 'flaky' });

    const { received } = await driver.consumer({ topic, group: topic, failing: true });

    await expect
      .poll(() => received)
      .toMatchObject([0, 1].map((reconsumeTimes) => ({ id, topic, body: 'flaky', reconsumeTimes })));
  });

  test('a push consumer gets plain, one-way, compressed and delayed messages of its tag', async ({
    expect,
  }) => {
    const topic = 'push';
    const large = 'z'.repeat(100_000);
    const { id } = await producer.send(topic, {
      body: 'grüße',
      tag: 'paid',
      key: 'k',
      properties: { note: 'n' },
    });
    await producer.send(topic, { body: 'other', tag: 'new' });
    await producer.send(topic, { body: 'one-way', tag: 'paid' }, { mode: 'oneway' });
    await producer.send(topic, { body: large, tag: 'paid' });
    await producer.send(topic, { body: 'later', tag: 'paid', delayLevel: 1 });

    const consumer = await driver.consumer({ topic, group: topic, tags: 'paid' });

    await expect.poll(consumer.bodies).toEqual(['grüße', 'later', 'one-way', large]);
    expect(consumer.received.find((it) => it.id === id)).toMatchObject({
      topic,
      properties: { TAGS: 'paid', KEYS: 'k', note: 'n' },
    });
  });

  test('a batch arrives as its messages', async ({ expect }) => {
    await producer.send('batch', [{ body: 'a' }, { body: 'b' }, { body: 'c' }], { mode: 'batch' });

    const consumer = await driver.consumer({ topic: 'batch', group: 'batch' });

    await expect.poll(consumer.bodies).toEqual(['a', 'b', 'c']);
  });

  test('a pull consumer reads a queue to its end', async ({ expect }) => {
    for (const body of ['a', 'b', 'c']) await producer.send('pull', { body }, FIRST_QUEUE);
    const pull = async () => {
      await using own = await start('C++ pull', 'signed', await dev.credentials('signed'));
      return await own.call<Received[]>('pull', { name: 'puller', topic: 'pull', group: 'pull' });
    };

    // Its first call may meet its own threads too.
    const pulled = await vi.waitFor(pull, { timeout: 60_000 });

    expect(pulled.map(({ body }) => body)).toEqual(['a', 'b', 'c']);
  });

  test('an orderly consumer locks its queues and keeps their order', async ({ expect }) => {
    const bodies = Array.from({ length: 20 }, (_, at) => `step ${at}`);
    const sent = [];
    for (const body of bodies) sent.push(await producer.send('ordered', { body }, FIRST_QUEUE));
    expect(sent.map(({ queueOffset }) => queueOffset)).toEqual([...bodies.keys()]);

    const { received } = await driver.consumer({ topic: 'ordered', group: 'ordered', kind: 'ordered' });

    await expect.poll(() => received.map(({ body }) => body)).toEqual(bodies);
  });

  test('broadcast consumers each get every message', async ({ expect }) => {
    const options = { topic: 'broadcast', group: 'broadcast', broadcast: true };
    const consumers = [await driver.consumer(options), await driver.consumer(options)];

    // They start from the end, so a message reaches them only once they have found it.
    await expect
      .poll(async () => {
        await producer.send('broadcast', { body: 'all' }, FIRST_QUEUE);
        const [first, second] = consumers.map(({ received }) => received.map(({ id }) => id));
        return first!.some((id) => second!.includes(id));
      })
      .toBe(true);
  });

  test('a wrong key is refused, and so is none', async ({ expect }) => {
    for (const keys of [{ ...(await dev.credentials('signed')), secretKey: 'wrong' }, NO_KEYS]) {
      await using own = await start('C++ stranger', 'signed', keys);
      const stranger = await own.producer({ group: 'strangers' });

      await expect(stranger.send('push', { body: 'forged', tag: 'paid' })).rejects.toThrow(/SendSyncFailed/);
    }
  });

  test('with no keys, it is let in as unsigned in Permissive mode', async ({ expect }) => {
    await using own = await start('C++ unsigned', 'open');
    await (await connectedProducer(own)).send('unsigned', { body: 'hello' });

    const consumer = await own.consumer({ topic: 'unsigned', group: 'unsigned' });

    await expect.poll(consumer.bodies).toEqual(['hello']);
  });
});
