import { JAVA, LIBRARIES } from '../clients.ts';
import type { Consumer } from '../driver.ts';
import type { Scenario, Stage } from '../stage.ts';

let lastRound = 0;

/** Sends a message to each queue, waits for them all, and counts how many each consumer got. */
async function shares({ expect, sendRound }: Stage, consumers: Consumer[]) {
  const round = await sendRound(`round ${++lastRound}`);
  await expect.poll(() => consumers.flatMap((it) => it.bodies())).toEqual(expect.arrayContaining(round));
  return consumers.map((it) => it.bodies().filter((body) => round.includes(body)).length);
}

async function getsBacklogAndNews({ expect, consume, sendRound, committed }: Stage, kind: 'push' | 'lite') {
  const backlog = await sendRound('backlog');
  await using consumer = await consume({ kind });
  await expect.poll(consumer.bodies).toEqual(backlog);

  const news = await sendRound('news');

  await expect.poll(consumer.bodies).toEqual([...backlog, ...news]);
  await committed(backlog.length + news.length);
}

export const CONSUMING: Scenario[] = [
  {
    feature: 'ordered consumption with queue locks',
    clients: LIBRARIES,
    async run({ expect, topic, queues, consume, sendRound, committed }) {
      const sent: string[] = [];
      const sendRounds = async (...labels: string[]) => {
        for (const label of labels) sent.push(...(await sendRound(label)));
      };
      await using owner = await consume({ kind: 'ordered' });
      await sendRounds('a', 'b', 'c');
      await expect.poll(owner.bodies).toEqual(sent);

      await using rival = await consume({ kind: 'ordered' });
      await expect.poll(() => rival.claimed).toContain(topic);
      await sendRounds('d', 'e', 'f');
      await expect.poll(owner.bodies).toEqual(sent);
      await committed(sent.length);
      expect(rival.received).toEqual([]);

      await owner.stop();
      await sendRounds('g', 'h', 'i');

      await expect.poll(() => [...owner.bodies(), ...rival.bodies()]).toEqual(sent);
      const arrivals = [...owner.received, ...rival.received].map((it) => it.body);
      for (const { brokerName, queueId } of queues) {
        const inQueue = (body: string) => body.endsWith(` ${brokerName}/${queueId}`);
        expect(arrivals.filter(inQueue)).toEqual(sent.filter(inQueue));
      }
    },
  },
  {
    feature: 'rebalance when a member joins and leaves',
    clients: LIBRARIES,
    async run(stage) {
      const { expect, consume } = stage;
      const all = stage.queues.length;
      await using first = await consume();
      expect(await shares(stage, [first])).toEqual([all]);

      await using second = await consume();
      await expect.poll(() => shares(stage, [first, second])).toEqual([all / 2, all / 2]);

      await first.stop();
      await expect.poll(() => shares(stage, [second])).toEqual([all]);
    },
  },
  { feature: 'push consumer', clients: LIBRARIES, run: (stage) => getsBacklogAndNews(stage, 'push') },
  { feature: 'lite pull consumer', clients: LIBRARIES, run: (stage) => getsBacklogAndNews(stage, 'lite') },
  {
    feature: 'broadcast',
    clients: LIBRARIES,
    async run({ expect, consume, sendRound }) {
      await using first = await consume({ broadcast: true });
      await using second = await consume({ broadcast: true });

      const sent = await sendRound('all');

      await expect.poll(first.bodies).toEqual(sent);
      await expect.poll(second.bodies).toEqual(sent);
    },
  },
  {
    feature: 'SQL92 filters',
    clients: JAVA,
    async run({ expect, topic, group, queues, producer, consume }) {
      const drafts = [
        ['paid', '5'],
        ['new', '50'],
        ['paid', 'many'],
        ['paid', '50'],
      ];
      for (const [tag, price] of drafts)
        await producer.send(
          topic,
          { body: `${tag} ${price}`, tag, properties: { price } },
          { queue: queues[0]! },
        );

      await using consumer = await consume({
        sql: "TAGS IN ('paid') AND price BETWEEN 10 AND 99 AND note IS NULL",
      });

      await expect.poll(consumer.bodies).toEqual(['paid 50']);
      await expect(consume({ sql: 'price >', group: `${group}-bad` })).rejects.toThrow('CODE: 23');
    },
  },
  {
    feature: 'request-reply',
    clients: JAVA,
    async run({ expect, topic, group, driver, consume }) {
      await using _ = await consume({ replying: true });
      await using asker = await driver.producer({ group: `${group}-asker` });

      await expect.poll(() => asker.request(topic, { body: 'hello' })).toBe('HELLO');
    },
  },
  {
    feature: 'tag filters',
    clients: LIBRARIES,
    async run({ expect, topic, group, queues, producer, consume }) {
      // "Aa" and "BB" have the same Java hash.
      for (const tag of ['paid', 'other', undefined, 'BB', 'Aa']) {
        await producer.send(topic, { body: tag ?? 'untagged', tag }, { queue: queues[0]! });
      }

      await using push = await consume({ tags: 'paid || Aa' });
      await using lite = await consume({ tags: 'other || Aa', kind: 'lite', group: `${group}-lite` });

      await expect.poll(push.bodies).toEqual(['Aa', 'paid']);
      await expect.poll(lite.bodies).toEqual(['Aa', 'other']);
    },
  },
];
