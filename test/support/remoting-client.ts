// A light RocketMQ client for tests and load. The stock clients in test/clients check the codec independently.
import { EventEmitter, once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { FrameSplitter } from '../../runtime/io/frame-splitter.ts';
import { RequestCode } from '../../runtime/broker/remoting/codes.ts';
import {
  type Command,
  Flag,
  MAX_FRAME_BYTES,
  decodeCommand,
  encodeCommand,
} from '../../runtime/broker/remoting/frame.ts';
import { sign } from '../../runtime/broker/remoting/signature.ts';
import { SigningKey } from '../../runtime/broker/remoting/signing-key.ts';
import { TurnBatch } from '../../runtime/io/turn-batch.ts';

export interface ClientKeys {
  accessKey: string;
  secretKey: string;
}

export interface ClientOptions {
  credentials?: ClientKeys;
  binary?: boolean;
  /** For a connection and for each request. */
  timeoutMs?: number;
  /** The certificate to trust, for TLS. */
  ca?: string;
}

type Values = Record<string, string | number | boolean>;

const signingKeys = new Map<string, SigningKey>();

export function signedFields(values: Values, body: Buffer, credentials?: ClientKeys) {
  const fields = Object.fromEntries(Object.entries(values).map(([name, value]) => [name, String(value)]));
  if (!credentials) return fields;
  fields.AccessKey = credentials.accessKey;
  return {
    ...fields,
    Signature: sign(
      fields,
      body,
      signingKeys.getOrInsertComputed(credentials.secretKey, (it) => new SigningKey(it)),
    ),
  };
}

export function toProperties(values: Values) {
  return Object.entries(values)
    .map(([name, value]) => `${name}\u0001${value}\u0002`)
    .join('');
}

export function logOffsetOf({ fields }: Command) {
  return Number.parseInt(fields.msgId!.slice(-16), 16);
}

export function sendValues(topic: string, queueId: number): Values {
  return { a: 'producers', b: topic, c: 'TBW102', d: 4, e: queueId, f: 0, g: Date.now(), h: 0, i: '' };
}

export async function dial(address: string, timeoutMs: number): Promise<Socket> {
  const { hostname, port } = new URL(`tcp://${address}`);
  const socket = connect({ host: hostname, port: Number(port), noDelay: true });
  await once(socket, 'connect', { signal: AbortSignal.timeout(timeoutMs) }).catch((error) => {
    socket.destroy();
    throw error;
  });
  return socket;
}

export class RemotingClient extends EventEmitter<{ request: [Command] }> {
  readonly socket: Socket;
  readonly #options: ClientOptions;
  readonly #waiting = new Map<number, PromiseWithResolvers<Command>>();
  readonly #output = new TurnBatch<Buffer>((frames) => this.socket.write(Buffer.concat(frames)));
  #lastOpaque = 0;

  /** `address` is `host:port`. */
  static async connect(address: string, options: ClientOptions = {}) {
    const socket = await dial(address, options.timeoutMs ?? 5000);
    const { ca } = options;
    return new RemotingClient(ca ? connectTls({ socket, ca, servername: 'localhost' }) : socket, options);
  }

  constructor(socket: Socket, options: ClientOptions) {
    super();
    this.socket = socket;
    this.#options = options;
    const splitter = new FrameSplitter(MAX_FRAME_BYTES, (frame) => {
      const command = decodeCommand(frame);
      if (command.flag & Flag.response) this.#waiting.get(command.opaque)?.resolve(command);
      else this.emit('request', command);
    });
    socket.on('data', (chunk: Buffer) => splitter.push(chunk)).on('error', () => undefined);
    socket.on('close', () =>
      this.#waiting.forEach(({ reject }) => reject(new Error('the connection closed'))),
    );
  }

  request(code: number, values: Values = {}, content: Buffer | string = ''): Promise<Command> {
    if (this.socket.destroyed) return Promise.reject(new Error('the connection closed'));
    const { binary = false, credentials, timeoutMs = 30_000 } = this.#options;
    const body = Buffer.from(content);
    const opaque = ++this.#lastOpaque;
    const response = Promise.withResolvers<Command>();
    const timer = setTimeout(() => response.reject(new Error(`request ${code} timed out`)), timeoutMs);
    this.#waiting.set(opaque, response);
    this.#output.add(
      encodeCommand(binary, opaque, 0, { code, fields: signedFields(values, body, credentials), body }),
    );
    return response.promise.finally(() => {
      clearTimeout(timer);
      this.#waiting.delete(opaque);
    });
  }

  async route(topic: string) {
    const { code, remark, body } = await this.request(RequestCode.route, {
      topic,
      acceptStandardJsonOnly: true,
    });
    if (code !== 0) throw new Error(`no route: ${code} ${remark}`);
    const { brokerDatas, queueDatas } = JSON.parse(body.toString());
    return { address: brokerDatas[0].brokerAddrs[0] as string, ...queueDatas[0] } as {
      address: string;
      readQueueNums: number;
      writeQueueNums: number;
    };
  }

  send(topic: string, queueId: number, body: Buffer | string, values: Values = {}) {
    return this.request(RequestCode.sendCompact, { ...sendValues(topic, queueId), ...values }, body);
  }

  async pull(topic: string, queueId: number, queueOffset: number, values: Values = {}) {
    const asked = {
      consumerGroup: 'readers',
      topic,
      queueId,
      queueOffset,
      maxMsgNums: 32,
      sysFlag: 0,
      ...values,
    };
    const response = await this.request(RequestCode.pull, asked);
    return {
      ...response,
      nextOffset: Number(response.fields.nextBeginOffset),
      messages: decodeMessages(response.body),
    };
  }

  /** All the messages that a queue still has. */
  async readMessages(topic: string, queueId: number) {
    const all = [];
    for (let offset = 0; ;) {
      const { code, remark, messages, nextOffset } = await this.pull(topic, queueId, offset, {
        maxMsgNums: 1024,
      });
      if (code === 19 || code === 17) return all;
      if (![0, 20, 21].includes(code)) throw new Error(`the pull failed: ${code} ${remark}`);
      all.push(...messages);
      offset = nextOffset;
    }
  }

  /** Their bodies, as text. */
  async readQueue(topic: string, queueId: number) {
    return (await this.readMessages(topic, queueId)).map(({ body }) => body.toString());
  }

  commit(consumerGroup: string, topic: string, queueId: number, commitOffset: number) {
    return this.request(RequestCode.commitOffset, { consumerGroup, topic, queueId, commitOffset });
  }

  /** The number in the answer to a request for one of a queue's offsets. */
  async offset(code: number, topic: string, queueId: number, values: Values = {}) {
    return Number((await this.request(code, { topic, queueId, ...values })).fields.offset);
  }

  /** The ids of the queues that it got. */
  async lock(
    clientId: string,
    consumerGroup: string,
    topic: string,
    queueIds: number[],
    code: number = RequestCode.lock,
  ) {
    const mqSet = queueIds.map((queueId) => ({ topic, queueId, brokerName: 'broker' }));
    const { body } = await this.request(code, {}, JSON.stringify({ consumerGroup, clientId, mqSet }));
    return JSON.parse(body.toString() || '{}').lockOKMQSet?.map(
      ({ queueId }: { queueId: number }) => queueId,
    );
  }

  heartbeat(
    clientID: string,
    groupName: string,
    subscriptionDataSet: object[] = [],
    messageModel = 'CLUSTERING',
  ) {
    const body = JSON.stringify({
      clientID,
      consumerDataSet: [{ groupName, subscriptionDataSet, messageModel }],
    });
    return this.request(RequestCode.heartbeat, {}, body);
  }

  async members(consumerGroup: string): Promise<string[]> {
    const { code, body } = await this.request(RequestCode.consumerList, { consumerGroup });
    return code === 0 ? JSON.parse(body.toString()).consumerIdList.toSorted() : [];
  }

  [Symbol.dispose]() {
    this.socket.destroy();
  }
}

const STAMP = /MSG_REGION.\w+.CLUSTER.[\w-]+.$/;

/** For IPv4 hosts. The properties are without those that the broker puts on every message. */
export function decodeMessages(bytes: Buffer) {
  const messages = [];
  for (let at = 0; at < bytes.length; at += bytes.readInt32BE(at)) {
    const topicAt = at + 88 + bytes.readInt32BE(at + 84);
    const propertiesAt = topicAt + 1 + bytes.readUInt8(topicAt) + 2;
    messages.push({
      queueOffset: Number(bytes.readBigInt64BE(at + 20)),
      logOffset: Number(bytes.readBigInt64BE(at + 28)),
      storedAtMs: Number(bytes.readBigInt64BE(at + 56)),
      reconsumeTimes: bytes.readInt32BE(at + 72),
      body: bytes.subarray(at + 88, topicAt),
      topic: bytes.toString('utf8', topicAt + 1, propertiesAt - 2),
      properties: bytes.toString('utf8', propertiesAt, at + bytes.readInt32BE(at)).replace(STAMP, ''),
    });
  }
  return messages;
}
