import { crc32 } from 'node:zlib';
import { ExpandsTooFarError, InflationBudget } from '../../grpc/compression.ts';
import type { ApiMessage, Resource, Status } from '../../rocketmq/wire.ts';
import type { ShardRoute, TransactionEnd } from '../model/client-calls.ts';
import { Refusal } from '../model/failure.ts';
import { MAX_BODY_BYTES } from '../model/message-record.ts';
import { checkSendSize } from '../model/send-bundle.ts';
import { NO_BODY } from '../remoting/frame.ts';
import { ApiRefusal, OK, nameOf, overallStatus, statusOf } from './api.ts';
import type { ClientCall } from './client-call.ts';
import type { Gateway, Sender } from './gateway.ts';
import { toMessage } from './messages.ts';
import { type SendCalls, createSendCalls } from './send-calls.ts';

const MAX_MESSAGES = 1024;
const OUTCOMES = new Map<string | undefined, TransactionEnd['outcome']>([
  ['COMMIT', 'Commit'],
  ['ROLLBACK', 'Rollback'],
]);

export function toTransactionId(shard: string, id: number): string {
  return `${shard} ${id}`;
}

/** Sends and transactions. The broker chooses the shard and the queue. */
export class Producing {
  readonly #gateway: Gateway;
  readonly #sends: SendCalls;
  #turn = 0;

  constructor(gateway: Gateway) {
    this.#gateway = gateway;
    this.#sends = createSendCalls(gateway);
  }

  async send({ messages }: { messages: readonly ApiMessage[] }, sender: Sender): Promise<object> {
    if (messages.length === 0 || messages.length > MAX_MESSAGES)
      throw new Refusal('Invalid', `a send has 1 to ${MAX_MESSAGES} messages`);
    const budget = new InflationBudget(MAX_BODY_BYTES);
    const sendOne = (message: ApiMessage): Promise<{ status: Status }> =>
      this.#sendOne(message, sender, budget).catch((error: unknown) => ({ status: statusOf(error) }));
    const entries =
      messages.length === 1
        ? [await sendOne(messages[0]!)]
        : await Promise.all(messages.map((message) => sender.call.inTurn(() => sendOne(message))));
    return { status: overallStatus(entries), entries };
  }

  async endTransaction(
    request: { topic?: Resource; transactionId?: string; resolution?: string },
    { user, call }: Sender,
  ): Promise<object> {
    const [, shard, id] = /^(\S+) (\d{1,15})$/.exec(request.transactionId ?? '') ?? [];
    if (!shard) throw new ApiRefusal('INVALID_TRANSACTION_ID', 'this broker never gave that transaction id');
    const outcome = OUTCOMES.get(request.resolution) ?? 'Unknown';
    const end = { id: Number(id), producerGroup: nameOf(request.topic, 'topic'), outcome };
    await this.#gateway.call('endTransaction', end, { user, shard, call });
    return { status: OK };
  }

  async #sendOne(
    given: ApiMessage,
    { user, bornHost, call }: Sender,
    budget: InflationBudget,
  ): Promise<{ status: Status }> {
    const topic = nameOf(given.topic, 'topic');
    const message = toMessage(given, bodyOf(given, budget, call), topic, bornHost);
    const { messageId, messageGroup, messageType } = given.systemProperties ?? {};
    const routes = await this.#gateway.route(topic, given.topic?.resourceNamespace);
    const { shard, queueId } = this.#place(topic, routes, messageGroup);
    const messages = [message];
    checkSendSize(messages);
    const bytes = message.body.length + message.properties.length;
    const stored = await this.#sends.add({ user, shard, topic }, { queueId, messages }, call, bytes);
    if (stored instanceof Error) throw stored;
    const transactionId =
      messageType === 'TRANSACTION' ? toTransactionId(shard, stored.logOffset) : undefined;
    const entry = { status: OK, messageId, transactionId, offset: stored.queueOffset };
    return entry;
  }

  #place(
    topic: string,
    routes: readonly ShardRoute[],
    messageGroup: string | undefined,
  ): { shard: string; queueId: number } {
    const open = routes.filter(({ settings }) => settings.isWritable);
    if (open.length === 0)
      throw new Refusal('Forbidden', `the topic ${topic} is closed to sends by its permission`);
    const number = messageGroup ? crc32(messageGroup) : this.#turn++;
    const { name, settings } = open[number % open.length]!;
    return {
      shard: name,
      queueId: messageGroup ? Math.floor(number / open.length) % settings.writeQueues : -1,
    };
  }
}

/** Some SDKs give zlib's format the name GZIP, and this reads both. */
function bodyOf(
  { body = NO_BODY, systemProperties }: ApiMessage,
  budget: InflationBudget,
  call: ClientCall,
): Buffer {
  const isCompressed = systemProperties?.bodyEncoding === 'GZIP';
  let plain = body;
  try {
    if (isCompressed) plain = budget.inflate(body);
    else budget.spend(body.length);
  } catch (error) {
    if (!(error instanceof ExpandsTooFarError))
      throw new ApiRefusal(
        'BAD_REQUEST',
        `the body is marked GZIP, and cannot be decompressed: ${(error as Error).message}`,
      );
    throw new ApiRefusal(
      'MESSAGE_BODY_TOO_LARGE',
      `the bodies of one send have at most ${MAX_BODY_BYTES} bytes once decompressed, counting those that fail to`,
    );
  }
  if (isCompressed && !call.enlargeRequest(plain.length))
    throw new ApiRefusal(
      'TOO_MANY_REQUESTS',
      'unanswered sends take all the memory that there is for decompressed bodies',
    );
  return plain;
}
