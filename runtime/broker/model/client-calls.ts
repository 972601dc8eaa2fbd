import type { TryFailure } from '../../control/dead-letters.ts';
import type { Address } from '../../control/settings.ts';
import type { Located, ReadOffer } from './located.ts';
import type { SendBundle, Stored } from './send-bundle.ts';
import type { Filter, GroupSettings, TopicSettings } from './shard-state.ts';

/** The broker relays such a request to a client, and the client's answer back. The core interprets neither. */
export interface Relayed {
  readonly code: number;
  readonly remark?: string;
  readonly fields: Readonly<Record<string, string | undefined>>;
  readonly body: Uint8Array;
}

export interface QueueName {
  readonly topic: string;
  readonly queueId: number;
}

export interface GroupQueue extends QueueName {
  readonly group: string;
}

export interface SubscriptionData extends Filter {
  readonly topic: string;
  /** The version rises when the consumer subscribes anew. */
  readonly version: number;
}

export interface Pull extends GroupQueue {
  readonly offset: number;
  readonly maxCount: number;
  readonly maxBytes: number;
  /** A pull that is at the end of its queue waits this long for a message. */
  readonly holdMs: number;
  readonly commitOffset: number | undefined;
  /**
   * Without a filter, the pull uses that of this connection's last heartbeat, if its version is `filterVersion` or
   * newer.
   */
  readonly filter: Filter | undefined;
  readonly filterVersion: number;
  /** The front end can read the messages itself, if the master is in its process. */
  readonly offer?: ReadOffer;
  /** The front end could not read this many messages, which the core has located and counted as delivered. */
  readonly handedBackCount?: number;
}

/** A delivery has messages of one topic, as their log records back to back. */
export interface Delivery {
  readonly topic: string;
  readonly records: Uint8Array;
  readonly logOffsets: readonly number[];
}

export interface Pulled extends Delivery {
  readonly status: 'Found' | 'AtEnd' | 'NoneMatched' | 'OffsetMoved';
  readonly nextOffset: number;
  readonly firstOffset: number;
  readonly endOffset: number;
}

/** The master has taken the pull's offer. This has no empty records either, since those are slow to cross threads. */
export interface LocatedPull extends Omit<Pulled, 'records' | 'logOffsets'> {
  readonly located: Located;
}

export interface Pop {
  readonly group: string;
  readonly topic: string;
  readonly maxCount: number;
  readonly invisibleMs: number;
  readonly filter: Filter | undefined;
  /** This names the consumer, whose filter then counts for its group. */
  readonly clientId?: string;
  /** The messages stay invisible for as long as this client is a member of the group. */
  readonly renewFor: string | undefined;
  /** The caller uses `receipts`, and calls `confirmDelivery`. A member of release 0.1 does neither. */
  readonly confirms?: boolean;
}

export interface Popped extends Delivery {
  /** This has the number of each message's attempt, counting from 1. */
  readonly attempts: readonly number[];
  /** This has the number by which to settle each message. If a master gives none, the attempt serves as that number. */
  readonly receipts?: readonly number[];
  /** This is set if one of the messages may become a dead letter after this delivery. */
  readonly hasLastTry?: boolean;
  /** This is set if the only message is on its last try, and its consumer may have crashed during the try before. */
  readonly isSuspect?: boolean;
}

/** A receipt names one delivery of a message to a group. */
export interface LeaseReceipt {
  readonly queueId: number;
  readonly offset: number;
  /** This is the receipt's number. Members of release 0.1 pass it on under this name. */
  readonly attempt: number;
}

/** A settlement is what a consumer reports about messages that it popped. */
export interface Settlement extends GroupQueue, LeaseReceipt {
  /**
   * After `Fail` the message waits at least the retry backoff, and after `Extend` just `invisibleMs`. `Undelivered`
   * gives the attempt back.
   */
  readonly outcome: 'Ack' | 'Fail' | 'Extend' | 'DeadLetter' | 'Undelivered';
  readonly invisibleMs?: number;
  /** Sluice's own subscribers say why they have failed. */
  readonly failure?: TryFailure;
  /** These messages have the same outcome. A master of release 0.1 ignores them, and answers for the first alone. */
  readonly also?: readonly LeaseReceipt[];
}

/** A master gives this answer to a settlement that has `also`. */
export interface Settled {
  /** These are the indexes of the receipts that were refused, where 0 is the settlement's own. */
  readonly stale: readonly number[];
}

/** This names popped messages of one topic. */
export interface Deliveries {
  readonly group: string;
  readonly topic: string;
  readonly messages: readonly LeaseReceipt[];
}

export interface Membership {
  readonly group: string;
  readonly isBroadcast: boolean;
  /** The client describes itself with this text, which is only shown to administrators. */
  readonly consumeType: string;
  readonly startsFrom: string;
  readonly subscriptions: readonly SubscriptionData[];
}

/** A consumer that pops sends this as its heartbeat. */
export interface PopHeartbeat {
  readonly group: string;
  readonly clientId: string;
  /** These are all the consumer's subscriptions, if it has reported them. */
  readonly subscriptions?: readonly SubscriptionData[];
}

export interface ClientFacts {
  readonly clientId: string;
  readonly address: string;
  readonly language: string;
  readonly version: number;
}

export interface Heartbeat {
  readonly client: ClientFacts;
  readonly producerGroups: readonly string[];
  readonly memberships: readonly Membership[];
}

export interface LockRequest {
  readonly group: string;
  readonly clientId: string;
  readonly queues: readonly QueueName[];
}

export interface Retry {
  readonly group: string;
  readonly logOffset: number;
  /** A level of 0 leaves the delay to the broker, and a negative one sends the message to the dead-letter queue. */
  readonly delayLevel: number;
  readonly maxRetries: number | undefined;
  /** The message goes by this id from now on, if this is its first retry. */
  readonly originId: string;
}

export interface TransactionEnd {
  readonly producerGroup: string;
  readonly id: number;
  readonly outcome: 'Commit' | 'Rollback' | 'Unknown';
}

export interface KeyQuery {
  readonly topic: string;
  readonly key: string;
  readonly isUnique: boolean;
  readonly maxCount: number;
  readonly fromMs: number;
  readonly toMs: number;
}

export interface ShardRoute {
  readonly name: string;
  readonly address: Address;
  readonly settings: TopicSettings;
}

/** This lists the parameters and the result of each call that a producer or a consumer makes, whatever its protocol. */
export interface ClientCalls {
  send: [SendBundle, Stored];
  pull: [Pull, Pulled | LocatedPull];
  pop: [Pop, Popped];
  awaitPop: [Pick<Pop, 'group' | 'topic' | 'filter' | 'clientId'> & { readonly holdMs: number }, void];
  settle: [Settlement, Settled | undefined];
  /** The messages were written to their consumer, so this try counts. */
  confirmDelivery: [Deliveries, void];
  /** A push consumer has read the messages. A master of release 0.1 fails this call and the next two, which does no harm. */
  confirmArrival: [Deliveries & { readonly clientId: string }, void];
  doubtArrivals: [{ readonly group: string; readonly clientId: string }, void];
  /** A member has sent this consumer away, so its next connection is no sign of a lost one. */
  announceMove: [{ readonly group: string; readonly clientId: string }, void];
  attend: [PopHeartbeat, GroupSettings];
  /**
   * Returns a transaction that is due for a check, if there is one. It is for a producer to which checks cannot be
   * pushed.
   */
  takeCheck: [{ readonly topics: readonly string[] }, Delivery];
  /** Hands the answer to a request to the client that made it. */
  reply: [{ readonly clientId: string; readonly message: Relayed }, void];
  heartbeat: [Heartbeat, void];
  leave: [{ readonly clientId: string; readonly group?: string; readonly producerGroup?: string }, void];
  /** A member reports a consumer that closed its connection. It leaves the group unless it has connected again. */
  depart: [{ readonly group: string; readonly clientId: string }, void];
  checkFilter: [Filter, void];
  members: [{ readonly group: string }, string[]];
  commit: [GroupQueue & { readonly offset: number }, void];
  /** With `zeroIfYoung`, a group that has no offset starts a young queue from its beginning. */
  committed: [GroupQueue & { readonly zeroIfYoung: boolean }, number];
  /** A number in `at` is a time, and the answer is then the first message stored at or after it. */
  position: [QueueName & { readonly at: 'First' | 'End' | number }, number];
  oldestTime: [QueueName, number];
  lock: [LockRequest, QueueName[]];
  unlock: [LockRequest, void];
  retry: [Retry, void];
  endTransaction: [TransactionEnd, void];
  findByKey: [KeyQuery, Delivery];
  findByOffset: [{ readonly logOffset: number }, Delivery];
}

/** Any member answers these calls, for every shard. */
export interface NameCalls {
  /** The settings in `assumed` stand for the topic on the shards that lack it. */
  route: [{ readonly topic: string; readonly assumed?: TopicSettings }, ShardRoute[]];
  topicNames: [object, string[]];
  shards: [object, Omit<ShardRoute, 'settings'>[]];
}

/**
 * Returns an answer that makes the client pull again. The broker must not repeat a pull itself, since the offset that
 * it commits may be stale by now.
 */
export function pullAgain({ topic, offset }: Pull): Pulled {
  const offsets = { nextOffset: offset, firstOffset: 0, endOffset: offset };
  return { status: 'NoneMatched', topic, ...offsets, records: new Uint8Array(), logOffsets: [] };
}
