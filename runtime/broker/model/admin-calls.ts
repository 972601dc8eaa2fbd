import type { ChoreCalls } from './chore-calls.ts';
import type { GroupSettings, TopicSettings } from './shard-state.ts';
import type { ClientFacts, Membership, QueueName, Relayed } from './client-calls.ts';

interface QueueRange extends QueueName {
  readonly first: number;
  readonly length: number;
  readonly lastStoredAtMs: number;
}

export interface Progress extends QueueName {
  readonly length: number;
  readonly committed: number;
  readonly pulled: number;
  /** This is when the last consumed message was stored. */
  readonly storedAtMs: number;
}

export interface QueueOffset extends QueueName {
  readonly offset: number;
}

export interface Reset {
  readonly group: string;
  readonly topic: string;
  /** Without a queue id, the reset applies to every queue. */
  readonly queueId: number | undefined;
  readonly to: 'End' | { readonly timeMs: number } | { readonly offset: number };
  /** Unless this is set, offsets move only backwards. */
  readonly maySkip: boolean;
}

/** A rate counts over the last minute, hour and day, or over as much of them as this master has served. */
export type Rate = Record<'minute' | 'hour' | 'day', { readonly sum: number; readonly perSecond: number }>;

export interface BrokerStats {
  readonly startedAtMs: number;
  readonly sent: Rate;
  readonly delivered: Rate;
  readonly sentTotal: number;
  readonly deliveredTotal: number;
  readonly logStart: number;
  readonly logEnd: number;
  readonly unflushedBytes: number;
  readonly usedBytes: number;
  readonly capacityBytes: number;
  readonly oldestAtMs: number;
  readonly pendingTimers: number;
}

type Named = { readonly name: string };
type OfGroup = { readonly group: string };
type OfTopic = { readonly topic: string };

/** This lists the parameters and the result of each call that needs the right to administer. */
export interface AdministratorCalls {
  setTopic: [Named & { readonly settings: TopicSettings }, void];
  deleteTopic: [Named, void];
  topicSettings: [Partial<Named>, (Named & { readonly settings: TopicSettings })[]];
  queueRanges: [OfTopic, QueueRange[]];
  setGroup: [Named & { readonly settings: GroupSettings }, void];
  deleteGroup: [Named & { readonly keepsOffsets: boolean }, void];
  groupSettings: [Partial<Named>, (Named & { readonly settings: GroupSettings })[]];
  /** `onlyShared` leaves out the groups that broadcast the topic, or that have stopped subscribing to it. */
  groupsOfTopic: [OfTopic & { readonly onlyShared?: boolean }, string[]];
  progress: [OfGroup & Partial<OfTopic>, { readonly queues: Progress[]; readonly perSecond: number }];
  consumers: [OfGroup, (ClientFacts & Membership)[]];
  producers: [OfGroup, ClientFacts[]];
  askConsumer: [OfGroup & { readonly clientId: string; readonly question: Relayed }, Relayed];
  resetOffsets: [Reset, QueueOffset[]];
  /** Returns the rate of the messages sent to a topic or, if a group is named, of those delivered to that group. */
  rate: [OfTopic & Partial<OfGroup>, Rate];
  totalRate: [{ readonly of: 'sent' | 'delivered' }, Rate];
  allProducers: [object, { readonly group: string; readonly client: ClientFacts }[]];
  vitals: [object, BrokerStats];
}

export type AdminCalls = AdministratorCalls & ChoreCalls;
