import type { Tombstone } from '../../control/report.ts';
import { DEFAULT_MAX_RETRIES } from '../../control/settings.ts';
import type { Extent } from './record.ts';
import type { Deferral } from './message-record.ts';

export const MAX_QUEUES_PER_TOPIC = 1024;
/** About what one offset adds to the state. */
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
  /** The queue offset of the oldest message that is kept. */
  first: number;
  /** The queue offset of the next message. */
  length: number;
}

export interface TopicSettings {
  /** How many queues routes list for consumers, and for producers. */
  readonly readQueues: number;
  readonly writeQueues: number;
  readonly isReadable: boolean;
  readonly isWritable: boolean;
  /** RocketMQ's `message.type` attribute. */
  readonly messageType?: string;
}

export interface Topic<V extends View = View> {
  /** Never used again, so that a deleted topic's messages do not come back under its name. */
  readonly id: number;
  readonly name: string;
  /** Where the record that made it ends. Absent in a state that 0.1.0 wrote. */
  readonly createdAt?: number;
  /** The user whose client made it as a side effect. It counts against that user's share of the state. */
  readonly creator?: string;
  settings: TopicSettings;
  /** Of a retry or dead-letter topic: the topics that its messages were copied from. */
  sources?: readonly string[];
  /** The other shards have yet to say which groups read it there. */
  awaitsGroups?: boolean;
  /** A deleted topic had its name, so consumers may still come with offsets in that one. */
  isRemade?: boolean;
  /** Every queue that it has ever had. */
  readonly queues: Queue<V>[];
}

export interface Filter {
  readonly language: 'Tag' | 'Sql';
  readonly expression: string;
}

export interface LoggedFilter extends Filter {
  /** The client id of one member that has it. */
  readonly member: string;
  /** The highest that a member's subscription had as it took this filter. */
  readonly version: number;
}

export type ByQueue<Value> = Record<number, Value>;

/** A popped message that is not yet settled. */
export interface Lease {
  readonly offset: number;
  readonly untilMs: number;
  /** How long it was given for. It bounds the lease on a master whose clock differs. */
  readonly forMs?: number;
  /** It is 0 while the message waits behind another of its message group, or for a member whose filter it matches. */
  readonly attempts: number;
  /** No consumer is known to have been given the latest attempt. */
  readonly isUnconfirmed?: boolean;
  /** How many of the earlier attempts were never confirmed. They do not count against `maxRetries`. */
  readonly unseen?: number;
  /** The number in the latest attempt's receipt. */
  readonly receipt?: number;
  /** Of the leases with one key, only the oldest is delivered. It is the message group. */
  readonly key?: string;
}

/** How far a group has popped a queue. The leases are in the order of their offsets, and all before `next`. */
export interface Cursor {
  next: number;
  readonly leases: Lease[];
  lookahead?: Lookahead;
}

/**
 * What was popped beyond a cursor that has stopped at a message group which has to wait. Release 0.1 ignores it.
 * Without it, the messages from the cursor on are delivered again, and none is skipped.
 */
export interface Lookahead {
  /** The log offset of its latest change. */
  readonly version: number;
  /** The cursor's `next` at that change. */
  readonly from: number;
  readonly next: number;
  readonly leases: Lease[];
  /** Each is a message group that was passed, and the offset from which its messages have no lease. */
  readonly bookmarks: readonly (readonly [messageGroup: string, offset: number])[];
}

/** A group's use of one topic. */
export interface Subscription {
  /** Absent for a group that only commits offsets. `Dropped`: its members subscribe to other topics now. */
  mode?: 'Shared' | 'Broadcast' | 'Dropped';
  /** The different filters of its members, unless they all take every message. */
  filters?: readonly LoggedFilter[];
  /** The first SQL among `filters`. It is all that release 0.1 logs and reads of them. */
  sql?: string;
  readonly offsets: ByQueue<number>;
  /** Offsets that an administrator has set, and that the consumer has yet to hear of. */
  readonly resets: ByQueue<number>;
  /** Client ids. */
  readonly locks: ByQueue<string>;
  popped?: ByQueue<Cursor>;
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
  /** As for a topic. */
  readonly createdAt?: number;
  /** As for a topic, until the group is declared or given settings. */
  creator?: string;
  settings: GroupSettings;
  /** By topic name. */
  readonly subscriptions: Map<string, Subscription>;
  /** Client ids. */
  readonly members: Set<string>;
  /** Messages that were deleted before it had consumed them. */
  expired: number;
}

/** The half message of an open transaction. `dueMs` is its next check. */
export interface PreparedMessage extends Deferral, Extent {
  readonly producerGroup: string;
  readonly topicId: number;
  readonly storedAtMs: number;
  readonly user: string;
  readonly checks: number;
  /** Its producer committed it while the disk had no room. */
  readonly isCommitted?: boolean;
}

export interface Segment {
  readonly offset: number;
  /** Set once the next begins. The checksum is of the next one's first record, which vouches for all before it. */
  seal?: { readonly end: number; readonly atMs: number; readonly checksum: number };
  atMs: number;
  /** Those in queues. */
  messages: number;
  /** Of its timers, or 0. */
  lastDueMs: number;
  hasSnapshot: boolean;
}

/** What a log adds up to. It is the same on every replica, and does not grow with messages or timers. */
export interface ShardState<V extends View = View> {
  /** Every record before this offset is applied. */
  appliedOffset: number;
  /** The ones that are kept, oldest first. Replaced, never changed, so that a read can hold on to it. */
  segments: readonly Segment[];
  /** Where the last trim's record ends. */
  trimmedAt: number;
  nextTopicId: number;
  /** Where the last record that changed a topic ends. */
  topicsChangedAt: number;
  /** The last topics and groups that were deleted, the oldest first. */
  tombstones?: readonly Tombstone[];
  /** Timers are delivered in order, so the last one delivered tells which are pending. */
  lastTimer: Deferral;
  pendingTimers: number;
  /** Timers are filed under their time plus this, so that their order survives a clock that is set back. */
  timerShiftMs?: number;
  /** The last step of the shard's time, if that was forwards, and the time that it began at. */
  stepForwards?: { readonly fromMs: number; readonly stepMs: number };
  /** The latest time that a record has. Release 0.1 does not keep it up. */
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

export function newSegment(offset: number, atMs: number): Segment {
  return { offset, seal: undefined, atMs, messages: 0, lastDueMs: 0, hasSnapshot: false };
}

export function emptyState<V extends View>(): ShardState<V> {
  return {
    appliedOffset: 0,
    segments: [newSegment(0, 0)],
    trimmedAt: 0,
    nextTopicId: 0,
    topicsChangedAt: 0,
    lastTimer: { id: 0, dueMs: 0 },
    pendingTimers: 0,
    topics: new Map(),
    topicsById: new Map(),
    groups: new Map(),
    preparedMessages: new Map(),
  };
}

export function keptFrom(state: ShardState): number {
  return state.segments[0]!.offset;
}

export function openSegment(state: ShardState): Segment {
  return state.segments.at(-1)!;
}

/** Whether the group's members share the topic, and so have their offsets here. */
export function isShared({ mode = 'Shared' }: Subscription): boolean {
  return mode === 'Shared';
}

export function subscriptionOf(state: ShardState, group: string, topic: string): Subscription | undefined {
  return state.groups.get(group)?.subscriptions.get(topic);
}
