// Messages that a broker holds back: retries, delays, timers and transactions.
import { LIBRARIES } from '../clients.ts';
import type { Scenario, Stage } from '../stage.ts';

const FIRST_CHECK_MS = 6000;

/** Sends a transaction for each body, with the properties that say how it ends. */
async function transact({ driver, topic, group }: Stage, outcomes: Record<string, Record<string, string>>) {
  const producer = await driver.producer({ group, transactional: true });
  for (const [body, properties] of Object.entries(outcomes)) {
    await producer.send(topic, { body, properties }, { mode: 'transaction' });
  }
  return producer;
}

/** A message that was wrongly made visible would be ahead of these in its queue. */
async function expectOnly({ expect, consume, sendRound }: Stage, bodies: string[]) {
  await using consumer = await consume();
  await expect.poll(consumer.bodies).toEqual(expect.arrayContaining(bodies));
  const markers = await sendRound('marker');
  await expect.poll(consumer.bodies).toEqual([...bodies, ...markers]);
}

export const DEFERRED: Scenario[] = [
  {
    feature: 'transaction check-back',
    clients: LIBRARIES,
    async run(stage) {
      const { expect, topic } = stage;
      await using watcher = await stage.consume({ group: `${stage.group}-watcher` });
      const start = Date.now();

      await using producer = await transact(stage, {
        dropped: { local: 'unknown', check: 'rollback' },
        kept: { local: 'unknown', check: 'commit' },
      });

      const check = (body: string) => producer.checked.find((it) => it.body === body);
      await expect.poll(() => ['dropped', 'kept'].map(check)).toMatchObject([{ topic }, { topic }]);
      expect(producer.checked[0]!.at).toBeGreaterThanOrEqual(start + FIRST_CHECK_MS);
      await expect.poll(watcher.bodies).toEqual(['kept']);
      expect(watcher.received[0]!.at).toBeGreaterThanOrEqual(check('kept')!.at);
      await expectOnly(stage, ['kept']);
    },
  },
  {
    feature: 'transaction commit and rollback',
    clients: LIBRARIES,
    async run(stage) {
      // A check-back decides nothing here, so only the producer's first answer can.
      await using _producer = await transact(stage, {
        dropped: { local: 'rollback', check: 'unknown' },
        kept: { local: 'commit', check: 'unknown' },
      });

      await expectOnly(stage, ['kept']);
    },
  },
  {
    feature: 'retry with backoff, then the dead-letter queue',
    clients: LIBRARIES,
    async run({ expect, topic, group, producer, consume, routed, brokersOf }) {
      // A group's first heartbeat creates its retry topic, which that consumer would find only 30 s later.
      await using first = await consume();
      await routed(`%RETRY%${group}`);
      await first.stop();
      await using consumer = await consume({ failing: true });
      const draft = { body: 'poison', properties: { note: 'kept' } };

      const { id, queue } = await producer.send(topic, draft);

      await expect.poll(() => brokersOf(`%DLQ%${group}`)).toContain(queue.brokerName);
      await using undertaker = await consume({ topic: `%DLQ%${group}`, group: `${group}-dead` });
      await expect
        .poll(() => undertaker.received)
        .toMatchObject([{ id, body: 'poison', properties: { note: 'kept', RETRY_TOPIC: topic } }]);
      expect(consumer.received).toMatchObject(
        [0, 1, 2].map((reconsumeTimes) => ({ ...draft, id, topic, reconsumeTimes })),
      );
      const [once, twice, thrice] = consumer.received.map((it) => it.at) as [number, number, number];
      expect(Math.min(twice - once, thrice - twice)).toBeGreaterThanOrEqual(1000);
    },
  },
  {
    feature: 'delay levels',
    clients: LIBRARIES,
    async run(stage) {
      const { expect, topic, producer } = stage;
      await using consumer = await stage.consume();
      const ready = await stage.sendRound('ready');
      await expect.poll(consumer.bodies).toEqual(ready);
      const start = Date.now();

      await producer.send(topic, { body: 'in 2 h', delayLevel: 18 });
      await producer.send(topic, { body: 'in 5 s', delayLevel: 2 });
      await producer.send(topic, { body: 'in 1 s', delayLevel: 1 });

      await expect.poll(consumer.bodies).toEqual(['in 1 s', 'in 5 s', ...ready]);
      const arrival = (body: string) => consumer.received.find((it) => it.body === body)!.at;
      expect(arrival('in 1 s')).toBeGreaterThanOrEqual(start + 1000);
      expect(arrival('in 5 s')).toBeGreaterThanOrEqual(start + 5000);
    },
  },
  {
    feature: 'timers',
    clients: LIBRARIES,
    async run(stage) {
      const { expect, topic, producer } = stage;
      await using consumer = await stage.consume();
      const ready = await stage.sendRound('ready');
      await expect.poll(consumer.bodies).toEqual(ready);
      const times = [3000, 3300, 3600, 3900].map((delayMs) => Date.now() + delayMs);
      // RocketMQ rounds a time down to its second. Sluice is never early.
      const earliest = (time: number) => (stage.target.kind === 'rocketmq' ? time - 1000 : time);

      await producer.send(topic, { body: 'tomorrow', deliverAt: Date.now() + 86_400_000 });
      for (const deliverAt of times) await producer.send(topic, { body: `${deliverAt}`, deliverAt });

      await expect.poll(consumer.bodies).toEqual([...times.map(String), ...ready]);
      for (const { body, at } of consumer.received.slice(ready.length)) {
        expect(at).toBeGreaterThanOrEqual(earliest(Number(body)));
      }
    },
  },
];
