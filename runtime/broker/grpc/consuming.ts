import type { Arrival, Settlement } from '../model/client-calls.ts';
import { retryTopic } from '../model/names.ts';
import type { StoredMessage } from '../model/message-record.ts';
import { Property, findProperty } from '../model/properties.ts';
import { ApiRefusal, OK, nameOf, overallStatus, statusOf, toFilter, toMs, toTime } from './api.ts';
import type { FilterExpression, Resource, Time } from './api.ts';
import type { Gateway, Sender } from './gateway.ts';
import { messagesOf, toApiMessage } from './messages.ts';
import { readReceipt, writeReceipt } from './receipts.ts';
import { Receiving } from './receiving.ts';

const MAX_INVISIBLE_MS = 12 * 3_600_000;
const MIN_INVISIBLE_MS = 1000;
/** A push consumer's messages come again this long after a failover, or after it has left. */
const RENEWED_LEASE_MS = 30_000;
export const MAX_POLL_MS = 20_000;
/** So that the answer is there before the client's deadline. */
const DEADLINE_MARGIN_MS = 500;
const MAX_ACKS = 1024;
/** Of one receive's bodies, once decompressed. The last may go past it. */
const MAX_ANSWER_BYTES = 4 * 1024 * 1024;

export interface ReceiveRequest {
  readonly group?: Resource;
  readonly messageQueue?: { readonly topic?: Resource };
  readonly filterExpression?: FilterExpression;
  readonly batchSize?: number;
  readonly invisibleDuration?: Time;
  readonly autoRenew?: boolean;
  readonly longPollingTimeout?: Time;
}

interface ReceiveCall {
  readonly deadlineMs: number;
  readonly gone: AbortSignal;
  /** This thread is about to close its connections. */
  readonly closing: AbortSignal;
  /** Resolves after the answer is written, to whether the client got it. */
  hasArrived(): Promise<boolean>;
}

interface ByReceipt {
  readonly group?: Resource;
  readonly topic?: Resource;
  readonly receiptHandle?: string;
}

/** Receives, and what consumers then say of each message. */
export class Consuming {
  readonly #gateway: Gateway;
  readonly #receiving: Receiving;

  constructor(gateway: Gateway) {
    this.#gateway = gateway;
    this.#receiving = new Receiving(gateway);
  }

  /** Resolves to the responses of the stream. */
  async receive(request: ReceiveRequest, sender: Sender, call: ReceiveCall): Promise<object[]> {
    const { group: groupName, messageQueue: { topic: topicName } = {}, autoRenew = false } = request;
    const [group, topic] = [nameOf(groupName, 'group'), nameOf(topicName, 'topic')];
    const invisibleMs = autoRenew
      ? RENEWED_LEASE_MS
      : readInvisible(request.invisibleDuration, MIN_INVISIBLE_MS);
    const pollMs = Math.min(
      request.longPollingTimeout ? toMs(request.longPollingTimeout) : Infinity,
      MAX_POLL_MS,
      call.deadlineMs - Date.now() - DEADLINE_MARGIN_MS,
    );
    const pop = {
      group,
      topic,
      invisibleMs,
      maxCount: Math.max(1, request.batchSize ?? 1),
      filter: toFilter(request.filterExpression),
      clientId: sender.clientId,
      renewFor: autoRenew ? sender.clientId : undefined,
    };
    await this.#gateway.route(topic, topicName?.resourceNamespace);
    const signal = AbortSignal.any([
      AbortSignal.timeout(Math.max(0, Math.floor(pollMs))),
      call.gone,
      call.closing,
    ]);
    const popped = await this.#receiving.receive(pop, sender.user, signal);
    if (!popped) return [{ status: { code: 'MESSAGE_NOT_FOUND', message: 'no new message' } }];
    const place = {
      intent: autoRenew ? 'Fail' : 'Extend',
      isRetry: popped.topic !== topic,
      shard: popped.shard,
    } as const;
    const topicOf = ({ properties }: StoredMessage): string =>
      (popped.topic !== topic && findProperty(properties.toString(), Property.retryTopic)) || topic;
    let room = call.gone.aborted ? 0 : MAX_ANSWER_BYTES;
    const given: Arrival['messages'][number][] = [];
    const responses = messagesOf(popped).flatMap((stored, at) => {
      const [{ queueId, queueOffset: offset }, attempt] = [stored, popped.attempts[at]!];
      const receiptHandle = writeReceipt({ ...place, queueId, offset, attempt });
      if (room <= 0) {
        this.#settle({ group: groupName, topic: topicName, receiptHandle }, sender, 'Undelivered').catch(
          () => undefined,
        );
        return [];
      }
      const extra = { receiptHandle, deliveryAttempt: attempt, invisibleDuration: toTime(invisibleMs) };
      const message = toApiMessage(stored, { ...topicName, name: topicOf(stored) }, extra);
      room -= message.body.length;
      given.push({ queueId, offset, attempt });
      return { message };
    });
    if (autoRenew) {
      const arrival = { group, topic: popped.topic, clientId: sender.clientId, messages: given };
      this.#confirm(call, arrival, { user: sender.user, shard: popped.shard }).catch(() => undefined);
    }
    return [{ status: OK }, ...responses, { deliveryTimestamp: toTime(Date.now()) }];
  }

  async ack(
    request: ByReceipt & { entries: readonly { receiptHandle?: string }[] },
    sender: Sender,
  ): Promise<object> {
    if (request.entries.length > MAX_ACKS)
      throw new ApiRefusal('BAD_REQUEST', `a request acknowledges at most ${MAX_ACKS} messages`);
    const entries = await Promise.all(
      request.entries.map(async (entry) => ({
        ...entry,
        status: await this.#settle({ ...request, ...entry }, sender, 'Ack').then(() => OK, statusOf),
      })),
    );
    return { status: overallStatus(entries), entries };
  }

  /** From a push consumer this reports a failure, and the broker sees to the backoff that some SDKs leave out. */
  async changeInvisible(request: ByReceipt & { invisibleDuration?: Time }, sender: Sender): Promise<object> {
    const { receiptHandle, invisibleDuration } = request;
    await this.#settle(request, sender, undefined, readInvisible(invisibleDuration, 0));
    return { status: OK, receiptHandle };
  }

  async deadLetter(request: ByReceipt, sender: Sender): Promise<object> {
    await this.#settle(request, sender, 'DeadLetter');
    return { status: OK };
  }

  /** The master renews these leases for longer once it has heard this. */
  async #confirm(call: ReceiveCall, arrival: Arrival, to: { user: string; shard: string }): Promise<void> {
    if (await call.hasArrived()) await this.#gateway.call('confirmArrival', arrival, to);
  }

  async #settle(
    request: ByReceipt,
    { user }: Sender,
    outcome: Settlement['outcome'] | undefined,
    invisibleMs?: number,
  ): Promise<void> {
    const receipt = readReceipt(request.receiptHandle ?? '');
    if (!receipt)
      throw new ApiRefusal('INVALID_RECEIPT_HANDLE', 'this broker never gave that receipt handle');
    const { intent, isRetry, shard, ...place } = receipt;
    const group = nameOf(request.group, 'group');
    const topic = isRetry ? retryTopic(group) : nameOf(request.topic, 'topic');
    await this.#gateway.call(
      'settle',
      { group, topic, ...place, outcome: outcome ?? intent, invisibleMs },
      { user, shard },
    );
  }
}

function readInvisible(duration: Time | undefined, minMs: number): number {
  const ms = toMs(duration);
  if (ms >= minMs && ms <= MAX_INVISIBLE_MS) return ms;
  throw new ApiRefusal(
    'ILLEGAL_INVISIBLE_TIME',
    `the invisible time must be from ${minMs} ms to 12 h, and is ${ms} ms`,
  );
}
