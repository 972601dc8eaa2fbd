import { setTimeout as sleep } from 'node:timers/promises';
import { SUSPECT_PROPERTY, toMs, toTime } from '../../rocketmq/wire.ts';
import type { ApiMessage, FilterExpression, Resource, Time } from '../../rocketmq/wire.ts';
import type { LeaseReceipt, Pop, Settlement } from '../model/client-calls.ts';
import { Refusal } from '../model/failure.ts';
import type { StoredMessage } from '../model/message-record.ts';
import { Property, findProperty } from '../model/properties.ts';
import { ApiRefusal, OK, nameOf, toFilter } from './api.ts';
import type { ClientCall } from './client-call.ts';
import type { Gateway, Sender } from './gateway.ts';
import { messagesOf, toApiMessage, workOf } from './messages.ts';
import { leaseOf, namesOf, readReceipt, writeReceipt } from './receipts.ts';
import type { ByReceipt } from './receipts.ts';
import { Receiving } from './receiving.ts';
import type { Received } from './receiving.ts';
import { settleAll } from './settling.ts';

const MAX_INVISIBLE_MS = 12 * 3_600_000;
const MIN_INVISIBLE_MS = 1000;
/** A push consumer's messages come again this long after a failover, or after it has left. */
const RENEWED_LEASE_MS = 30_000;
export const MAX_POLL_MS = 20_000;
/** A poll ends this long before the client's deadline, so that a pop which is under way can still be answered. */
const POLL_MARGIN_MS = 500;
/** An answer that is written later than this before the client's deadline may not be read in time. */
const ANSWER_MARGIN_MS = 100;
/** It bounds a receive whose client has set no deadline. */
const MAX_RECEIVE_MS = 60_000;
/** A consumer that has waited longer than this may have stopped reading meanwhile. */
const RECENTLY_HEARD_MS = 1000;
const MAX_PING_MS = 5000;
/** It bounds one receive's bodies, once they are decompressed. The last body may go past it. */
const MAX_ANSWER_BYTES = 4 * 1024 * 1024;
/** With its properties, a body above this size may pass 4 MiB, which is as much as Node's SDK takes in one message. */
const LARGE_BODY_BYTES = 4 * 1024 * 1024 - 128 * 1024;
const NO_MESSAGE = [{ status: { code: 'MESSAGE_NOT_FOUND', message: 'no new message' } }];

export interface ReceiveRequest {
  readonly group?: Resource;
  readonly messageQueue?: { readonly topic?: Resource };
  readonly filterExpression?: FilterExpression;
  readonly batchSize?: number;
  readonly invisibleDuration?: Time;
  readonly autoRenew?: boolean;
  readonly longPollingTimeout?: Time;
}

/** The messages that were put in one receive's answer. */
interface Answered {
  readonly received: Received;
  readonly receipts: readonly LeaseReceipt[];
  /** Those of the receipts whose messages a client may refuse for their size. */
  readonly large: readonly LeaseReceipt[];
}

/** Serves receives, and the calls by which consumers settle the messages that they do not acknowledge. */
export class Consuming {
  readonly #gateway: Gateway;
  readonly #receiving: Receiving;

  constructor(gateway: Gateway) {
    this.#gateway = gateway;
    this.#receiving = new Receiving(gateway);
  }

  /** Resolves to the responses of the stream. */
  async receive(request: ReceiveRequest, sender: Sender): Promise<object[]> {
    const { group: groupName, messageQueue: { topic: topicName } = {}, autoRenew = false } = request;
    const [group, topic] = [nameOf(groupName, 'group'), nameOf(topicName, 'topic')];
    const invisibleMs = autoRenew
      ? RENEWED_LEASE_MS
      : readInvisible(request.invisibleDuration, MIN_INVISIBLE_MS);
    const pop = {
      group,
      topic,
      invisibleMs,
      maxCount: Math.max(1, request.batchSize ?? 1),
      filter: toFilter(request.filterExpression),
      clientId: sender.clientId,
      renewFor: autoRenew ? sender.clientId : undefined,
      confirms: true,
    };
    // Once the connection has gone, no ping could show that a push consumer's messages arrived.
    if (autoRenew && sender.call.leaving.aborted) return NO_MESSAGE;
    await this.#gateway.route(topic, topicName?.resourceNamespace);
    const pollMs = request.longPollingTimeout ? toMs(request.longPollingTimeout) : Infinity;
    const received = await this.#poll(pop, sender, pollMs);
    if (!received) return NO_MESSAGE;
    const isRetry = received.topic !== topic;
    const { shard, attempts } = received;
    const intent = autoRenew ? 'Fail' : 'Extend';
    const topicOf = ({ properties }: StoredMessage): Resource | undefined => {
      const name = isRetry && findProperty(properties.toString(), Property.retryTopic);
      return name ? { ...topicName, name } : topicName;
    };
    const messages = messagesOf(received);
    const receipts = receiptsOf(received, messages);
    const invisibleDuration = toTime(invisibleMs);
    const responses: object[] = [];
    const large: LeaseReceipt[] = [];
    await sender.call.inTurn(() => {
      let room = MAX_ANSWER_BYTES;
      for (const [at, stored] of messages.entries()) {
        if (room <= 0) break;
        const { queueId, offset, attempt } = receipts[at]!;
        const receiptHandle = writeReceipt({ intent, isRetry, shard, queueId, offset, attempt });
        const lease = { receiptHandle, deliveryAttempt: attempts[at]!, invisibleDuration };
        const message = toApiMessage(stored, topicOf(stored), lease);
        room -= workOf(message);
        responses.push({ message: received.isSuspect ? markSuspect(message) : message });
        if (message.body.length > LARGE_BODY_BYTES) large.push(receipts[at]!);
      }
    });
    this.#giveBack(pop, sender, received, receipts.splice(responses.length));
    // If this fails, the try does not count, and the message comes again when its lease ends.
    this.#confirm(pop, sender, { received, receipts, large }).catch(() => undefined);
    return [{ status: OK }, ...responses, { deliveryTimestamp: toTime(Date.now()) }];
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

  /** Resolves only to messages that can still be written to a consumer which reads. Any others are given back. */
  async #poll(pop: Pop, sender: Sender, pollMs: number): Promise<Received | undefined> {
    const { call } = sender;
    const startedMs = performance.now();
    const leftMs = Math.min((call.deadlineMs ?? Infinity) - startedMs, MAX_RECEIVE_MS);
    const [pollEnd, callEnd] = [new AbortController(), new AbortController()];
    const endPoll = (): void => pollEnd.abort();
    const endCall = (): void => (pollEnd.abort(), callEnd.abort());
    const lastMs = leftMs - Math.min(ANSWER_MARGIN_MS, leftMs / 10);
    const timers = [
      setTimeout(endPoll, Math.max(0, Math.min(pollMs, MAX_POLL_MS, leftMs - POLL_MARGIN_MS))),
      setTimeout(endCall, Math.max(0, lastMs)),
    ];
    call.onGone = endCall;
    call.leaving.addEventListener('abort', endPoll);
    if (call.isGivenUp) endCall();
    if (call.leaving.aborted) endPoll();
    const giveBack = (late: Received): void => this.#giveBack(pop, sender, late, receiptsOf(late));
    try {
      const signals = { pollEnd: pollEnd.signal, callEnd: callEnd.signal };
      const received = await this.#receiving.receive({ pop, user: sender.user, call, ...signals, giveBack });
      if (!received) return undefined;
      // A socket takes a small answer whether or not anyone reads it, so a consumer must show that it reads before a
      // message's later tries are spent on it.
      const isRisky = received.hasLastTry || received.attempts.some((attempt) => attempt > 1);
      const needsPing = isRisky || performance.now() - startedMs > RECENTLY_HEARD_MS;
      const reads = !needsPing || (await answersPing(call, pop.invisibleMs, callEnd.signal));
      if (reads && !call.isGivenUp && performance.now() - startedMs < lastMs) return received;
      giveBack(received);
      throw new Refusal(
        'Unavailable',
        'the messages were given back, since they would not have been read in time',
      );
    } finally {
      timers.forEach(clearTimeout);
      call.onGone = undefined;
      call.leaving.removeEventListener('abort', endPoll);
    }
  }

  /** A try counts once its answer has left, even if the consumer then crashes before it says anything. */
  async #confirm(pop: Pop, sender: Sender, answered: Answered): Promise<void> {
    const { received, receipts } = answered;
    const deliveries = { group: pop.group, topic: received.topic, messages: receipts };
    const to = { user: sender.user, shard: received.shard };
    const { call } = sender;
    if (!(await call.hasLeft())) return this.#settleUnread(pop, sender, answered);
    const arrived = pop.renewFor === undefined ? undefined : hasArrived(call);
    if (received.receipts) await this.#gateway.call('confirmDelivery', deliveries, to);
    // The master renews a push consumer's leases for longer once it has heard this.
    if (await arrived)
      await this.#gateway.call('confirmArrival', { ...deliveries, clientId: sender.clientId }, to);
  }

  /**
   * A client cancels its call at a message that is too large for it. That spends a try of the message, which would
   * otherwise come again for ever and spoil every answer.
   */
  async #settleUnread(pop: Pop, sender: Sender, { received, receipts, large }: Answered): Promise<void> {
    const { user, call } = sender;
    const { group, invisibleMs } = pop;
    const wasAwaited = large.length > 0 && isBeforeDeadline(call);
    const refused = wasAwaited && (await answersPing(call, invisibleMs)) ? large : [];
    const unread = receipts.filter((receipt) => !refused.includes(receipt));
    this.#giveBack(pop, sender, received, unread);
    if (refused.length === 0) return;
    const settlement =
      pop.renewFor === undefined
        ? ({ outcome: 'Extend', invisibleMs } as const)
        : ({ outcome: 'Fail' } as const);
    const { topic, shard } = received;
    await settleAll(this.#gateway, { group, topic, ...settlement }, refused, { user, shard });
  }

  /** If this fails the messages come again when their leases end, and the try still does not count. */
  #giveBack(
    { group }: Pop,
    { user }: Sender,
    { topic, shard }: Received,
    receipts: readonly LeaseReceipt[],
  ): void {
    if (receipts.length > 0)
      void settleAll(this.#gateway, { group, topic, outcome: 'Undelivered' }, receipts, { user, shard });
  }

  async #settle(
    request: ByReceipt,
    { user, call, failure }: Sender,
    outcome: Settlement['outcome'] | undefined,
    invisibleMs?: number,
  ): Promise<void> {
    const receipt = readReceipt(request.receiptHandle);
    const { intent, shard } = receipt;
    await this.#gateway.call(
      'settle',
      { ...namesOf(request, receipt), ...leaseOf(receipt), outcome: outcome ?? intent, invisibleMs, failure },
      { user, shard, call },
    );
  }
}

/** For an answer that has left: whether the client read all of it while it still waited for it. */
async function hasArrived(call: ClientCall): Promise<boolean> {
  return (await call.ping()) && isBeforeDeadline(call);
}

function isBeforeDeadline(call: ClientCall): boolean {
  return performance.now() < (call.deadlineMs ?? Infinity) - ANSWER_MARGIN_MS;
}

async function answersPing(call: ClientCall, invisibleMs: number, callEnd?: AbortSignal): Promise<boolean> {
  const answered = new AbortController();
  const signal = callEnd ? AbortSignal.any([answered.signal, callEnd]) : answered.signal;
  const timedOut = sleep(Math.min(invisibleMs, MAX_PING_MS), false, { signal }).catch(() => false);
  return Promise.race([call.ping(), timedOut]).finally(() => answered.abort());
}

function receiptsOf(received: Received, messages = messagesOf(received)): LeaseReceipt[] {
  const numbers = received.receipts ?? received.attempts;
  return messages.map(({ queueId, queueOffset }, at) => ({
    queueId,
    offset: queueOffset,
    attempt: numbers[at]!,
  }));
}

function markSuspect(message: Pick<ApiMessage, 'userProperties'>): object {
  return { ...message, userProperties: { ...message.userProperties, [SUSPECT_PROPERTY]: 'true' } };
}

function readInvisible(duration: Time | undefined, minMs: number): number {
  const ms = toMs(duration);
  if (ms >= minMs && ms <= MAX_INVISIBLE_MS) return ms;
  throw new ApiRefusal(
    'ILLEGAL_INVISIBLE_TIME',
    `the invisible time must be from ${minMs} ms to 12 h, and is ${ms} ms`,
  );
}
