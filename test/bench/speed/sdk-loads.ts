// Loads on RocketMQ 5's gRPC API.
import { createHmac, randomBytes } from 'node:crypto';
import protobuf from 'protobufjs';
import { methodNamed } from '../../../dist/runtime/rocketmq/methods.js';
import { RequestCode } from '../../../runtime/broker/remoting/codes.ts';
import type { ClientKeys } from '../../support/remoting-client.ts';
import { until } from '../../support/until.ts';
import { isWholeBody, type SendPlan } from '../send-load.ts';
import { repeatFor } from '../tally.ts';
import { cleaningUp, fill, newTopic, storedCheck } from './broker-loads.ts';
import { type Broker, QUEUES } from './brokers.ts';
import type { Load } from './compare.ts';
import { openGrpc } from './grpc-pipe.ts';
import { untilQuiet } from './quiet.ts';

const BATCH = 32;
const RECEIVERS = 4;
const ALL = { type: 'TAG', expression: '*' };
/** A round ends early if it gets through its backlog. */
const BACKLOG = { eachSecond: 40_000, most: 100_000 };

/** Answers are searched for these fields, since decoding them whole would cost as much CPU as serving them. */
const Field = {
  answer: { status: 1, message: 2 },
  status: { code: 1 },
  message: { systemProperties: 3, body: 4 },
  systemProperties: { messageId: 3, receiptHandle: 12, queueId: 13, queueOffset: 14 },
  ack: { entries: 3 },
  ackEntry: { messageId: 1, receiptHandle: 2 },
};
const Code = { ok: 20_000, messageNotFound: 40_401 };
const LENGTH_DELIMITED = 2;

/** Returns a reader at the value of a message's field, if the field is there. */
function seek(message: Buffer, field: number) {
  const reader = protobuf.Reader.create(message);
  while (reader.pos < reader.len) {
    const tag = reader.uint32();
    if (tag >>> 3 === field) return reader;
    reader.skipType(tag & 7);
  }
  return undefined;
}

const bytesIn = (message: Buffer, field: number) => seek(message, field)?.bytes() as Buffer | undefined;
const numberIn = (message: Buffer, field: number) => seek(message, field)?.uint32() ?? 0;
const encode = (name: string, request: object): Buffer => methodNamed(name).requestSerialize(request);

function signatureOf({ accessKey, secretKey }: ClientKeys) {
  const date = new Date().toISOString().replaceAll(/[-:]|\.\d+/g, '');
  const signature = createHmac('sha1', secretKey).update(date).digest('hex');
  const authorization = `MQv2-HMAC-SHA1 Credential=${accessKey}, SignedHeaders=x-mq-date-time, Signature=${signature}`;
  return { 'x-mq-date-time': date, authorization };
}

async function connect(broker: Pick<Broker, 'grpcPort'>, keys?: ClientKeys) {
  const metadata = { 'x-mq-client-id': randomBytes(8).toString('hex'), 'x-mq-language': 'JAVA' };
  const pipe = await openGrpc(broker.grpcPort, {
    ...metadata,
    ...(keys && signatureOf(keys)),
    'grpc-timeout': '30S',
  });
  return {
    pipe,
    call: async (name: string, request: Uint8Array) => {
      const { path, responseDeserialize } = methodNamed(name);
      const answers = await pipe.call(path, request);
      let status;
      for (const answer of answers) if ((status = bytesIn(answer, Field.answer.status))) break;
      const code = status && numberIn(status, Field.status.code);
      if (code !== Code.ok && code !== Code.messageNotFound)
        throw new Error(
          `${name} failed: ${JSON.stringify(answers.map((it) => responseDeserialize(it).status))}`,
        );
      return answers;
    },
  };
}

/** `start` is an encoded request with the group and the topic, and `properties` are a received message's. */
function ackOf(start: Buffer, properties: Buffer) {
  const writer = protobuf.Writer.create()
    .uint32((Field.ack.entries << 3) | LENGTH_DELIMITED)
    .fork();
  for (const name of ['messageId', 'receiptHandle'] as const)
    writer
      .uint32((Field.ackEntry[name] << 3) | LENGTH_DELIMITED)
      .bytes(bytesIn(properties, Field.systemProperties[name])!);
  return Buffer.concat([start, writer.ldelim().finish()]);
}

export async function openGrpcProducer(grpcPort: number, topic: string, keys?: ClientKeys) {
  const { pipe, call } = await connect({ grpcPort }, keys);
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
  return { send, close: pipe.close };
}

export async function sendingOverGrpc(broker: Broker, inFlight: number): Promise<Load> {
  const topic = await newTopic(broker);
  const { send, close } = await openGrpcProducer(broker.grpcPort, topic);
  return {
    run: (durationMs, tally) => repeatFor(durationMs, inFlight, tally, send),
    check: storedCheck(broker, topic),
    ...cleaningUp(broker, topic, close),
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
  const { pipe, call } = await connect(broker);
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
  const ackStart = encode('AckMessage', { group, topic });
  const seen = new Set<number>();
  const acknowledge = (message: Buffer) => {
    const system = bytesIn(message, Field.message.systemProperties)!;
    const { queueId, queueOffset } = Field.systemProperties;
    const place = numberIn(system, queueOffset) * QUEUES + numberIn(system, queueId);
    if (!isWholeBody(bytesIn(message, Field.message.body)!) || seen.has(place))
      throw new Error(`message ${place} came cut or twice`);
    seen.add(place);
    return call('AckMessage', ackOf(ackStart, system));
  };
  const step = async () => {
    const messages = (await call('ReceiveMessage', receive)).flatMap(
      (it) => bytesIn(it, Field.answer.message) ?? [],
    );
    await Promise.all(messages.map(acknowledge));
    return messages.length;
  };
  // RocketMQ starts a new group at the end, so it has to come before the messages.
  await fill(broker, { topic: name, count: 1, properties });
  await step();
  let stored = 1;
  const stepInBacklog = async () => (stored - seen.size > QUEUES * RECEIVERS * BATCH ? step() : undefined);
  const refill = async (count: number) => {
    if (count <= 0) return;
    await fill(broker, { topic: name, count, properties });
    stored += count;
    await untilQuiet(broker.pids);
  };
  return {
    prepare: (durationMs) =>
      refill(
        seen.size + Math.min(BACKLOG.most, Math.ceil((BACKLOG.eachSecond * durationMs) / 1000)) - stored,
      ),
    run: (durationMs, tally) => repeatFor(durationMs, RECEIVERS, tally, stepInBacklog),
    async check() {
      using client = await broker.connect();
      const offsetIn = (queueId: number) =>
        client.offset(RequestCode.queryOffset, name, queueId, { consumerGroup: groupName });
      for (let queueId = 0; queueId < QUEUES; queueId++) {
        // A FIFO group passes over messages that wait for their turn, and its offset stays at the first of those.
        let firstUnseen = 0;
        while (seen.has(firstUnseen * QUEUES + queueId)) firstUnseen++;
        await until(async () => ((await offsetIn(queueId)) || 0) >= firstUnseen);
      }
    },
    ...cleaningUp(broker, name, pipe.close),
  };
}
