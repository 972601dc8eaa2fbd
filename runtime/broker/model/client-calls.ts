import type { Address } from '../../control/settings.ts';
import type { Message } from './message-record.ts';
import type { Filter, GroupSettings, TopicSettings } from './shard-state.ts';

/** A request that the broker passes on to a client, and the client's answer. Neither means anything to the core. */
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
  /** Rises when the consumer subscribes anew. */
  readonly version: number;
}

export interface Send extends QueueName {
  readonly messages: readonly Message[];
  /** How many queues to create the topic with if it is missing. With 0, it is not created. */
  readonly createQueues: number;
  /** For a send to a retry topic. Left out, it is the group's. */
  readonly maxRetries: number | undefined;
  /** The producer fetches the checks of its transactions with `takeCheck`, so none may be pushed to its connection. */
  readonly takesChecks?: boolean;
}

export interface Stored {
  /** Anything but `Acknowledged` is given only under `onTimeout: RocketMQCodes`. */
  readonly status: 'Acknowledged' | 'FlushTimeout' | 'NoReplica' | 'ReplicaTimeout';
  readonly queueId: number;
  readonly queueOffset: number;
  readonly logOffsets: readonly number[];
}

export interface Pull extends GroupQueue {
  readonly offset: number;
  readonly maxCount: number;
  readonly maxBytes: number;
  /** How long to wait at the end of the queue. */
  readonly holdMs: number;
  readonly commitOffset: number | undefined;
  /** Left out, it is the filter of this connection's last heartbeat, if that is `filterVersion` or newer. */
  readonly filter: Filter | undefined;
  readonly filterVersion: number;
}

/** Messages of one topic, as their log records back to back. */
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

export interface Pop {
  readonly group: string;
  readonly topic: string;
  readonly maxCount: number;
  readonly invisibleMs: number;
  readonly filter: Filter | undefined;
  /** The consumer, whose filter then counts for its group. */
  readonly clientId?: string;
  /** A member of the group, for as long as which the messages stay invisible. */
  readonly renewFor: string | undefined;
  /** The caller uses `receipts`, and calls `confirmDelivery`. A member of release 0.1 does neither. */
  readonly confirms?: boolean;
}

export interface Popped extends Delivery {
  /** For each message, counting from 1. */
  readonly attempts: readonly number[];
  /** For each message, the number to settle it by. Where a master gives none, that is the attempt. */
  readonly receipts?: readonly number[];
  /** Whether one of the messages may become a dead letter after this delivery. */
  readonly hasLastTry?: boolean;
}

/** Names one delivery of a message to a group. */
export interface LeaseReceipt {
  readonly queueId: number;
  readonly offset: number;
  /** The receipt's number. Members of release 0.1 pass it on under this name. */
  readonly attempt: number;
}

/** What a consumer says of messages that it popped. */
export interface Settlement extends GroupQueue, LeaseReceipt {
  /** `Fail` waits at least the retry backoff, and `Extend` just `invisibleMs`. `Undelivered` gives the attempt back. */
  readonly outcome: 'Ack' | 'Fail' | 'Extend' | 'DeadLetter' | 'Undelivered';
  readonly invisibleMs?: number;
  /** More messages with the same outcome. A master of release 0.1 ignores them, and answers for the first alone. */
  readonly also?: readonly LeaseReceipt[];
}

/** The answer to a settlement that has `also`. */
export interface Settled {
  /** The indexes of the receipts that were refused, where 0 is the settlement's own. */
  readonly stale: readonly number[];
}

/** Popped messages of one topic. */
export interface Deliveries {
  readonly group: string;
  readonly topic: string;
  readonly messages: readonly LeaseReceipt[];
}

export interface Membership {
  readonly group: string;
  readonly isBroadcast: boolean;
  /** For an administrator to read, in the client's own words. */
  readonly consumeType: string;
  readonly startsFrom: string;
  readonly subscriptions: readonly SubscriptionData[];
}

/** The heartbeat of a consumer that pops. */
export interface Attendance {
  readonly group: string;
  readonly clientId: string;
  /** All that it subscribes to, if it has said. */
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
  /** 0 leaves it to the broker, and below 0 means the dead-letter queue. */
  readonly delayLevel: number;
  readonly maxRetries: number | undefined;
  /** What the message is known by, if this is its first retry. */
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

/** For each call that a producer or a consumer makes, what it says and what it gets, in no wire format. */
export interface ClientCalls {
  send: [Send, Stored];
  pull: [Pull, Pulled];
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
  attend: [Attendance, GroupSettings];
  /** A transaction that is due for a check, if there is one, for a producer that no connection stands for. */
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
  /** `zeroIfYoung`: whether a group with no offset starts a young queue from its beginning. */
  committed: [GroupQueue & { readonly zeroIfYoung: boolean }, number];
  /** A number is a time: the answer is the first message stored at or after it. */
  position: [QueueName & { readonly at: 'First' | 'End' | number }, number];
  oldestTime: [QueueName, number];
  lock: [LockRequest, QueueName[]];
  unlock: [LockRequest, void];
  retry: [Retry, void];
  endTransaction: [TransactionEnd, void];
  findByKey: [KeyQuery, Delivery];
  findByOffset: [{ readonly logOffset: number }, Delivery];
}

/** Any member answers these, for every shard. */
export interface NameCalls {
  /** `assumed` stands for the topic on the shards that lack it. */
  route: [{ readonly topic: string; readonly assumed?: TopicSettings }, ShardRoute[]];
  topicNames: [object, string[]];
  shards: [object, Omit<ShardRoute, 'settings'>[]];
}

/** For a pull that must not be run again as it is: the offset that it commits may be stale by now. */
export function pullAgain({ topic, offset }: Pull): Pulled {
  const offsets = { nextOffset: offset, firstOffset: 0, endOffset: offset };
  return { status: 'NoneMatched', topic, ...offsets, records: new Uint8Array(), logOffsets: [] };
}
