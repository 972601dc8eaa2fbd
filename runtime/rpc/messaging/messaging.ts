import { setTimeout } from 'node:timers/promises';
import { toTime } from '../../rocketmq/wire.ts';
import { backoffMs } from '../../control/backoff.ts';
import { MAX_ASKED_CONSUMERS } from '../../control/census.ts';
import { CREDENTIAL_FILES } from '../../control/pod-config.ts';
import type { SubscriptionLoad } from '../../control/report.ts';
import type { BrokerLink, Subscription } from '../../control/settings.ts';
import type { SecretValues } from '../../io/mounted-secret.ts';
import type { Publication } from '../model/messages.ts';
import { createMessageId, readPublishOptions } from '../model/publishing.ts';
import { BrokerClient, isPassing } from './broker-client.ts';
import { Quarantine, type QuarantineHost } from './quarantine.ts';
import { Subscriber, type SubscriberHost } from './subscriber.ts';
import { SuspectGate } from './suspect-gate.ts';

/** These tries and their pauses outlast a failover. */
const PUBLISH = { tries: 7, firstMs: 100, maxMs: 2000, timeoutMs: 6000 };
const MAX_OPEN_BYTES = 64 * 1024 * 1024;
const MIN_PUBLICATION_BYTES = 1024;

/** Links a pod to the broker of `spec.broker`. It runs the subscriptions, and sends what handlers publish. */
export class Messaging {
  readonly #host: SubscriberHost;
  /** Subscribers are keyed by their settings, so that a changed subscription gets a new subscriber. */
  readonly #subscribers = new Map<string, Subscriber>();
  readonly #stopping = new Map<Subscriber, Promise<void>>();
  #settings: BrokerLink | undefined;
  #keys: SecretValues = new Map();
  #openBytes = 0;
  #clash: string | undefined;

  constructor(host: Omit<SubscriberHost, 'client' | 'quarantine' | 'suspects'> & QuarantineHost) {
    const client = new BrokerClient(() => {
      if (!this.#settings) throw new Error('the operator has not said where the broker is');
      const [accessKey = '', secretKey = ''] = Object.values(CREDENTIAL_FILES).map((name) =>
        this.#keys.get(name),
      );
      return { ...this.#settings, accessKey, secretKey };
    });
    this.#host = { ...host, client, quarantine: new Quarantine(host), suspects: new SuspectGate() };
  }

  get fault(): string | undefined {
    return this.#clash ?? this.#subscribers.values().find(({ fault }) => fault)?.fault;
  }

  /** Returns what each subscriber has done since this was last called. */
  takeLoads(): SubscriptionLoad[] {
    return [...this.#subscribers.values()].map((it) => it.takeLoad()).slice(0, MAX_ASKED_CONSUMERS);
  }

  useKeys(keys: SecretValues): void {
    this.#keys = keys;
  }

  /** A method that is not served takes no messages, which would only fail. */
  configure(
    broker: BrokerLink | undefined,
    subscriptions: readonly Subscription[],
    isServed: (method: string) => boolean,
  ): void {
    this.#settings = broker;
    // Two methods with one group would share its offsets and retries, and so take each other's messages.
    const clashing = subscriptions.filter((one) =>
      subscriptions.some((other) => other !== one && other.group === one.group),
    );
    this.#clash =
      clashing[0] &&
      `the method ${clashing[0].method} subscribes with the same group as another; give each its own`;
    const served = broker ? subscriptions.filter((it) => isServed(it.method) && !clashing.includes(it)) : [];
    const wanted = new Map(served.map((subscription) => [JSON.stringify(subscription), subscription]));
    for (const [key, subscriber] of this.#subscribers) {
      if (wanted.has(key)) continue;
      this.#subscribers.delete(key);
      this.#stop(subscriber);
    }
    for (const [key, subscription] of wanted)
      if (!this.#subscribers.has(key)) this.#subscribers.set(key, new Subscriber(subscription, this.#host));
  }

  /** Sends a message, and resolves to its id, which is the same in every try. */
  async publish({ topic, body, options, carrier }: Publication): Promise<string> {
    const { properties = {}, delayMs, ...system } = readPublishOptions(options);
    const messageId = createMessageId();
    const deliveryTimestamp = delayMs === undefined ? undefined : toTime(Date.now() + delayMs);
    const systemProperties = { ...system, messageId, deliveryTimestamp, bornTimestamp: toTime(Date.now()) };
    const message = {
      topic: { name: topic },
      body: Buffer.from(body, 'latin1'),
      userProperties: { ...carrier, ...properties },
      systemProperties,
    };
    const bytes = Math.max(MIN_PUBLICATION_BYTES, body.length);
    if (this.#openBytes + bytes > MAX_OPEN_BYTES)
      throw new Error(`this pod has ${MAX_OPEN_BYTES} bytes of unanswered publications`);
    this.#openBytes += bytes;
    await this.#send(message).finally(() => (this.#openBytes -= bytes));
    return messageId;
  }

  /** Resolves once every message that the pod holds has been settled. It may be called again. */
  async stopReceiving(): Promise<void> {
    for (const subscriber of this.#subscribers.values()) this.#stop(subscriber);
    this.#subscribers.clear();
    await Promise.all(this.#stopping.values());
  }

  /** Gives back what is still running after `stopReceiving`. The pod must be about to exit. */
  abandonMessages(): void {
    for (const subscriber of this.#stopping.keys()) subscriber.abandon();
  }

  #stop(subscriber: Subscriber): void {
    const stopped = subscriber.stop().finally(() => this.#stopping.delete(subscriber));
    this.#stopping.set(subscriber, stopped);
  }

  async #send(message: object): Promise<unknown> {
    for (let tries = 1; ; tries++) {
      try {
        return await this.#host.client.call(
          'SendMessage',
          { messages: [message] },
          { ...PUBLISH, clientId: 'publisher' },
        );
      } catch (error) {
        if (tries === PUBLISH.tries || !isPassing(error)) throw error;
      }
      await setTimeout(backoffMs(PUBLISH, tries));
    }
  }
}
