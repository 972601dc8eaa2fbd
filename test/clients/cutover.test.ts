// The steps of docs/moving-from-rocketmq.md, from real RocketMQ.
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { sluice, startDev } from '../support/dev.ts';
import { SHORT_LIVED_JVM } from '../support/maven.ts';
import { RemotingClient } from '../support/remoting-client.ts';
import { brokerCluster } from '../support/resources.ts';
import { startRocketMq } from '../support/rocketmq.ts';
import { CLIENTS } from './clients.ts';
import { startDriver } from './driver.ts';

const [TOPIC, GROUP] = ['ORDER_Paid', 'GID_Billing'];

test('topics and groups are imported, and a cutover loses no message or timer', async () => {
  const keys = { accessKey: 'administrator', secretKey: 'the-old-secret' };
  await using old = await startRocketMq({
    admin: keys,
    jvmFlags: SHORT_LIVED_JVM,
    properties: { mappedFileSizeCommitLog: 64 * 2 ** 20 },
  });
  using admin = await RemotingClient.connect(old.brokers[0].address, { credentials: keys });
  await admin.request(17, {
    topic: TOPIC,
    defaultTopic: 'TBW102',
    readQueueNums: 3,
    writeQueueNums: 3,
    perm: 6,
    topicFilterType: 'SINGLE_TAG',
    order: false,
  });
  await admin.request(200, {}, JSON.stringify({ groupName: GROUP, retryMaxTimes: 5 }));
  const command = ['import', '--from', old.nameServer, '--cluster', 'events'];
  expect((await sluice(command)).stderr).toContain('set ROCKETMQ_ACCESS_KEY');

  const { stdout, stderr } = await sluice(command, '', {
    ROCKETMQ_ACCESS_KEY: keys.accessKey,
    ROCKETMQ_SECRET_KEY: keys.secretKey,
  });

  expect([stderr, ...parseAllDocuments(stdout).map((it) => it.toJS().spec)]).toMatchObject([
    '',
    { topicName: TOPIC, queues: 3 },
    { groupName: GROUP, maxRetries: 5 },
  ]);
  expect(stdout).not.toContain('ordered');
  const secret = {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: 'events-broker-client' },
    stringData: keys,
  };
  await using dev = await startDev({
    manifests: [secret, brokerCluster('events', { replicasPerShard: 1, autoCreateTopics: false }), stdout],
  });
  const connect = (nameServer: string) =>
    startDriver(`cutover ${nameServer}`, CLIENTS['Java 5.5.1'].command, { nameServer, keys });
  await using before = await connect(old.nameServer);
  await using after = await connect((await dev.endpoints('events')).nameServer);
  const oldConsumer = await before.consumer({ group: GROUP, topic: TOPIC });
  const oldProducer = await before.producer({ group: 'checkout' });
  await oldProducer.send(TOPIC, { body: 'old' });
  await oldProducer.send(TOPIC, { body: 'old timer', deliverAt: Date.now() + 3000 });

  await oldProducer.stop();
  await (await after.producer({ group: 'checkout' })).send(TOPIC, { body: 'new' });
  await expect.poll(oldConsumer.bodies).toEqual(['old', 'old timer']);
  await oldConsumer.stop();
  const consumer = await after.consumer({ group: GROUP, topic: TOPIC, from: 'first' });

  await expect.poll(consumer.bodies).toEqual(['new']);
});
