import type { Tombstone } from '../../control/report.ts';
import { DEFAULT_MAX_RETRIES } from '../../control/settings.ts';
import type { OffsetSet } from './offset-set.ts';
import type { Extent } from './record.ts';
import type { Deferral } from './message-record.ts';

export const VOLUME_FORMAT = 2;
export const MAX_QUEUES_PER_TOPIC = 1024;
/** One offset adds about this many bytes to the state. */
export const OFFSET_BYTES = 16;

/**
 * A master applies each record twice. Writes are decided on the `Appended` view, which has every record in its log.
 * Consumers see the `Acknowledged` view, which no failover can take back.
 */
export type View = 'Appended' | 'Acknowledged';

/** This key exists only for the compiler, which keeps the two views apart by it. */
declare const view: unique symbol;

export type AppendedState = ShardState<'Appended'>;
export type AppendedQueue = Queue<'Appended'>;
export type AcknowledgedState = ShardState<'Acknowledged'>;
export type AcknowledgedQueue = Queue<'Acknowledged'>;

export interface Queue<V extends View = View> {
  readonly [view]?: V;
  readonly topicId: number;
  readonly queueId: number;
  /** This is the queue offset of the oldest message that is kept. */
  first: number;
  /** The next message gets this queue offset. */
  length: number;
  /** The records from `first` on take this many bytes. */
  bytes: number;
}

export interface TopicSettings {
  /** Routes list `readQueues` queues for consumers, and `writeQueues` for producers. */
  readonly readQueues: number;
  readonly writeQueues: number;
  readonly isReadable: boolean;
  readonly isWritable: boolean;
  /** This is RocketMQ's `message.type` attribute. */
  readonly messageType?: string;
  /** Its Topic last declared this, so that the loss of the resource shortens no message's life. */
  readonly retentionMs?: number;
}

/** This counts a topic's live records: the messages in its queues, its pending timers and its open transactions. */
export interface Usage {
  records: number;
  bytes: number;
  /** This many of the records and bytes are pending timers. */
  timers: number;
  timerBytes: number;
  /** This is the largest record that the topic has had since it was last empty. */
  largestBytes: number;
}

export interface Topic<V extends View = View> {
  /** An id is never used again, so that a deleted topic's messages do not come back under its name. */
  readonly id: number;
  readonly name: string;
  /** The record that created the topic ends at this log offset. A state that 0.1.0 wrote lacks it. */
  readonly createdAt?: number;
  /**
   * This user's client created the topic as a side effect, so the topic counts against that user's share of the state.
   */
  readonly creator?: string;
  settings: TopicSettings;
  /** A retry or dead-letter topic lists here the topics that its messages were copied from. */
  sources?: readonly string[];
  /** The other shards have yet to say which groups read this topic there. */
  awaitsGroups?: boolean;
  /** A deleted topic had the same name, so consumers may still come with offsets in that one. */
  isRemade?: boolean;
  /** Its queues' `bytes` leave out the messages that were stored in format 1. */
  isUnmeasured?: boolean;
  readonly usage: Usage;
  /** This is the id of the topic's newest timer. */
  lastTimerId?: number;
  /** A purge has ended the timers whose ids are below this. Each is dropped when it comes due. */
  timersPurgedBefore?: number;
  /** This counts the messages that were deleted while a group had yet to consume them, or while there was no group. */
  expired?: number;
  /** This has every queue that the topic has ever had. */
  readonly queues: Queue<V>[];
}

export interface Filter {
  readonly language: 'Tag' | 'Sql';
  readonly expression: string;
}

export interface LoggedFilter extends Filter {
  /** This is the client id of one member that uses the filter. */
  readonly member: string;
  /** This is the highest version that a member's subscription had when it took this filter. */
  readonly version: number;
}

export type ByQueue<Value> = Record<number, Value>;

/** A lease stands for a popped message that is not yet settled. */
export interface Lease {
  readonly offset: number;
  readonly untilMs: number;
  /** The lease was given for this long, which bounds it on a master whose clock differs. */
  readonly forMs?: number;
  /**
   * The count is 0 while the message waits behind another of its message group, or for a member whose filter it
   * matches.
   */
  readonly attempts: number;
  /** No consumer is known to have been given the latest attempt. */
  readonly isUnconfirmed?: boolean;
  /** This many of the earlier attempts were never confirmed. They do not count against `maxRetries`. */
  readonly unseen?: number;
  /** The consumer has failed on the latest attempt, and the message waits for the next. */
  readonly hasFailed?: boolean;
  /** This is the number in the latest attempt's receipt. */
  readonly receipt?: number;
  /** The key is the message group. Of the leases with one key, only the oldest is delivered. */
  readonly key?: string;
}

/**
 * A cursor says how far a group has popped a queue. Its leases are in the order of their offsets, all before `next`.
 */
export interface Cursor {
  next: number;
  readonly leases: Lease[];
  lookahead?: Lookahead;
}

/**
 * A lookahead has what was popped beyond a cursor that has stopped at a message group which has to wait. Release 0.1
 * ignores it. Without it, the messages from the cursor on are delivered again, and none is skipped.
 */
export interface Lookahead {
  /** The version is the log offset of the lookahead's latest change. */
  readonly version: number;
  /** The cursor's `next` had this value at the latest change. */
  readonly from: number;
  readonly next: number;
  readonly leases: Lease[];
  /** Each bookmark has a message group that was passed over, and the offset from which its messages have no lease. */
  readonly bookmarks: readonly (readonly [messageGroup: string, offset: number])[];
}

/** A subscription is one group's use of one topic. */
export interface Subscription {
  /** A group that only commits offsets has no mode. `Dropped` means that its members now subscribe to other topics. */
  mode?: 'Shared' | 'Broadcast' | 'Dropped';
  /** This lists the different filters of the group's members, unless they all take every message. */
  filters?: readonly LoggedFilter[];
  /** This is the first SQL expression among `filters`. It is all that release 0.1 logs and reads of them. */
  sql?: string;
  readonly offsets: ByQueue<number>;
  /** An administrator has set these offsets, and the consumer has yet to hear of them. */
  readonly resets: ByQueue<number>;
  /** This has the client id that holds each queue's lock. */
  readonly locks: ByQueue<string>;
  popped?: ByQueue<Cursor>;
  /** These dead letters lie after the offset of the group that redrives, and were picked out of their turn. */
  redriven?: OffsetSet;
}

export interface GroupSettings {
  readonly canConsume: boolean;
  readonly canBroadcast: boolean;
  /** Messages with no message group are popped in the order of their queue, and the SDKs consume one at a time. */
  readonly isOrdered: boolean;
  /** Not even the messages of one message group are popped in order. */
  readonly isUnordered?: boolean;
  readonly maxRetries: number;
  /** `maxRetries` also holds for consumers that name a limit of their own. */
  readonly overridesClients?: boolean;
}

export interface Group {
  readonly name: string;
  /** The record that created the group ends at this log offset. A state that 0.1.0 wrote lacks it. */
  readonly createdAt?: number;
  /** The group counts against this user's share of the state, until it is declared or given settings. */
  creator?: string;
  settings: GroupSettings;
  /** Subscriptions are keyed by topic name. */
  readonly subscriptions: Map<string, Subscription>;
  /** Members are known by their client ids. */
  readonly members: Set<string>;
  /** This counts the messages that were deleted before the group had consumed them. */
  expired: number;
  /** The group has had no consumer since this time. It is logged a little ahead, so it can be in the future. */
  activeUntilMs?: number;
}

/**
 * A prepared message (RocketMQ's half message) belongs to an open transaction. `dueMs` is the time of its next check.
 */
export interface PreparedMessage extends Deferral, Extent {
  readonly producerGroup: string;
  readonly topicId: number;
  readonly storedAtMs: number;
  readonly user: string;
  readonly checks: number;
  /** The producer committed the transaction while the disk had no room. */
  readonly isCommitted?: boolean;
}

/** A segment is the part of the log that goes into one file. */
export interface Segment {
  readonly offset: number;
  readonly atMs: number;
  /** The checksum of the segment's first record. */
  readonly checksum: number;
}

/** A range of log offsets. */
export interface LogRange {
  readonly start: number;
  readonly end: number;
}

/** The shard's time had reached `fromMs` when it went on from `toMs`. What was stored by then is `shiftMs` less old. */
export interface TimeBreak {
  readonly fromMs: number;
  readonly toMs: number;
  readonly shiftMs: number;
}

/**
 * The state is the result of applying a log. It is the same on every replica, and does not grow with messages or
 * timers.
 */
export interface ShardState<V extends View = View> {
  /** Every record before this offset is applied. */
  appliedOffset: number;
  /** The log has no record of a later volume format than this. */
  format: number;
  /** Records are appended to this segment. */
  segment: Segment;
  /** The last whole snapshot, from the start of its segment. Only messages are still needed from the log before it. */
  snapshot?: LogRange;
  /** A master of format 1 has deleted everything before this offset. */
  keptFrom: number;
  /** The last change that ended the life of any messages found them in this range. */
  lastExpiry?: LogRange;
  /** No message that has expired is after this offset. */
  expiredTo?: number;
  /** This counts the messages that were deleted unread from topics with no group. */
  expiredWithNoGroup?: number;
  nextTopicId: number;
  /** The last record that changed a topic ends at this log offset. */
  topicsChangedAt: number;
  /** This lists the last topics and groups that were deleted, the oldest first. */
  tombstones?: readonly Tombstone[];
  /** Timers are delivered in order, so the last one delivered tells which are pending. */
  lastTimer: Deferral;
  pendingTimers: number;
  /** Some timers are from a log of format 1, so the topics' usage does not count them right yet. */
  hasUnmeasuredTimers?: boolean;
  /** This is the largest of the topics' `largestBytes`. */
  largestBytes: number;
  /** This lists the steps of the shard's time, the oldest first. Messages' ages are corrected by them. */
  timeBreaks?: readonly TimeBreak[];
  /** Timers are filed under their time plus this, so that their order survives a clock that is set back. */
  timerShiftMs?: number;
  /** If the last step of the shard's time was forwards, this has its size and the time at which it began. */
  stepForwards?: { readonly fromMs: number; readonly stepMs: number };
  /** This is the latest time that any record has. Release 0.1 does not update it. */
  loggedAtMs?: number;
  readonly topics: Map<string, Topic<V>>;
  readonly topicsById: Map<number, Topic<V>>;
  readonly groups: Map<string, Group>;
  readonly preparedMessages: Map<number, PreparedMessage>;
}

export const DEFAULT_GROUP_SETTINGS: GroupSettings = {
  canConsume: true,
  canBroadcast: true,
  isOrdered: false,
  maxRetries: DEFAULT_MAX_RETRIES,
};

export function emptyState<V extends View>(): ShardState<V> {
  return {
    appliedOffset: 0,
    format: 1,
    segment: { offset: 0, atMs: 0, checksum: 0 },
    keptFrom: 0,
    nextTopicId: 0,
    topicsChangedAt: 0,
    lastTimer: { id: 0, dueMs: 0 },
    pendingTimers: 0,
    largestBytes: 0,
    topics: new Map(),
    topicsById: new Map(),
    groups: new Map(),
    preparedMessages: new Map(),
  };
}

/** Tells whether the group's members share the topic, and so keep their offsets on the broker. */
export function isShared({ mode = 'Shared' }: Pick<Subscription, 'mode'>): boolean {
  return mode === 'Shared';
}

export function subscriptionOf(state: ShardState, group: string, topic: string): Subscription | undefined {
  return state.groups.get(group)?.subscriptions.get(topic);
}
