import type { Redriven } from '../../control/messages.ts';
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
  /** Of the last message consumed. */
  readonly storedAtMs: number;
}

export interface QueueOffset extends QueueName {
  readonly offset: number;
}

export interface Reset {
  readonly group: string;
  readonly topic: string;
  /** Left out, it is every queue. */
  readonly queueId: number | undefined;
  readonly to: 'End' | { readonly timeMs: number } | { readonly offset: number };
  /** If not, offsets only go back. */
  readonly maySkip: boolean;
}

/** A count over the last minute, hour and day, or as much of them as this master has served. */
export type Rate = Record<'minute' | 'hour' | 'day', { readonly sum: number; readonly perSecond: number }>;

export interface Vitals {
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

/** For each call that needs the right to administer, what it says and what it gets. */
export interface AdminCalls {
  setTopic: [Named & { readonly settings: TopicSettings }, void];
  deleteTopic: [Named, void];
  topicSettings: [Partial<Named>, (Named & { readonly settings: TopicSettings })[]];
  queueRanges: [OfTopic, QueueRange[]];
  setGroup: [Named & { readonly settings: GroupSettings }, void];
  deleteGroup: [Named & { readonly keepsOffsets: boolean }, void];
  groupSettings: [Partial<Named>, (Named & { readonly settings: GroupSettings })[]];
  /** `onlyShared` leaves out the groups that broadcast the topic, or that subscribe to it no more. */
  groupsOfTopic: [OfTopic & { readonly onlyShared?: boolean }, string[]];
  progress: [OfGroup & Partial<OfTopic>, { readonly queues: Progress[]; readonly perSecond: number }];
  consumers: [OfGroup, (ClientFacts & Membership)[]];
  producers: [OfGroup, ClientFacts[]];
  askConsumer: [OfGroup & { readonly clientId: string; readonly question: Relayed }, Relayed];
  resetOffsets: [Reset, QueueOffset[]];
  /** Sends some dead letters round again, from queue offsets below `before`. Null if the shard lacks the group. */
  redrive: [
    OfGroup & { readonly before?: number; readonly topicId?: number; readonly maxCount: number },
    Redriven | null,
  ];
  /** Of messages sent to a topic or, with a group, delivered from it. */
  rate: [OfTopic & Partial<OfGroup>, Rate];
  totalRate: [{ readonly of: 'sent' | 'delivered' }, Rate];
  allProducers: [object, { readonly group: string; readonly client: ClientFacts }[]];
  vitals: [object, Vitals];
}
