// What each of RocketMQ 5's SDKs is tested with. A driver's consumers fail the messages that begin with "fail".
import { deflateSync } from 'node:zlib';
import { afterAll, beforeAll, describe, expect as expectHere, test } from 'vitest';
import { Forwarder } from '../../../operator/local/forwarder.ts';
import { type Dev, sluice, startDev } from '../../support/dev.ts';
import { serverCertificate } from '../../support/pod.ts';
import { RemotingClient } from '../../support/remoting-client.ts';
import { brokerCluster, consumerGroup } from '../../support/resources.ts';
import { CREDENTIALS, Shard } from '../../support/shard.ts';
import { type Command, type ConsumerOptions, type Driver, startDriver } from '../driver.ts';

const clusterRef = { name: 'events' };
/** Longer than a long poll, and than a member lasts without a heartbeat. */
const IDLE_MS = 40_000;

async function startCluster() {
  const { cert, key } = await serverCertificate();
  const spec = {
    shards: 2,
    replicasPerShard: 2,
    replication: { minInSync: 1 },
    tls: { secretName: 'tls', mode: 'Permissive' },
  };
  return startDev({
    manifests: [
      {
        apiVersion: 'v1',
        kind: 'Secret',
        metadata: { name: 'tls' },
        stringData: { 'tls.crt': cert, 'tls.key': key },
      },
      brokerCluster('events', spec),
      brokerCluster('open', { replicasPerShard: 1, tls: spec.tls, auth: { mode: 'Permissive' } }),
      consumerGroup('fifo-push', { clusterRef, ordered: true, maxRetries: 1 }),
      consumerGroup('fifo-simple', { clusterRef, ordered: true, maxRetries: 1 }),
      consumerGroup('default-order', { clusterRef, maxRetries: 1 }),
      consumerGroup('retry-push', { clusterRef, maxRetries: 1 }),
      consumerGroup('retry-simple', { clusterRef, maxRetries: 1 }),
    ],
  });
}

export function testSdk(sdk: string, command: Command) {
  let dev: Dev;
  let driver: Driver;
  const cli = (...args: string[]) => sluice([...args, '--data-dir', dev.dataDir]);
  const consume = (topic: string, options: Partial<ConsumerOptions> = {}) =>
    driver.consumer({ topic, group: topic, ...options });
  const produce = async (topic: string) => {
    const producer = await driver.producer({ group: topic, topic });
    return { ...producer, send: producer.send.bind(undefined, topic) };
  };
  const KINDS = ['push', 'simple'] as const;

  beforeAll(async () => {
    dev = await startCluster();
    driver = await startDriver(sdk, command, {
      nameServer: (await dev.endpoints('events')).grpc,
      keys: await dev.credentials('events'),
    });
  });
  afterAll(async () => {
    await driver?.stop();
    await dev?.stop();
  });

  describe.concurrent(`the ${sdk}`, () => {
    test('clients work after a long idle time, and nothing acknowledged comes again', async ({ expect }) => {
      const [producer, ...consumers] = await Promise.all([
        produce('idle'),
        ...KINDS.map((kind) => consume('idle', { kind, group: `idle-${kind}` })),
      ]);
      await producer.send({ body: 'before' });
      const sentAt = Date.now();
      await expect.poll(() => Date.now() - sentAt, { timeout: 2 * IDLE_MS }).toBeGreaterThan(IDLE_MS);

      await producer.send({ body: 'later' });

      for (const { bodies } of consumers) await expect.poll(bodies).toEqual(['before', 'later']);
    });

    test.for(KINDS)(
      'a waiting %s consumer gets each message at once, from either shard',
      async (kind, { expect }) => {
        const topic = `normal-${kind}`;
        const [producer, consumer] = await Promise.all([produce(topic), consume(topic, { kind })]);

        for (const [at, body] of ['a', 'b', 'c', 'd'].entries()) {
          await producer.send({ body, tag: 'paid', properties: { colour: 'grün' } });
          // Less than a wait on one shard lasts.
          await expect
            .poll(() => consumer.received.length, { timeout: at === 0 ? 30_000 : 9000 })
            .toBe(at + 1);
        }

        expect(consumer.received[3]).toMatchObject({
          topic,
          body: 'd',
          tag: 'paid',
          properties: { colour: 'grün' },
          reconsumeTimes: 0,
        });
      },
    );

    test.for(KINDS)(
      'a %s consumer keeps a message group in order past a failure, while others go on',
      async (kind, { expect }) => {
        const topic = `fifo-${kind}`;
        const producer = await produce(topic);
        for (const body of ['a1', 'fail a2', 'a3', 'b1', 'b2', 'a4'])
          await producer.send({ body, messageGroup: body.at(-2) });

        const { received } = await consume(topic, { kind });

        const ofGroup = (key: string) =>
          received.map(({ body }) => body).filter((body) => body.at(-2) === key);
        await expect
          .poll(() => [ofGroup('a'), ofGroup('b')])
          .toEqual([
            ['a1', 'fail a2', 'fail a2', 'a3', 'a4'],
            ['b1', 'b2'],
          ]);
      },
    );

    test.for([
      ['push', 10_000],
      ['simple', 2000],
    ] as const)(
      'what a %s consumer fails comes again no sooner than %d ms, is then a dead letter, and can be redriven',
      async ([kind, waitMs], { expect }) => {
        const topic = `retry-${kind}`;
        const [producer, { received }] = await Promise.all([produce(topic), consume(topic, { kind })]);

        await producer.send({ body: 'fail' });

        await expect.poll(async () => (await dev.status(topic)).deadLetters, { timeout: 60_000 }).toBe(1);
        expect(received.map(({ reconsumeTimes }) => reconsumeTimes)).toEqual([0, 1]);
        expect(received[1]!.at - received[0]!.at).toBeGreaterThanOrEqual(waitMs);
        const reason = { push: 'GaveUp', simple: 'LeaseExpired' }[kind];
        await cli('redrive', 'events', topic, '--reason', reason);
        await expect.poll(() => received[2]).toMatchObject({ topic, body: 'fail', reconsumeTimes: 0 });
      },
    );

    test('a push consumer has message groups in order by default, and other messages pass a failure', async ({
      expect,
    }) => {
      const producer = await produce('default-order');
      for (const body of ['fail a1', 'a2']) await producer.send({ body, messageGroup: 'a' });
      const { received } = await consume('default-order');
      const bodies = () => received.map(({ body }) => body);
      await expect.poll(bodies).toContain('fail a1');

      await producer.send({ body: 'plain' });

      await expect.poll(bodies, { timeout: 60_000 }).toContain('a2');
      expect(bodies().filter((body) => body !== 'plain')).toEqual(['fail a1', 'fail a1', 'a2']);
      expect(bodies().slice(0, -1)).toContain('plain');
    });

    test('members with different filters lose nothing', async ({ expect }) => {
      const producer = await produce('mixed');
      const { bodies } = await consume('mixed', { tags: 'a' });
      const other = await consume('mixed', { tags: 'b', kind: 'simple' });

      for (const body of ['a1', 'b1', 'b2', 'a2']) await producer.send({ body, tag: body[0] });

      await expect
        .poll(() => [bodies(), other.bodies()])
        .toEqual([
          ['a1', 'a2'],
          ['b1', 'b2'],
        ]);
    });

    test('a delayed message is not early', async ({ expect }) => {
      const [producer, consumer] = await Promise.all([
        produce('delayed'),
        consume('delayed', { kind: 'simple' }),
      ]);
      const deliverAt = Math.ceil(Date.now() / 1000) * 1000 + 3000;

      await producer.send({ body: 'late', deliverAt });

      await expect.poll(() => consumer.received[0]?.at).toBeGreaterThanOrEqual(deliverAt);
    });

    test('transactions are committed, rolled back, and checked', async ({ expect }) => {
      const [producer, consumer] = await Promise.all([produce('transactions'), consume('transactions')]);

      for (const local of ['rollback', 'unknown', 'commit'])
        await producer.send({ body: local, properties: { local } }, { mode: 'transaction' });

      await expect.poll(consumer.bodies).toEqual(['commit', 'unknown']);
      expect(producer.checked).toMatchObject([{ topic: 'transactions', body: 'unknown' }]);
    });

    test('tag and SQL92 filters', async ({ expect }) => {
      const producer = await produce('filters');
      for (const [tag, price] of [
        ['new', '5'],
        ['paid', '5'],
        ['new', '50'],
        ['paid', '50'],
      ])
        await producer.send({ body: `${tag} ${price}`, tag, properties: { price } });

      const byTag = await consume('filters', { tags: 'paid || other', kind: 'simple' });
      const bySql = await consume('filters', { group: 'sql', sql: "price > 10 OR TAGS = 'none'" });

      await expect.poll(byTag.bodies).toEqual(['paid 5', 'paid 50']);
      await expect.poll(bySql.bodies).toEqual(['new 50', 'paid 50']);
    });

    test('messages cross between the protocols, compressed ones too', async ({ expect }) => {
      const [producer, consumer] = await Promise.all([produce('both'), consume('both')]);
      for (const body of ['by gRPC 1', 'by gRPC 2']) await producer.send({ body });
      const { shards } = await dev.status('events');
      const credentials = await dev.credentials('events');
      const pulled: string[] = [];

      for (const { address } of shards!) {
        using client = await RemotingClient.connect(address, { credentials });
        for (const queueId of [0, 1, 2, 3]) pulled.push(...(await client.readQueue('both', queueId)));
        await client.send('both', 0, deflateSync('by remoting'), { f: 1, c: 'TBW102', d: 4 });
      }

      expect(pulled.toSorted()).toEqual(['by gRPC 1', 'by gRPC 2']);
      await expect.poll(consumer.bodies).toEqual([...pulled.toSorted(), 'by remoting', 'by remoting']);
    });

    test('empty keys are let in as unsigned in Permissive mode', async ({ expect }) => {
      const unsigned = {
        topic: 'unsigned',
        group: 'unsigned',
        nameServer: (await dev.endpoints('open')).grpc,
        keys: { accessKey: '', secretKey: '' },
      };
      const [producer, consumer] = await Promise.all([driver.producer(unsigned), driver.consumer(unsigned)]);

      await producer.send('unsigned', { body: 'hello' });

      await expect.poll(consumer.bodies).toEqual(['hello']);
    });

    test('clients move to the master and between IO threads if they safely can, and miss nothing', async ({
      expect,
    }) => {
      const { cert, key } = await serverCertificate();
      const serverTls = { 'tls.crt': cert, 'tls.key': key };
      await using shard = await Shard.start({ replicas: 2, serverTls, sizes: { ioThreads: 3 } });
      const { master, followers } = shard;
      const count = (line: string) => master.output.split(line).length - 1;
      const resize = (ioThreads: number, resized = master) =>
        resized.send({ type: 'resize', sizes: { handlers: 30, ioThreads, workers: 0 } });
      const service = await Forwarder.listen(0);
      await using _stopping = { [Symbol.asyncDispose]: () => service.stop() };
      let [member, dials] = [followers[0]!, 0];
      service.targets = () => (dials++, [member.ports.messaging!]);
      const nameServer = `127.0.0.1:${service.port}`;
      await using own = await startDriver(`${sdk} moves`, command, { nameServer, keys: CREDENTIALS });
      const topic = 'orders';
      const producer = await own.producer({ group: 'movers', topic });
      const consumers = await Promise.all(KINDS.map((kind) => own.consumer({ topic, group: kind, kind })));
      const sent: string[] = [];
      const sendUntil = (isDone: () => unknown, mode: 'sync' | 'transaction' = 'sync') =>
        Promise.all(
          Array.from({ length: 3 }, async () => {
            while (!isDone()) {
              const body = String(sent.length);
              sent.push(body);
              const properties = mode === 'sync' ? undefined : { local: 'commit' };
              await producer.send(topic, { body, properties }, { mode });
            }
          }),
        );

      member = master;
      const dialsOfFollower = dials;
      if (sdk === 'Node.js SDK') {
        await sendUntil(() => dials > dialsOfFollower);
        resize(1);
        await sendUntil(() => count('a retired IO thread has no connections left') === 2);
        const dialsBefore = dials;
        resize(2);
        await sendUntil(() => dials > dialsBefore);
      } else {
        await sendUntil(() => sent.length >= 120);
        resize(1, followers[0]);
        // No SDK sends a transaction or its commit again, so any call that fails shows.
        await sendUntil(() => sent.length >= 150, 'transaction');
        expect(dials).toBe(dialsOfFollower);
      }
      sent.push('checked');
      await producer.send(
        topic,
        { body: 'checked', properties: { local: 'unknown' } },
        { mode: 'transaction' },
      );

      for (const { bodies } of consumers) await expect.poll(() => new Set(bodies())).toEqual(new Set(sent));
      expect(producer.checked.map(({ body }) => body)).toContain('checked');
    });

    test('a wrong key is refused', async ({ expect }) => {
      const keys = { ...(await dev.credentials('events')), secretKey: 'wrong' };

      const sending = driver
        .producer({ group: 'stranger', topic: 'idle', keys })
        .then((it) => it.send('idle', { body: 'x' }));

      await expect(sending).rejects.toThrow(/signature does not match|failed to fetch topic/i);
    });
  });

  test(`${sdk}: clients go on across a failover and a restart of every member, and a lease outlives both`, async () => {
    const [producer, ...consumers] = await Promise.all([
      produce('faults'),
      ...KINDS.map((kind) => consume('faults', { kind, group: `faults-${kind}` })),
    ]);
    await producer.send({ body: 'fail' });
    const attempts = () =>
      consumers[1]!.received
        .filter(({ body }) => body === 'fail')
        .map(({ reconsumeTimes }) => reconsumeTimes);
    await expectHere.poll(attempts).toContain(0);

    for (const [body, roles] of [
      ['failover', ['master']],
      ['restart', ['master', 'replica']],
    ] as const) {
      // A failover can be over before the killed member has started again, or the status has noticed.
      await expectHere.poll(async () => (await dev.ps()).every(({ pid, ready }) => pid && ready)).toBe(true);
      await expectHere.poll(async () => (await dev.status('events')).conditions![0]!.status).toBe('True');
      const { epoch } = (await dev.status('events')).shards![0]!;
      for (const { pid, role } of await dev.ps())
        if (roles.some((it) => it === role)) process.kill(pid!, 'SIGKILL');
      await expectHere
        .poll(async () => (await dev.status('events')).shards![0]!.epoch)
        .toBeGreaterThan(epoch);

      await expectHere.poll(() => producer.send({ body }), { interval: 200 }).toBeDefined();
      for (const { bodies } of consumers) await expectHere.poll(bodies, { timeout: 60_000 }).toContain(body);
    }

    const seen = attempts().length;
    await expectHere.poll(() => attempts().length).toBeGreaterThan(seen);
    expectHere(attempts()).toEqual([...new Set(attempts())].toSorted((a, b) => a - b));
  });
}
