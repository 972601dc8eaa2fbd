import { LIBRARIES } from '../clients.ts';
import { type Scenario, type Stage, nextSecond } from '../stage.ts';

/** Sends a round on each side of a whole second. */
export async function sendAroundTime(stage: Stage) {
  const before = await stage.sendRound('early');
  const time = await nextSecond(stage);
  const after = await stage.sendRound('late');
  return { time, after, all: [...before, ...after] };
}

// A group with no offset reads a young topic from its start, whatever it asks for. Broadcast consumers keep
// their own offsets, so it is they who show the broker's answers for "last" and for a time.
export const OFFSETS: Scenario[] = [
  {
    feature: 'offset reset of a running group',
    clients: LIBRARIES,
    async run(stage) {
      const { expect, topic, group } = stage;
      const { time, after, all } = await sendAroundTime(stage);
      await using consumer = await stage.consume();
      await expect.poll(consumer.bodies).toEqual(all);
      await stage.committed(all.length);

      await stage.mqadmin(`resetOffsetByTime -g ${group} -t ${topic} -s ${time}`);

      // These end the pulls that the broker holds, which would otherwise delay the reset.
      const next = await stage.sendRound('next');
      await expect
        .poll(() => consumer.bodies().filter((body) => !next.includes(body)))
        .toEqual([...all, ...after].toSorted());
      await expect.poll(consumer.bodies).toEqual(expect.arrayContaining(next));
    },
  },
  {
    feature: 'offset reset of a stopped group',
    clients: LIBRARIES,
    async run(stage) {
      const { expect, topic, group } = stage;
      const { time, after, all } = await sendAroundTime(stage);
      await using first = await stage.consume();
      await stage.committed(all.length);
      await first.stop();
      await expect.poll(() => stage.mqadmin(`consumerConnection -g ${group}`)).toMatch(/CODE: 206/);

      await stage.mqadmin(`resetOffsetByTime -g ${group} -t ${topic} -s ${time}`);

      await using second = await stage.consume();
      await expect.poll(second.bodies).toEqual(after);
    },
  },
  {
    feature: 'a group goes on where it stopped',
    clients: LIBRARIES,
    async run({ expect, consume, sendRound, committed }) {
      const old = await sendRound('old');
      await using first = await consume();
      await committed(old.length);
      await first.stop();
      const missed = await sendRound('missed');

      await using second = await consume();

      await expect.poll(second.bodies).toEqual(missed);
    },
  },
  {
    feature: 'start from the first offset',
    clients: LIBRARIES,
    async run({ expect, consume, sendRound }) {
      const old = await sendRound('old');

      await using consumer = await consume({ from: 'first', broadcast: true });

      await expect.poll(consumer.bodies).toEqual(old);
    },
  },
  {
    feature: 'start from the last offset',
    clients: LIBRARIES,
    async run({ expect, consume, sendRound }) {
      const old = await sendRound('old');

      await using consumer = await consume({ from: 'last', broadcast: true });

      // There is no telling when it has found the end of each queue, but for a message that arrives.
      await expect
        .poll(async () => {
          const news = await sendRound('news');
          return news.every((body) => consumer.bodies().includes(body));
        })
        .toBe(true);
      expect(consumer.bodies().filter((body) => old.includes(body))).toEqual([]);
    },
  },
  {
    feature: 'start from a time',
    clients: LIBRARIES,
    async run(stage) {
      const { time, after } = await sendAroundTime(stage);
      const timestamp = new Date(time).toISOString().replaceAll(/\D/g, '').slice(0, 14);

      await using consumer = await stage.consume({ from: 'time', timestamp, broadcast: true });

      await stage.expect.poll(consumer.bodies).toEqual(after);
    },
  },
  {
    feature: 'a new group reads a young topic from its start',
    clients: LIBRARIES,
    async run({ expect, consume, sendRound }) {
      const old = await sendRound('old');

      await using consumer = await consume({ from: 'last' });

      await expect.poll(consumer.bodies).toEqual(old);
    },
  },
];
