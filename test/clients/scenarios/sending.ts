import { CLIENTS, type Client, JVM, LIBRARIES } from '../clients.ts';
import { type Driver, type SendOptions, startDriver } from '../driver.ts';
import type { Scenario, Stage } from '../stage.ts';

const BODIES = ['a', 'b', 'c', 'd', 'e', 'grüße, 世界'];

/** Sends through `driver`, and expects its push consumer to get every part of each message. */
export async function roundTrip(stage: Stage, driver: Driver, options: SendOptions & { tls?: boolean } = {}) {
  const { expect, topic, group } = stage;
  const { tls, ...how } = options;
  await using producer = await driver.producer({ group, tls });
  await using consumer = await driver.consumer({ topic, group, tls });

  for (const body of BODIES) {
    const sent = await producer.send(
      topic,
      { body, tag: 'paid', key: 'order-1', properties: { note: body } },
      how,
    );

    await expect.poll(consumer.bodies).toContain(body);
    expect(consumer.received.at(-1)).toMatchObject({
      topic,
      properties: { TAGS: 'paid', KEYS: expect.stringMatching(/^order-1 ?$/), note: body },
      reconsumeTimes: 0,
      ...(how.mode !== 'oneway' && { id: sent.id, queue: sent.queue, queueOffset: sent.queueOffset }),
    });
  }
  expect(consumer.bodies()).toEqual(BODIES);
}

export const SENDING: Scenario[] = [
  {
    feature: 'binary headers',
    clients: JVM,
    async run(stage) {
      const { withBinaryHeaders }: Client = CLIENTS[stage.client];
      const { nameServer, keys } = stage.target;
      await using driver = await startDriver(`${stage.client} binary`, withBinaryHeaders!, {
        nameServer,
        keys,
      });

      await roundTrip(stage, driver);
    },
  },
  {
    feature: 'synchronous send, JSON headers',
    clients: LIBRARIES,
    run: (stage) => roundTrip(stage, stage.driver),
  },
  {
    feature: 'asynchronous send',
    clients: LIBRARIES,
    run: (stage) => roundTrip(stage, stage.driver, { mode: 'async' }),
  },
  {
    feature: 'one-way send',
    clients: LIBRARIES,
    run: (stage) => roundTrip(stage, stage.driver, { mode: 'oneway' }),
  },
  {
    feature: 'batch send',
    clients: LIBRARIES,
    async run({ expect, topic, producer, consume }) {
      const drafts = BODIES.map((body) => ({ body, properties: { note: body } }));

      const { queue, queueOffset } = await producer.send(topic, drafts, { mode: 'batch' });

      await using consumer = await consume();
      await expect.poll(consumer.bodies).toEqual(BODIES);
      expect(consumer.received.toSorted((a, b) => a.queueOffset - b.queueOffset)).toMatchObject(
        drafts.map((draft, index) => ({ ...draft, queue, queueOffset: queueOffset + index })),
      );
    },
  },
  {
    feature: 'compressed send',
    clients: LIBRARIES,
    async run({ expect, topic, producer, consume }) {
      const body = 'compressible '.repeat(10_000);

      await producer.send(topic, { body });

      await using consumer = await consume();
      await expect.poll(() => consumer.received.length).toBe(1);
      expect(consumer.received[0]!.body).toBe(body);
      expect(consumer.received[0]!.storeSize).toBeLessThan(body.length / 10);
    },
  },
  {
    feature: 'send to a chosen queue',
    clients: LIBRARIES,
    async run({ expect, topic, queues, producer, consume }) {
      const places = queues.flatMap((queue) => [0, 1].map((queueOffset) => ({ queue, queueOffset })));

      for (const place of places) {
        const body = JSON.stringify(place);
        expect(await producer.send(topic, { body }, { queue: place.queue })).toMatchObject(place);
      }

      await using consumer = await consume();
      await expect.poll(() => consumer.received).toHaveLength(places.length);
      for (const message of consumer.received) expect(message).toMatchObject(JSON.parse(message.body));
    },
  },
  {
    feature: 'topic auto-creation',
    clients: LIBRARIES,
    async run({ expect, producer, consume, brokersOf, ...stage }) {
      const topic = `${stage.topic}-new`;
      expect(await brokersOf(topic)).toEqual([]);

      const { queue } = await producer.send(topic, { body: 'first' });

      await expect.poll(() => brokersOf(topic)).toContain(queue.brokerName);
      await using consumer = await consume({ topic });
      await expect.poll(consumer.bodies).toEqual(['first']);
    },
  },
];
