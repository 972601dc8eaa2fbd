// Loads on RocketMQ 5's gRPC API.
import { randomBytes } from 'node:crypto';
import { methodNamed } from '../../../dist/runtime/rocketmq/methods.js';
import { RequestCode } from '../../../runtime/broker/remoting/codes.ts';
import { until } from '../../support/until.ts';
import { isWholeBody, type SendPlan } from '../send-load.ts';
import { repeatFor } from '../tally.ts';
import { fill, newTopic, storedCheck } from './broker-loads.ts';
import { type Broker, QUEUES } from './brokers.ts';
import type { Load } from './compare.ts';
import { openGrpc } from './grpc-pipe.ts';

const BATCH = 32;
const RECEIVERS = 4;
const ALL = { type: 'TAG', expression: '*' };
/** More than a second of any round takes. */
const BACKLOG_EACH_SECOND = 40_000;

async function connect(broker: Broker) {
  const metadata = { 'x-mq-client-id': randomBytes(8).toString('hex'), 'x-mq-language': 'JAVA' };
  const pipe = await openGrpc(broker.grpcPort, { ...metadata, 'grpc-timeout': '30S' });
  const encode = (name: string, request: object): Buffer => methodNamed(name).requestSerialize(request);
  return {
    pipe,
    encode,
    call: async (name: string, request: object) => {
      const { path, responseDeserialize } = methodNamed(name);
      const bytes = Buffer.isBuffer(request) ? request : encode(name, request);
      const responses = (await pipe.call(path, bytes)).map((it) => responseDeserialize(it));
      const status = responses.find((it) => it.status)?.status;
      if (!['OK', 'MESSAGE_NOT_FOUND'].includes(status?.code))
        throw new Error(`${name} failed: ${JSON.stringify(status)}`);
      return responses;
    },
  };
}

export async function sendingOverGrpc(broker: Broker, inFlight: number): Promise<Load> {
  const topic = await newTopic(broker);
  const { pipe, encode, call } = await connect(broker);
  const requests = Array.from({ length: 256 }, (_, at) => {
    const systemProperties = {
      messageId: randomBytes(17).toString('hex'),
      messageType: 'NORMAL',
      bodyEncoding: 'IDENTITY',
      bornTimestamp: { seconds: Math.floor(Date.now() / 1000) },
      queueId: at % 8,
    };
    const message = { topic: { name: topic }, systemProperties, body: randomBytes(1024) };
    return encode('SendMessage', { messages: [message] });
  });
  let turn = 0;
  const send = async () => (await call('SendMessage', requests[turn++ % requests.length]!)).length;
  return {
    run: (durationMs, tally) => repeatFor(durationMs, inFlight, tally, send),
    check: storedCheck(broker, topic),
    [Symbol.asyncDispose]: async () => pipe.close(),
  };
}

/** Receives from a backlog in batches, and acknowledges each message by a call of its own, as the SDKs do. */
export async function receivingOverGrpc(
  broker: Broker,
  groupName = 'receivers',
  properties: SendPlan['properties'] = '',
): Promise<Load> {
  const name = await newTopic(broker);
  const [topic, group] = [{ name }, { name: groupName }];
  const { pipe, encode, call } = await connect(broker);
  await broker.addGroup(groupName);
  const subscription = {
    group,
    subscriptions: [{ topic, expression: ALL }],
    longPollingTimeout: { seconds: 5 },
  };
  const settings = { clientType: 'SIMPLE_CONSUMER', subscription, requestTimeout: { seconds: 3 } };
  pipe.call(methodNamed('Telemetry').path, encode('Telemetry', { settings }), true).catch(() => undefined);
  await until(pipe.hasHeard);
  const receive = encode('ReceiveMessage', {
    group,
    messageQueue: { topic, id: -1, broker: { name: 'broker-0' } },
    filterExpression: ALL,
    batchSize: BATCH,
    invisibleDuration: { seconds: 600 },
    longPollingTimeout: { seconds: 5 },
  });
  const seen = new Set<string>();
  const step = async () => {
    const messages = (await call('ReceiveMessage', receive)).flatMap(({ message }) => message ?? []);
    await Promise.all(
      messages.map(({ body, systemProperties: { messageId, receiptHandle, queueId, queueOffset } }) => {
        const place = `${queueId} ${queueOffset}`;
        if (!isWholeBody(body) || seen.has(place)) throw new Error(`message ${place} came cut or twice`);
        seen.add(place);
        return call('AckMessage', { group, topic, entries: [{ messageId, receiptHandle }] });
      }),
    );
    return messages.length;
  };
  // RocketMQ starts a new group at the end, so it has to come before the messages.
  await fill(broker, { topic: name, count: 1, properties });
  await step();
  let stored = 1;
  const refill = async (count: number) => {
    if (count > 0) await fill(broker, { topic: name, count, properties });
    stored += Math.max(0, count);
  };
  return {
    prepare: (durationMs) => refill(seen.size + (BACKLOG_EACH_SECOND * durationMs) / 1000 - stored),
    run: (durationMs, tally) => repeatFor(durationMs, RECEIVERS, tally, step),
    async check() {
      using client = await broker.connect();
      const offsetIn = (queueId: number) =>
        client.offset(RequestCode.queryOffset, name, queueId, { consumerGroup: groupName });
      const offsets = () => Promise.all([...Array(QUEUES).keys()].map(offsetIn));
      await until(async () => (await offsets()).reduce((sum, it) => sum + (it || 0), 0) >= seen.size);
    },
    [Symbol.asyncDispose]: async () => pipe.close(),
  };
}
