// mqadmin's commands for clusters, brokers and topics.
import { MQADMIN } from '../clients.ts';
import { QUEUES_PER_BROKER, type Scenario, type Stage } from '../stage.ts';
import { countOf, rowsOf } from './admin-output.ts';

/** What `topicRoute` says of the queues of each broker. */
async function queuesOf({ mqadmin }: Stage, topic: string) {
  const output = await mqadmin(`topicRoute -t ${topic}`);
  // Broker ids are keys without quotes.
  const route = JSON.parse(output.replaceAll(/([{,]\s*)(\d+):/g, '$1"$2":'));
  return (route.queueDatas as { brokerName: string }[]).toSorted((a, b) =>
    a.brokerName.localeCompare(b.brokerName),
  );
}

const onEachBroker = ({ target }: Stage, fields: object) =>
  target.brokerNames.map((brokerName) => ({ brokerName, ...fields }));

export const ADMIN_TOPICS: Scenario[] = [
  {
    feature: 'clusterList',
    clients: MQADMIN,
    async run({ expect, target, client, mqadmin }) {
      const output = await mqadmin('clusterList');

      expect(rowsOf(output, target.clusterName).map((row) => row.slice(1, 6))).toEqual(
        target.brokerNames.map((name) => [
          name,
          '0',
          expect.stringMatching(/^127\.0\.0\.1:\d+$/),
          expect.stringMatching(/^V\d/),
          expect.stringMatching(/^\d+\.\d\d\(/),
        ]),
      );
      // 4.9 reads `getTransferedTps`, a spelling that RocketMQ 5 no longer sends.
      expect(output.includes('Exception')).toBe(target.kind === 'rocketmq' && client === 'mqadmin 4.9.8');
    },
  },
  {
    feature: 'brokerStatus',
    clients: MQADMIN,
    async run({ expect, target, mqadmin, sendRound }) {
      await sendRound('counted');

      const output = await mqadmin(`brokerStatus -c ${target.clusterName}`);

      for (const line of [
        /brokerVersionDesc +: V\d/g,
        /msgPutTotalTodayNow +: [1-9]/g,
        /commitLogMaxOffset +: [1-9]/g,
      ]) {
        expect(output.match(line)).toHaveLength(target.brokerNames.length);
      }
    },
  },
  {
    feature: 'getBrokerConfig',
    clients: MQADMIN,
    async run({ expect, target, mqadmin }) {
      const output = await mqadmin(`getBrokerConfig -c ${target.clusterName}`);

      const values = (key: string) => rowsOf(output, key).map((row) => row[2]!);
      expect(values('brokerName').toSorted()).toEqual(target.brokerNames);
      expect(values('brokerClusterName')).toEqual(target.brokerNames.map(() => target.clusterName));
    },
  },
  {
    feature: 'updateBrokerConfig is refused',
    clients: MQADMIN,
    async run({ expect, target, mqadmin }) {
      const output = await mqadmin(
        `updateBrokerConfig -c ${target.clusterName} -k maxMessageSize -v 4194304`,
      );

      // Sluice's settings are in its manifest.
      const accepted = { sluice: 0, rocketmq: target.brokerNames.length }[target.kind];
      expect(countOf(output, 'update broker config success')).toBe(accepted);
      expect(/DESC: .*(updateBrokerConfig|manifest)/.test(output)).toBe(target.kind === 'sluice');
    },
  },
  {
    feature: 'topicList',
    clients: MQADMIN,
    async run({ expect, target, topic, group, mqadmin, consume, sendRound, committed }) {
      await using _consumer = await consume();
      await committed((await sendRound('read')).length);

      expect((await mqadmin('topicList')).split('\n')).toContain(topic);
      expect(rowsOf(await mqadmin('topicList -c'), target.clusterName)).toContainEqual([
        target.clusterName,
        topic,
        group,
      ]);
    },
  },
  {
    feature: 'topicRoute',
    clients: MQADMIN,
    async run(stage) {
      stage.expect(await queuesOf(stage, stage.topic)).toMatchObject(
        onEachBroker(stage, {
          readQueueNums: QUEUES_PER_BROKER,
          writeQueueNums: QUEUES_PER_BROKER,
          perm: 6,
        }),
      );
    },
  },
  {
    feature: 'topicClusterList',
    clients: MQADMIN,
    async run({ expect, target, topic, mqadmin }) {
      expect((await mqadmin(`topicClusterList -t ${topic}`)).trim()).toBe(target.clusterName);
    },
  },
  {
    feature: 'topicStatus',
    clients: MQADMIN,
    async run({ expect, target, topic, queues, mqadmin, sendRound }) {
      await sendRound('one');
      await sendRound('two');
      const status = async () => {
        const output = await mqadmin(`topicStatus -t ${topic}`);
        return target.brokerNames.flatMap((name) => rowsOf(output, name)).map((row) => row.slice(0, 5));
      };

      await expect
        .poll(status)
        .toEqual(
          queues.map((it) => [it.brokerName, `${it.queueId}`, '0', '2', expect.stringMatching(/^2\d{3}-/)]),
        );
    },
  },
  {
    feature: 'updateTopic',
    clients: MQADMIN,
    async run(stage) {
      const { expect, target, mqadmin } = stage;
      const topic = `${stage.topic}-new`;

      for (const count of [3, 5]) {
        const output = await mqadmin(
          `updateTopic -c ${target.clusterName} -t ${topic} -r ${count} -w ${count}`,
        );

        expect(countOf(output, 'success')).toBe(target.brokerNames.length);
        await expect
          .poll(() => queuesOf(stage, topic))
          .toMatchObject(onEachBroker(stage, { readQueueNums: count, writeQueueNums: count }));
      }
    },
  },
  {
    feature: 'updateTopicPerm',
    clients: MQADMIN,
    async run(stage) {
      const { expect, target, topic, mqadmin } = stage;

      await mqadmin(`updateTopicPerm -c ${target.clusterName} -t ${topic} -p 4`);

      await expect.poll(() => queuesOf(stage, topic)).toMatchObject(onEachBroker(stage, { perm: 4 }));
    },
  },
  {
    feature: 'deleteTopic',
    clients: MQADMIN,
    async run({ expect, target, topic, mqadmin, brokersOf }) {
      const output = await mqadmin(`deleteTopic -c ${target.clusterName} -t ${topic}`);

      expect(output).toMatch(/from cluster .* success[^]*from NameServer success/);
      await expect.poll(() => brokersOf(topic)).toEqual([]);
    },
  },
];
