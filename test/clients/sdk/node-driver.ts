// Drives the Node.js SDK. ../driver.ts has the protocol.
import { createInterface } from 'node:readline';
import { setTimeout } from 'node:timers/promises';
import {
  ConsumeResult,
  FilterExpression,
  Producer,
  PushConsumer,
  SimpleConsumer,
} from 'rocketmq-client-nodejs';

const [COMMIT, TAG, SQL] = [1, 1, 2];
const logger = { info() {}, debug() {}, warn: console.error, error: console.error };
const running = new Map();
const print = (line) => console.log(JSON.stringify(line));
const common = ({ nameServer, keys, tls }) => ({
  endpoints: nameServer,
  namespace: '',
  logger,
  sslEnabled: tls,
  sessionCredentials: { accessKey: keys.accessKey, accessSecret: keys.secretKey },
});

/** Returns whether the message is to be acknowledged. */
function report(name, event, { body, topic, tag, deliveryAttempt, properties }) {
  const value = {
    topic,
    tag,
    body: String(body),
    reconsumeTimes: deliveryAttempt - 1,
    properties: Object.fromEntries(properties),
    at: Date.now(),
  };
  print({ name, event, value });
  return !value.body.startsWith('fail');
}

async function keepReceiving(name, consumer) {
  while (running.has(name)) {
    try {
      for (const message of await consumer.receive(16, 3000))
        if (report(name, 'received', message)) await consumer.ack(message);
    } catch (error) {
      console.error(error);
      await setTimeout(100);
    }
  }
}

const OPERATIONS = {
  async producer(request) {
    const checker = { check: async (message) => (report(request.name, 'checked', message), COMMIT) };
    const producer = new Producer({ ...common(request), topic: request.topic, checker });
    await producer.startup();
    running.set(request.name, producer);
  },
  async send({ name, topic, mode, messages: [{ body, tag, messageGroup, deliverAt, properties = {} }] }) {
    const producer = running.get(name);
    const transaction = mode === 'transaction' ? producer.beginTransaction() : undefined;
    const deliveryTimestamp = deliverAt && new Date(deliverAt);
    const message = {
      topic,
      tag,
      messageGroup,
      deliveryTimestamp,
      body: Buffer.from(body),
      properties: new Map(Object.entries(properties)),
    };
    await producer.send(message, transaction);
    if (properties.local === 'commit') await transaction.commit();
    if (properties.local === 'rollback') await transaction.rollback();
  },
  async consumer(request) {
    const { name, group, topic, kind, tags, sql } = request;
    const subscriptions = new Map([[topic, new FilterExpression(sql ?? tags, sql ? SQL : TAG)]]);
    const options = { ...common(request), consumerGroup: group, subscriptions };
    const messageListener = {
      consume: (message) =>
        report(name, 'received', message) ? ConsumeResult.SUCCESS : ConsumeResult.FAILURE,
    };
    const consumer =
      kind === 'push' ? new PushConsumer({ ...options, messageListener }) : new SimpleConsumer(options);
    await consumer.startup();
    running.set(name, consumer);
    if (kind === 'simple') void keepReceiving(name, consumer);
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, op, ...request } = JSON.parse(line);
  OPERATIONS[op](request).then(
    () => print({ id, result: {} }),
    (error) => print({ id, error: String(error) }),
  );
}
process.exit();
