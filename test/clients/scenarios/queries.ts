import { JAVA, LIBRARIES } from '../clients.ts';
import type { Scenario, Stage } from '../stage.ts';

export const TRACE_TOPIC = 'RMQ_SYS_TRACE_TOPIC';

/** Sends a message between two others, to the last broker. */
export async function sendAmongOthers({ topic, queues, producer }: Stage) {
  const queue = queues.at(-1)!;
  await producer.send(topic, { body: 'before', key: 'other' }, { queue });
  const sent = await producer.send(topic, { body: 'wanted', key: 'order-7', tag: 'paid' }, { queue });
  await producer.send(topic, { body: 'after', key: 'other' }, { queue });
  return sent;
}

async function findsById(stage: Stage, kind: 'id' | 'offsetId') {
  const sent = await sendAmongOthers(stage);

  await stage.expect
    .poll(() => stage.producer.find(stage.topic, 'id', sent[kind]))
    .toMatchObject([{ id: sent.id, topic: stage.topic, body: 'wanted', queueOffset: 1 }]);
}

export const QUERIES: Scenario[] = [
  {
    feature: 'message tracing',
    clients: LIBRARIES,
    async run({ expect, target, topic, group, driver, driverOf, consume }) {
      await using producer = await driver.producer({ group, trace: true });
      await using consumer = await consume({ trace: true });

      const { id } = await producer.send(topic, { body: 'traced' });

      await expect.poll(consumer.bodies).toEqual(['traced']);
      const reader = await driverOf('Java 5.5.1');
      await using traces = await reader.consumer({
        topic: TRACE_TOPIC,
        group: `${group}-traces`,
        keys: target.adminKeys,
      });
      // A trace message holds records that end in 0x02, of fields that end in 0x01.
      const steps = () =>
        traces.received
          .flatMap((it) => it.body.split('\x02'))
          .map((record) => record.split('\x01'))
          .filter((fields) => fields.includes(id))
          .map(([step]) => step!);
      await expect.poll(() => steps().toSorted()).toEqual(['Pub', 'SubAfter', 'SubBefore']);
    },
  },
  {
    feature: 'query by key',
    clients: JAVA,
    async run({ expect, topic, queues, producer }) {
      for (const [index, queue] of queues.entries()) {
        await producer.send(topic, { body: `wanted ${index}`, key: `shared own-${index}` }, { queue });
        await producer.send(topic, { body: 'other', key: 'other' }, { queue });
      }
      const find = async (key: string) =>
        (await producer.find(topic, 'key', key)).map((it) => it.body).toSorted();

      await expect.poll(() => find('shared')).toEqual(queues.map((_, index) => `wanted ${index}`));
      expect(await find('own-1')).toEqual(['wanted 1']);
      await expect(find('absent')).rejects.toThrow(/no message/);
    },
  },
  { feature: 'query by unique key', clients: JAVA, run: (stage) => findsById(stage, 'id') },
  { feature: 'query by offset id', clients: JAVA, run: (stage) => findsById(stage, 'offsetId') },
  {
    feature: 'query by queue offset',
    clients: [...JAVA, 'Go'],
    async run(stage) {
      const { expect, topic, group, driver } = stage;

      const { id, queue, queueOffset } = await sendAmongOthers(stage);

      await expect
        .poll(() => driver.read({ topic, group, queue, offset: queueOffset }))
        .toMatchObject([{ id, body: 'wanted', queueOffset: 1 }]);
    },
  },
];
