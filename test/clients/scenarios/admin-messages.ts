// mqadmin's commands that send and show messages.
import { MQADMIN } from '../clients.ts';
import type { Sent } from '../driver.ts';
import type { Scenario, Stage } from '../stage.ts';
import { rowsOf } from './admin-output.ts';
import { sendAroundTime } from './offsets.ts';
import { sendAmongOthers } from './queries.ts';

/** Expects the details of the message that `sendAmongOthers` sends, and resolves to the whole output. */
async function expectDetails({ expect, topic, mqadmin }: Stage, command: string, sent: Sent) {
  let output = '';
  await expect.poll(async () => (output = await mqadmin(command))).toContain(`UNIQ_KEY=${sent.id}`);
  expect(output.replaceAll(/ +/g, ' ').split('\n')).toEqual(
    expect.arrayContaining([
      `Topic: ${topic}`,
      'Tags: [paid]',
      'Keys: [order-7]',
      `Queue ID: ${sent.queue.queueId}`,
      'Queue Offset: 1',
    ]),
  );
  return output;
}

export const ADMIN_MESSAGES: Scenario[] = [
  {
    feature: 'queryMsgById',
    clients: MQADMIN,
    async run(stage) {
      const { expect, client, topic, group } = stage;
      const sent = await sendAmongOthers(stage);
      await using _consumer = await stage.consume();
      await stage.committed(3);
      const topicFlag = client === 'mqadmin 4.9.8' ? '' : ` -t ${topic}`;

      const output = await expectDetails(stage, `queryMsgById -i ${sent.offsetId}${topicFlag}`, sent);

      expect(output).toContain(`consumerGroup=${group}, trackType=CONSUMED,`);
    },
  },
  {
    feature: 'queryMsgByKey',
    clients: MQADMIN,
    async run(stage) {
      const { expect, topic, mqadmin } = stage;
      const { id, queue } = await sendAmongOthers(stage);

      await expect
        .poll(async () =>
          rowsOf(await mqadmin(`queryMsgByKey -t ${topic} -k order-7`), id).map((row) => row.slice(1, 3)),
        )
        .toEqual([[`${queue.queueId}`, '1']]);
    },
  },
  {
    feature: 'queryMsgByUniqueKey',
    clients: MQADMIN,
    async run(stage) {
      const sent = await sendAmongOthers(stage);

      await expectDetails(stage, `queryMsgByUniqueKey -t ${stage.topic} -i ${sent.id}`, sent);
    },
  },
  {
    feature: 'queryMsgByOffset',
    clients: MQADMIN,
    async run(stage) {
      const sent = await sendAmongOthers(stage);
      const { brokerName, queueId } = sent.queue;

      await expectDetails(
        stage,
        `queryMsgByOffset -t ${stage.topic} -b ${brokerName} -i ${queueId} -o 1`,
        sent,
      );
    },
  },
  {
    feature: 'printMsg',
    clients: MQADMIN,
    async run(stage) {
      const { expect, topic, mqadmin } = stage;
      const { time, after, all } = await sendAroundTime(stage);
      const printed = async (flags: string) =>
        (await mqadmin(`printMsg -t ${topic}${flags}`)).match(/(?<=BODY: ).*/g)?.toSorted();

      await expect.poll(() => printed('')).toEqual(all);
      expect(await printed(` -b ${time}`)).toEqual(after);
    },
  },
  {
    feature: 'sendMessage',
    clients: MQADMIN,
    async run({ expect, topic, mqadmin, consume }) {
      const output = await mqadmin(`sendMessage -t ${topic} -p hello -c paid -k order-7`);

      await using consumer = await consume();
      await expect
        .poll(() => consumer.received)
        .toMatchObject([{ body: 'hello', properties: { TAGS: 'paid', KEYS: 'order-7' } }]);
      expect(output).toMatch(new RegExp(`SEND_OK +${consumer.received[0]!.id}`));
    },
  },
];
