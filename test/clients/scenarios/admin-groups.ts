// mqadmin's commands for consumer and producer groups.
import { MQADMIN } from '../clients.ts';
import type { Scenario, Stage } from '../stage.ts';
import { countOf, rowsOf } from './admin-output.ts';
import { sendAroundTime } from './offsets.ts';

/** Resolves to a running consumer that has read and committed one message of each queue. */
async function caughtUp({ group, consume, sendRound, committed, routed }: Stage) {
  const sent = await sendRound('read');
  const consumer = await consume();
  await routed(`%RETRY%${group}`);
  await committed(sent.length);
  return consumer;
}

/** Leaves a group that has read one message of each queue, and has no members. */
async function stoppedGroup(stage: Stage) {
  await (await caughtUp(stage)).stop();
  await stage.expect.poll(() => stage.mqadmin(`consumerConnection -g ${stage.group}`)).toMatch(/CODE: 206/);
}

export const ADMIN_GROUPS: Scenario[] = [
  {
    feature: 'consumerProgress',
    clients: MQADMIN,
    async run(stage) {
      const { expect, topic, group, queues, mqadmin } = stage;
      await using consumer = await caughtUp(stage);
      const owners = rowsOf(await mqadmin(`consumerProgress -g ${group} -s true`), topic);
      expect(owners.map((row) => row[5])).toEqual(queues.map(() => expect.stringMatching(/\d\.\d|:/)));
      await consumer.stop();
      await stage.sendRound('unread');

      await expect
        .poll(async () =>
          rowsOf(await mqadmin(`consumerProgress -g ${group}`), topic).map((row) => row.slice(1, 6)),
        )
        .toEqual(queues.map((it) => [it.brokerName, `${it.queueId}`, '2', '1', '1']));
      expect(rowsOf(await mqadmin('consumerProgress'), group).map((row) => row.at(-1))).toEqual([
        `${queues.length}`,
      ]);
    },
  },
  {
    feature: 'consumerConnection',
    clients: MQADMIN,
    async run(stage) {
      const { expect, client, topic, group, mqadmin } = stage;
      await using consumer = await caughtUp(stage);

      const output = await mqadmin(`consumerConnection -g ${group}`);

      const version = client.replace('mqadmin ', 'V').replaceAll('.', '_');
      expect(output).toMatch(new RegExp(`@${consumer.name} +127.0.0.1:\\d+ +JAVA +${version}`));
      expect(output).toMatch(new RegExp(`${topic} .*\\*`));
      expect(output).toMatch(/CONSUME_PASSIVELY[^]*CLUSTERING[^]*CONSUME_FROM_FIRST_OFFSET/);
    },
  },
  {
    feature: 'consumerStatus',
    clients: MQADMIN,
    async run(stage) {
      const { expect, topic, group, queues, mqadmin } = stage;
      await using consumer = await caughtUp(stage);
      const [clientId] =
        new RegExp(`\\S+@${consumer.name}`).exec(await mqadmin(`consumerStatus -g ${group}`)) ?? [];

      const output = await mqadmin(`consumerStatus -g ${group} -i ${clientId}`);

      const offsets = output.split('#Consumer Offset#')[1]!.split('#Consumer MQ Detail#')[0]!;
      expect(rowsOf(offsets, topic).map((row) => row.slice(1))).toEqual(
        queues.map((it) => [it.brokerName, `${it.queueId}`, '1']),
      );
    },
  },
  {
    feature: 'producerConnection',
    clients: MQADMIN,
    async run({ expect, topic, group, driver, mqadmin }) {
      // This kind sends its heartbeats often.
      await using producer = await driver.producer({ group, transactional: true });
      await producer.send(topic, { body: 'hello' });

      await expect
        .poll(() => mqadmin(`producerConnection -g ${group} -t ${topic}`), { interval: 1000 })
        .toMatch(new RegExp(`@${producer.name} +127.0.0.1:\\d+ +JAVA`));
    },
  },
  {
    feature: 'resetOffsetByTime',
    clients: MQADMIN,
    async run(stage) {
      const { expect, target, topic, group, queues, mqadmin } = stage;
      const { time, after, all } = await sendAroundTime(stage);
      await using first = await stage.consume();
      await stage.committed(all.length);
      await first.stop();

      const output = await mqadmin(`resetOffsetByTime -g ${group} -t ${topic} -s ${time}`);

      const rows = target.brokerNames.flatMap((name) => rowsOf(output, name)).map((row) => row.join(' '));
      expect(rows.toSorted()).toEqual(queues.map((it) => `${it.brokerName} ${it.queueId} 1`));
      await using second = await stage.consume();
      await expect.poll(second.bodies).toEqual(after);
    },
  },
  {
    feature: 'resetOffsetByTime of one queue',
    clients: ['mqadmin 5.5.1'],
    async run(stage) {
      const { expect, topic, group, queues, mqadmin } = stage;
      await stoppedGroup(stage);
      const { brokerName, queueId } = queues.at(-1)!;
      const broker = rowsOf(await mqadmin('clusterList'), stage.target.clusterName).find(
        (it) => it[1] === brokerName,
      )!;

      await mqadmin(`resetOffsetByTime -g ${group} -t ${topic} -s 1 -b ${broker[3]} -q ${queueId}`);

      await using consumer = await stage.consume();
      await expect.poll(consumer.bodies).toEqual([`read ${brokerName}/${queueId}`]);
    },
  },
  {
    feature: 'skipAccumulatedMessage',
    clients: MQADMIN,
    async run(stage) {
      const { expect, topic, group, mqadmin, sendRound } = stage;
      await stoppedGroup(stage);
      await sendRound('skipped');

      await mqadmin(`skipAccumulatedMessage -g ${group} -t ${topic}`);

      const news = await sendRound('news');
      await using consumer = await stage.consume();
      await expect.poll(consumer.bodies).toEqual(news);
    },
  },
  {
    feature: 'statsAll',
    clients: MQADMIN,
    async run(stage) {
      const { expect, topic, group, queues, mqadmin } = stage;
      await stoppedGroup(stage);
      await stage.sendRound('unread');

      await expect
        .poll(async () => rowsOf(await mqadmin(`statsAll -t ${topic}`), topic).map((row) => row.slice(1, 3)))
        .toEqual([[group, `${queues.length}`]]);
    },
  },
  {
    feature: 'updateSubGroup and getConsumerConfig',
    clients: MQADMIN,
    async run({ expect, target, group, mqadmin }) {
      const output = await mqadmin(`updateSubGroup -c ${target.clusterName} -g ${group} -r 5`);

      expect(countOf(output, 'success')).toBe(target.brokerNames.length);
      const config = () => mqadmin(`getConsumerConfig -g ${group}`);
      await expect
        .poll(async () => rowsOf(await config(), 'retryMaxTimes').map((row) => row.at(-1)))
        .toEqual(target.brokerNames.map(() => '5'));
    },
  },
  {
    feature: 'deleteSubGroup',
    clients: MQADMIN,
    async run(stage) {
      const { expect, target, group, mqadmin, brokersOf } = stage;
      await stoppedGroup(stage);

      const output = await mqadmin(`deleteSubGroup -c ${target.clusterName} -g ${group} -r true`);

      expect(output.match(/delete subscription group .* success/g)).toHaveLength(target.brokerNames.length);
      await expect.poll(() => brokersOf(`%RETRY%${group}`)).toEqual([]);
      // 4.9 asks with `removeOffset`, and RocketMQ 5 reads only `cleanOffset`.
      const keepsOffsets = target.kind === 'rocketmq' && stage.client === 'mqadmin 4.9.8';
      const news = await stage.sendRound('news');
      await using consumer = await stage.consume();
      await expect
        .poll(consumer.bodies)
        .toEqual(keepsOffsets ? news : [...news, ...news.map((it) => it.replace('news', 'read'))]);
    },
  },
  {
    feature: 'setConsumeMode, but not to POP',
    clients: ['mqadmin 5.5.1'],
    async run({ expect, target, topic, group, mqadmin }) {
      const setMode = (mode: string) =>
        mqadmin(`setConsumeMode -c ${target.clusterName} -t ${topic} -g ${group} -m ${mode}`);
      await mqadmin(`updateSubGroup -c ${target.clusterName} -g ${group}`);

      expect(countOf(await setMode('PULL'), 'success')).toBe(target.brokerNames.length);
      expect(await setMode('POP')).toMatch({ sluice: /DESC: .*\bpop\b/i, rocketmq: /success/ }[target.kind]);
    },
  },
];
