import type { SubscriptionData } from '../model/client-calls.ts';
import { MAX_BODY_BYTES } from '../model/message-record.ts';
import { retryDelayMs } from '../model/delay-levels.ts';
import type { GroupSettings } from '../model/shard-state.ts';
import type { GrpcStream } from '../../grpc/stream.ts';
import { toTime } from '../../rocketmq/wire.ts';
import type { FilterExpression, Resource } from '../../rocketmq/wire.ts';
import { OK, nameOf, statusOf, toFilter } from './api.ts';
import { MAX_POLL_MS } from './consuming.ts';
import type { Gateway, Identity } from './gateway.ts';
import { messagesOf, toApiMessage } from './messages.ts';
import { toTransactionId } from './producing.ts';

const CHECK_INTERVAL_MS = 2000;
const MAX_TOPICS = 1024;
/** A topic or a subscription takes about this much memory beside its text. */
const ENTRY_BYTES = 128;
const BATCH_SIZE = 32;
const RETRY_LEVELS = 16;
const PRODUCER_BACKOFF = {
  maxAttempts: 3,
  exponentialBackoff: { initial: toTime(10), max: toTime(1000), multiplier: 2 },
};
/** An ordered consumer retries by itself, while its lease runs. Node's SDK knows only the first kind, and Python's the second. */
const ORDERED_BACKOFF = {
  ofNode: { exponentialBackoff: { initial: toTime(1000), max: toTime(8000), multiplier: 2 } },
  ofOthers: { customizedBackoff: { next: [1000, 2000, 4000, 8000].map(toTime) } },
};

export interface ClientSettings {
  readonly userAgent?: { readonly language?: string };
  readonly publishing?: { readonly topics: readonly Resource[] };
  readonly subscription?: {
    readonly group?: Resource;
    readonly subscriptions?: readonly { readonly topic?: Resource; readonly expression?: FilterExpression }[];
  };
}

/** One client's Telemetry stream. */
export interface Telemetry {
  readonly stream: GrpcStream;
  readonly identity: Identity;
  /** Whether the client had such a stream before, on a connection that has moved or was lost. */
  readonly isResumed: boolean;
  send(command: object, onWritten?: () => void): void;
}

interface Session extends Telemetry {
  isProducer?: boolean;
  /** Those whose transactions it is asked about, with their namespaces. */
  readonly topics: Map<string, string | undefined>;
  /** A consumer's, from its last settings. Each heartbeat repeats them, since the master may be a new one. */
  subscriptions?: readonly SubscriptionData[];
  /** The group that a consumer named in its first settings. */
  group?: string;
  /** The memory that its topics take, and that its last settings do. */
  readonly bytes: { topics: number; settings: number };
}

/** The Telemetry streams: clients get their settings there, and producers are asked about transactions. */
export class Sessions {
  readonly #gateway: Gateway;
  readonly #sessions = new Map<string, Session>();
  readonly #asking = new Set<string>();

  constructor(gateway: Gateway) {
    this.#gateway = gateway;
    setInterval(() => this.#checkTransactions(), CHECK_INTERVAL_MS).unref();
  }

  /** Returns the function that takes the client's settings and their size, each time that it sends them. */
  open(telemetry: Telemetry): (settings: ClientSettings, bytes: number) => void {
    const { stream, identity } = telemetry;
    const session: Session = { ...telemetry, topics: new Map(), bytes: { topics: 0, settings: 0 } };
    const key = keyOf(identity);
    this.#sessions.set(key, session);
    stream.onClose = () => this.#sessions.get(key) === session && this.#sessions.delete(key);
    // Clients open the stream again, on their new connection.
    stream.onGoAway = () => {
      this.#tellMasters('announceMove', session);
      stream.finish();
    };
    let isFirst = true;
    return (settings, bytes) => {
      if (isFirst) {
        session.group = settings.subscription?.group?.name;
        // A consumer that opens a stream anew may have lost a connection, with the answers that were on it.
        this.#tellMasters('doubtArrivals', session);
      }
      isFirst = false;
      const entries = settings.subscription?.subscriptions?.length ?? 0;
      session.bytes.settings = bytes + entries * ENTRY_BYTES;
      countMemory(session);
      stream.pause();
      void this.#answer(session, settings)
        .catch((error: unknown) => ({ status: statusOf(error) }))
        .then((command) => session.send(command, () => stream.resume()));
    };
  }

  /** Where a producer has sent transactions is forgotten with its last stream, but it goes on asking for those routes. */
  noteRoute(identity: Identity, topic: Resource | undefined): void {
    const session = this.#sessions.get(keyOf(identity));
    if (session?.isResumed && session.isProducer) this.noteTransaction(identity, topic);
  }

  /** A producer need not have named a topic at its start. */
  noteTransaction(identity: Identity, topic: Resource | undefined): void {
    const session = this.#sessions.get(keyOf(identity));
    if (!session || session.topics.size >= MAX_TOPICS) return;
    const [name, namespace] = [nameOf(topic, 'topic'), topic?.resourceNamespace];
    if (session.topics.has(name)) return;
    session.topics.set(name, namespace);
    session.bytes.topics += name.length + (namespace?.length ?? 0) + ENTRY_BYTES;
    countMemory(session);
  }

  /** Keeps a consumer in its group on every shard that answers. */
  async popHeartbeat(group: Resource | undefined, identity: Identity): Promise<GroupSettings> {
    const { user, clientId } = identity;
    const { subscriptions } = this.#sessions.get(keyOf(identity)) ?? {};
    const member = { group: nameOf(group, 'group'), clientId, subscriptions };
    const calls = this.#gateway.shards.map((shard) => this.#gateway.call('attend', member, { user, shard }));
    return Promise.any(calls).catch((error: AggregateError) => Promise.reject(error.errors[0] as Error));
  }

  async leave(group: Resource | undefined, { user, clientId }: Identity): Promise<void> {
    if (!group?.name) return;
    const member = { group: nameOf(group, 'group'), clientId };
    await Promise.allSettled(
      this.#gateway.shards.map((shard) => this.#gateway.call('leave', member, { user, shard })),
    );
  }

  #tellMasters(
    type: 'announceMove' | 'doubtArrivals',
    { group, identity: { user, clientId } }: Session,
  ): void {
    if (!group) return;
    for (const shard of this.#gateway.shards)
      this.#gateway.call(type, { group, clientId }, { user, shard }).catch(() => undefined);
  }

  async #answer(session: Session, settings: ClientSettings): Promise<object> {
    const { identity } = session;
    const { publishing, subscription } = settings;
    session.isProducer = publishing !== undefined;
    session.subscriptions = subscription?.subscriptions
      ?.slice(0, MAX_TOPICS)
      .map(({ topic, expression }) => ({
        topic: nameOf(topic, 'topic'),
        version: 0,
        ...toFilter(expression),
      }));
    for (const topic of publishing?.topics ?? []) this.noteTransaction(identity, topic);
    const own = subscription
      ? consumerSettings(settings, await this.popHeartbeat(subscription.group, identity))
      : {
          backoffPolicy: PRODUCER_BACKOFF,
          publishing: { ...publishing, maxBodySize: MAX_BODY_BYTES, validateMessageType: false },
        };
    return { status: OK, settings: { ...settings, ...own, metric: { on: false } } };
  }

  #checkTransactions(): void {
    const producers = [...this.#sessions.values()].filter(({ topics }) => topics.size > 0);
    for (const [user, sessions] of Map.groupBy(producers, ({ identity }) => identity.user)) {
      for (const shard of this.#gateway.shards) {
        const key = `${user} ${shard}`;
        if (this.#asking.has(key)) continue;
        this.#asking.add(key);
        // The next round asks again.
        void this.#passOnChecks(user, shard, sessions)
          .catch(() => undefined)
          .finally(() => this.#asking.delete(key));
      }
    }
  }

  async #passOnChecks(user: string, shard: string, all: readonly Session[]): Promise<void> {
    for (;;) {
      const sessions = all.filter(({ stream }) => !stream.isOver && !stream.isBackedUp);
      const topics = [...new Set(sessions.flatMap((it) => [...it.topics.keys()]))];
      const due = await this.#gateway.call('takeCheck', { topics }, { user, shard });
      const [prepared] = messagesOf(due);
      if (!prepared) return;
      const able = sessions.filter((it) => it.topics.has(due.topic));
      const session = able[Math.floor(Math.random() * able.length)];
      session?.send({
        recoverOrphanedTransactionCommand: {
          message: toApiMessage(prepared, {
            name: due.topic,
            resourceNamespace: session.topics.get(due.topic),
          }),
          transactionId: toTransactionId(shard, due.logOffsets[0]!),
        },
      });
    }
  }
}

function countMemory({ stream, bytes, group = '' }: Session): void {
  stream.setKeptBytes(bytes.topics + bytes.settings + group.length);
}

function keyOf({ user, clientId }: Identity): string {
  return `${user} ${clientId}`;
}

function consumerSettings(
  { subscription, userAgent }: ClientSettings,
  { isOrdered, maxRetries }: GroupSettings,
): object {
  const next = Array.from({ length: RETRY_LEVELS }, (_, retries) => toTime(retryDelayMs(retries)));
  return {
    backoffPolicy: {
      maxAttempts: maxRetries + 1,
      ...(isOrdered
        ? ORDERED_BACKOFF[userAgent?.language === 'NODE_JS' ? 'ofNode' : 'ofOthers']
        : { customizedBackoff: { next } }),
    },
    subscription: {
      ...subscription,
      fifo: isOrdered,
      receiveBatchSize: BATCH_SIZE,
      longPollingTimeout: toTime(MAX_POLL_MS),
    },
  };
}
