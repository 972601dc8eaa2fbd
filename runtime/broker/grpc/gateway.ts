import type { TryFailure } from '../../control/dead-letters.ts';
import { LRUCache } from 'lru-cache';
import type { BrokerSettings } from '../../control/settings.ts';
import type { ShardRoute } from '../model/client-calls.ts';
import { Refusal } from '../model/failure.ts';
import { UNSIGNED_USER } from '../model/messages.ts';
import type { CallType, Operation, Params, Result } from '../model/messages.ts';
import { checkTopicName, quote } from '../model/names.ts';
import { CREATED_QUEUES, withQueues } from '../model/topic-settings.ts';
import type { Caller, ClientCall } from './client-call.ts';
import type { CoreConnection } from './core-connection.ts';

const ROUTE_LIFETIME_MS = 3000;
/** No topic's name has room for a longer one. */
const MAX_NAMESPACE_LENGTH = 127;

/** Who makes a gRPC call. */
export interface Identity {
  readonly user: string;
  readonly clientId: string;
  readonly bornHost: Uint8Array;
}

export interface Sender extends Identity {
  readonly call: ClientCall;
  readonly failure?: TryFailure;
}

export interface Destination {
  readonly user: string;
  /** Left out, it is this member's. */
  readonly shard?: string;
  readonly bytes?: number;
  /** The client's call that this is part of. It is left out for work that clients share, or that outlasts their call. */
  readonly call?: Caller;
}

/** Takes calls to the master of any shard, so that clients see one broker at one address. */
export class Gateway {
  readonly settings: () => BrokerSettings;
  readonly #shared: CoreConnection;
  readonly #routes = new LRUCache<string, Promise<ShardRoute[]>>({ max: 20_000, ttl: ROUTE_LIFETIME_MS });

  /** `shared` carries the calls that belong to no one client. */
  constructor(shared: CoreConnection, settings: () => BrokerSettings) {
    this.#shared = shared;
    this.settings = settings;
  }

  get shards(): string[] {
    return this.settings().shards.map(({ name }) => name);
  }

  async call<Type extends CallType>(
    type: Type,
    params: Params<Type>,
    { user, shard, bytes = 0, call }: Destination,
  ): Promise<Result<Type>> {
    if (shard !== undefined && !this.settings().shards.some(({ name }) => name === shard))
      throw new Refusal('NotFound', `the cluster has no shard ${quote(shard)}`);
    const operation = { type, ...params } as Operation;
    const request = { operation, user, shard, bytes, deadlineMs: call?.deadlineMs };
    const answer = await (call ? call.askCore(request) : this.#shared.ask(request));
    if (answer.type === 'failure') throw Refusal.of(answer);
    return answer.value as Result<Type>;
  }

  /** Calls that overlap get the same promise, so they go on in the order that they came. */
  route(topic: string, namespace: string | undefined): Promise<ShardRoute[]> {
    const prefix = namespace?.slice(0, MAX_NAMESPACE_LENGTH) ?? '';
    // With the length in it, no other two texts have this key. So a topic that is known has passed the check.
    const key = `${prefix.length} ${prefix}${topic}`;
    const known = this.#routes.get(key);
    if (known) return known;
    checkTopicName(topic);
    const route = this.#findRoute(topic, prefix);
    this.#routes.set(key, route);
    route.catch(() => this.#routes.delete(key));
    return route;
  }

  /** A client that means the topic with its namespace as a prefix would otherwise make another, and miss its messages. */
  async #findRoute(topic: string, namespace: string): Promise<ShardRoute[]> {
    const prefixed = `${namespace}%${topic}`;
    if (namespace && !(await this.#exists(topic)) && (await this.#exists(prefixed)))
      throw new Refusal(
        'Invalid',
        `there is a topic ${prefixed} but no topic ${topic}, and a gRPC client's namespace has no part in a name; ` +
          `write the full names of its topics and groups, or declare ${topic} with a Topic resource`,
      );
    const assumed = this.settings().autoCreateTopics ? withQueues(CREATED_QUEUES) : undefined;
    return this.call('route', { topic, assumed }, { user: UNSIGNED_USER });
  }

  async #exists(topic: string): Promise<boolean> {
    try {
      await this.call('route', { topic }, { user: UNSIGNED_USER });
      return true;
    } catch (error) {
      if (error instanceof Refusal && error.failure.cause === 'NoTopic') return false;
      throw error;
    }
  }
}
