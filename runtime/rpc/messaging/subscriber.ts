import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { type ApiMessage, SUSPECT_PROPERTY } from '../../rocketmq/wire.ts';
import { writeFailureHeader } from '../../rocketmq/failure-header.ts';
import { withIntent } from '../../rocketmq/receipts.ts';
import { backoffMs } from '../../control/backoff.ts';
import type { TryFailure } from '../../control/dead-letters.ts';
import type { SubscriptionLoad } from '../../control/report.ts';
import type { Subscription } from '../../control/settings.ts';
import { TurnBatch } from '../../io/turn-batch.ts';
import type { Message } from '../../service/index.ts';
import type { SpareWorker } from '../workers/spare-worker.ts';
import { type BrokerClient, isPassing } from './broker-client.ts';
import { IntakeMeter } from './intake-meter.ts';
import type { Quarantine, RunOutcome } from './quarantine.ts';
import type { SuspectGate } from './suspect-gate.ts';

const BATCH = 128;
/**
 * A subscriber that stops waits for its last receive, so a poll is short. Cancelling the receive instead could drop
 * an answer that is on its way, and each message in it would spend a try.
 */
const POLL_SECONDS = 1;
const ANSWER_TIMEOUT_MS = 6000;
/** A subscriber renews its own leases, since the broker's renewals end with a master, and after 3 hours. */
const LEASE = { invisibleDuration: { seconds: 30 } };
/** An abandoned message stays invisible until this pod has exited, so that it never runs in two pods at once. */
const UNTIL_EXIT = { invisibleDuration: { seconds: 3 } };
const RENEW_MS = 10_000;
const HEARTBEAT_MS = 10_000;
/** Passing failures are reported only after this many, which with their pauses outlast a failover. */
const MAX_QUIET_FAILURES = 12;
const RETRY = { firstMs: 50, maxMs: 2000 };
const SETTLE_TRIES = 10;
const MIN_PAUSE_MS = 20;
/** A receive that takes longer has waited for messages, or for the user's quota. */
const MAX_PROMPT_MS = 250;

type Received = ApiMessage & { systemProperties: { receiptHandle: string; deliveryAttempt: number } };

export interface RunResult {
  readonly outcome: RunOutcome;
  /** If the scheduler refused the message, this says when to offer it again. */
  readonly retryAfterMs?: number;
  readonly failure?: TryFailure;
}

/** A run is one offer of a message to its method. */
export interface MessageRun {
  readonly result: Promise<RunResult>;
  /** Ends the run as `NotRun` if no handler has the message yet. */
  withdraw(): void;
}

export interface SubscriberHost {
  readonly client: BrokerClient;
  readonly quarantine: Quarantine;
  readonly suspects: SuspectGate;
  /** Returns how many messages the method may have in the pod's queues and handlers. */
  window(method: string): number;
  run(method: string, message: Omit<Message, 'body'>, body: Buffer, worker?: SpareWorker): MessageRun;
  /** This is called when a subscriber's `fault` changes. */
  changed(): void;
}

/** Feeds one method from one topic. */
export class Subscriber {
  /** This says why the broker refuses the subscription, while it does. */
  fault: string | undefined;
  readonly #subscription: Subscription;
  readonly #host: SubscriberHost;
  readonly #stopping = new AbortController();
  readonly #open = new Set<Promise<void>>();
  readonly #runs = new Set<MessageRun>();
  /** These are the receipts of the messages that are waiting or running. */
  readonly #receipts = new Set<string>();
  readonly #acks = new TurnBatch<{ receiptHandle: string; done: () => void }>((acks) => {
    const entries = acks.map(({ receiptHandle }) => ({ receiptHandle }));
    for (let at = 0; at < acks.length; at += BATCH)
      void this.#settle('AckMessage', { entries: entries.slice(at, at + BATCH) }).then(() =>
        acks.slice(at, at + BATCH).forEach(({ done }) => done()),
      );
  });
  readonly #running: Promise<unknown>;
  readonly #clientId = randomUUID();
  readonly #meter = new IntakeMeter();
  /** This counts the messages that a full queue has refused. No more are fetched while there is one. */
  #waiting = 0;
  #onRoom: (() => void) | undefined;

  constructor(subscription: Subscription, host: SubscriberHost) {
    this.#subscription = subscription;
    this.#host = host;
    // Each message that waits in quarantine listens to this signal.
    setMaxListeners(0, this.#stopping.signal);
    this.#running = Promise.all([this.#keepReceiving(), this.#keepSendingHeartbeats()]);
  }

  takeLoad(): SubscriptionLoad {
    const { method, group, topic } = this.#subscription;
    // A default group's name can be longer than the broker allows, which the subscription's fault says.
    return { method, group: group.slice(0, 255), topic, clientId: this.#clientId, ...this.#meter.take() };
  }

  /** Gives back the messages that no handler has, and resolves once the others have been settled too. */
  async stop(): Promise<void> {
    this.#stopping.abort();
    for (const run of this.#runs) run.withdraw();
    this.#onRoom?.();
    await this.#running;
    await Promise.all(this.#open);
  }

  /** Gives back the messages that are still running, since the pod's exit is not their fault. */
  abandon(): void {
    for (const handle of this.#receipts)
      void this.#settle('ChangeInvisibleDuration', {
        receiptHandle: withIntent(handle, 'Undelivered'),
        ...UNTIL_EXIT,
      });
    this.#receipts.clear();
  }

  /**
   * Sends heartbeats so that the group counts this consumer. Their failures are ignored, since receives report what is
   * wrong.
   */
  async #keepSendingHeartbeats(): Promise<void> {
    const { signal } = this.#stopping;
    while (!signal.aborted) {
      this.#call('Heartbeat', { clientType: 'SIMPLE_CONSUMER' }).catch(() => undefined);
      await setTimeout(HEARTBEAT_MS, undefined, { signal }).catch(() => undefined);
    }
    this.#call('NotifyClientTermination', {}).catch(() => undefined);
  }

  async #keepReceiving(): Promise<void> {
    const { signal } = this.#stopping;
    for (let failures = 0; !signal.aborted;) {
      try {
        const startedAt = performance.now();
        if (await this.#receive()) this.#meter.fedSince(startedAt);
        failures = 0;
        this.#setFault(undefined);
      } catch (error) {
        if (signal.aborted) return;
        const { message } = error as Error;
        if (!isPassing(error)) this.#setFault(message);
        else if (failures >= MAX_QUIET_FAILURES)
          this.#setFault(
            `the broker does not serve this pod (${message}); see its status, and its spec.networkPolicy.clients`,
          );
        await setTimeout(backoffMs(RETRY, ++failures), undefined, { signal }).catch(() => undefined);
      }
    }
  }

  /** Resolves to true unless the broker had fewer messages than the pod had room for. */
  async #receive(): Promise<boolean> {
    const room = this.#waiting > 0 ? 0 : this.#host.window(this.#subscription.method) - this.#open.size;
    if (room <= 0) return this.#awaitRoom().then(() => true);
    const { topic, tags, sql } = this.#subscription;
    const request = {
      messageQueue: { topic: { name: topic } },
      filterExpression:
        sql === undefined ? { type: 'TAG', expression: tags } : { type: 'SQL', expression: sql },
      batchSize: Math.min(room, BATCH),
      ...LEASE,
      longPollingTimeout: { seconds: POLL_SECONDS },
    };
    const askedAt = performance.now();
    const responses = await this.#call<{ message?: Received }>(
      'ReceiveMessage',
      request,
      POLL_SECONDS * 1000,
    );
    const messages = responses.flatMap(({ message }) => message ?? []);
    const wasHeld = performance.now() - askedAt > MAX_PROMPT_MS;
    for (const message of messages) {
      if (SUSPECT_PROPERTY in message.userProperties) await this.#takeSuspect(message);
      else void this.#take(message);
    }
    return messages.length === request.batchSize && !wasHeld;
  }

  #take(message: Received): Promise<void> {
    const handled = this.#handle(message).finally(() => (this.#open.delete(handled), this.#onRoom?.()));
    this.#open.add(handled);
    return handled;
  }

  /** Resolves when more may be fetched. The handler sees the properties that the message has on any other try. */
  #takeSuspect(message: Received): Promise<void> {
    const { [SUSPECT_PROPERTY]: _, ...userProperties } = message.userProperties;
    const receiptHandle = withIntent(message.systemProperties.receiptHandle, 'Undelivered');
    return this.#host.suspects.pass({
      handle: () => this.#take({ ...message, userProperties }),
      giveBack: () => this.#settle('ChangeInvisibleDuration', { receiptHandle }),
    });
  }

  async #awaitRoom(): Promise<void> {
    const { promise, resolve } = Promise.withResolvers<void>();
    const timer = globalThis.setTimeout(resolve, RETRY.maxMs);
    this.#onRoom = resolve;
    await promise;
    clearTimeout(timer);
  }

  async #handle({
    topic,
    body = Buffer.alloc(0),
    userProperties,
    systemProperties: system,
  }: Received): Promise<void> {
    const { receiptHandle, messageId: id = '', tag, keys, messageGroup, deliveryAttempt: attempt } = system;
    const message = {
      id,
      topic: topic?.name ?? '',
      tag,
      keys,
      messageGroup,
      attempt,
      properties: userProperties,
    };
    let renewal: Promise<void> | undefined;
    const renew = (): void => {
      if (!this.#receipts.has(receiptHandle)) return;
      renewal ??= this.#settle('ChangeInvisibleDuration', { receiptHandle, ...LEASE }).finally(
        () => (renewal = undefined),
      );
    };
    const timer = setInterval(renew, RENEW_MS);
    this.#receipts.add(receiptHandle);
    let last: RunResult | undefined;
    const outcome = await this.#host.quarantine
      .deliver({
        method: this.#subscription.method,
        messageId: id,
        attempt,
        signal: this.#stopping.signal,
        run: async (worker) => (last = await this.#run(message, body, worker)).outcome,
      })
      .finally(() => clearInterval(timer));
    if (outcome !== 'NotRun') this.#meter.count(outcome === 'Handled' ? 'handled' : 'failed');
    const isAbandoned = !this.#receipts.delete(receiptHandle);
    await renewal;
    if (outcome === 'Handled') return new Promise((done) => this.#acks.add({ receiptHandle, done }));
    if (isAbandoned) return;
    const intent = outcome === 'NotRun' ? 'Undelivered' : 'Fail';
    await this.#settle(
      'ChangeInvisibleDuration',
      { receiptHandle: withIntent(receiptHandle, intent) },
      last?.failure,
    );
  }

  /** Offers the message to its method until a handler has had it, or the subscriber stops. */
  async #run(message: Omit<Message, 'body'>, body: Buffer, worker?: SpareWorker): Promise<RunResult> {
    const { signal } = this.#stopping;
    while (!signal.aborted) {
      const run = this.#host.run(this.#subscription.method, message, body, worker);
      this.#runs.add(run);
      const { outcome, failure, retryAfterMs = 0 } = await run.result;
      this.#runs.delete(run);
      if (outcome !== 'NotRun') return { outcome, failure };
      this.#waiting++;
      await setTimeout(Math.max(MIN_PAUSE_MS, retryAfterMs), undefined, { signal }).catch(() => undefined);
      this.#waiting--;
    }
    return { outcome: 'NotRun' };
  }

  /** Tells the broker about a message, with retries. If no try gets through, the message is delivered again. */
  async #settle(name: string, request: object, failure?: TryFailure): Promise<void> {
    const headers = failure && writeFailureHeader(failure);
    for (let tries = 1; tries <= SETTLE_TRIES; tries++) {
      const isOver = await this.#call<{ entries?: { status: { code: string } }[] }>(
        name,
        request,
        0,
        headers,
      ).then(
        ([response]) => !response!.entries?.some(({ status }) => status.code === 'HA_NOT_AVAILABLE'),
        (error: unknown) => !isPassing(error),
      );
      if (isOver) return;
      await setTimeout(backoffMs(RETRY, tries));
    }
  }

  #call<Response>(
    name: string,
    request: object,
    holdMs = 0,
    headers?: Record<string, string>,
  ): Promise<Response[]> {
    const { group, topic } = this.#subscription;
    const options = { clientId: this.#clientId, headers, timeoutMs: holdMs + ANSWER_TIMEOUT_MS };
    return this.#host.client.call(
      name,
      { group: { name: group }, topic: { name: topic }, ...request },
      options,
    );
  }

  #setFault(cause: string | undefined): void {
    const fault = cause && `the method ${this.#subscription.method} cannot subscribe: ${cause}`;
    if (fault === this.fault) return;
    this.fault = fault;
    this.#host.changed();
  }
}
