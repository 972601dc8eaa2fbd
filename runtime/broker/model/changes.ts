import type { Deferral } from './message-record.ts';
import type { OffsetSet } from './offset-set.ts';
import type { ByQueue, GroupSettings, Lease, LogRange, Subscription, TopicSettings } from './shard-state.ts';

/** This change records a pop in one queue, or what became of popped messages there. */
export interface PopChange {
  readonly kind: 'pop';
  readonly group: string;
  readonly topic: string;
  readonly queueId: number;
  readonly next?: number;
  /** New leases are listed in the order of their offsets. */
  readonly leases?: readonly Lease[];
  readonly done?: readonly number[];
  /** A lookahead comes only with `next`. A change that has `next` and no lookahead ends the cursor's lookahead. */
  readonly lookahead?: LookaheadChange;
}

export interface LookaheadChange {
  /** This is the version of the lookahead to change. Without it, the change begins a new lookahead. */
  readonly after?: number;
  readonly version: number;
  readonly next: number;
  /** `leases` and `bookmarks` list only what is new or changed. A null offset removes a bookmark. */
  readonly leases: readonly Lease[];
  readonly bookmarks: readonly (readonly [messageGroup: string, offset: number | null])[];
}

export interface SubscriptionChange {
  readonly kind: 'subscription';
  readonly group: string;
  readonly topic: string;
  readonly mode?: Subscription['mode'];
  /** `filters` and `sql` are replaced whenever `mode` is given. */
  readonly filters?: Subscription['filters'];
  readonly sql?: string;
  /** Committing an offset ends any pending reset of its queue. */
  readonly offsets?: ByQueue<number>;
  readonly resets?: ByQueue<number>;
  /** A null client id unlocks the queue. */
  readonly locks?: ByQueue<string | null>;
  /** These are added to the subscription's own. */
  readonly redriven?: OffsetSet;
}

export interface TopicChange {
  readonly kind: 'topic';
  readonly name: string;
  readonly settings: TopicSettings;
  /** If this is left out, the topic keeps its present value. */
  readonly awaitsGroups?: boolean;
  /** The creator is recorded only if the topic is new. */
  readonly creator?: string;
}

/** The shard's time has jumped by `stepMs`, to `atMs`. */
export interface ClockStep {
  readonly kind: 'clockStepped';
  readonly atMs: number;
  readonly stepMs: number;
  readonly timerShiftMs: number;
}

/** The oldest messages of some of a topic's queues are gone. */
export interface Expiry {
  readonly kind: 'expired';
  readonly topicId: number;
  /** Each entry has a queue's new first offset, and the bytes of the records that it passes. */
  readonly queues: readonly (readonly [queueId: number, first: number, bytes: number])[];
  /** The messages lie within this range, so only its files need another look. */
  readonly range: LogRange;
  /** This many of them went unread. */
  readonly unread?: number;
}

/** This adds the sizes of what a log of format 1 has stored. Each queue has this many more bytes. */
export interface Measurement {
  readonly kind: 'measured';
  readonly topicId: number;
  readonly queues: readonly (readonly [queueId: number, bytes: number])[];
  readonly largestBytes: number;
}

/** This adds the timers that a log of format 1 has stored to their topics' usage. */
export interface TimerMeasurement {
  readonly kind: 'timersMeasured';
  readonly topics: readonly {
    readonly topicId: number;
    readonly timers: number;
    readonly bytes: number;
    readonly largestBytes: number;
  }[];
}

/** A master of format 1 logs that the log now starts at `offset`, where the queues of each topic had these lengths. */
export interface Trim {
  readonly kind: 'trim';
  readonly offset: number;
  readonly lengths: readonly (readonly [topicId: number, ...lengths: number[]])[];
}

/** A change is the JSON payload of a record that carries no message. */
export type Change =
  | TopicChange
  | { readonly kind: 'topicDeleted' | 'groupDeleted'; readonly name: string }
  | {
      readonly kind: 'group';
      readonly name: string;
      readonly settings: GroupSettings;
      readonly creator?: string;
    }
  | SubscriptionChange
  | PopChange
  | ClockStep
  | { readonly kind: 'joined' | 'left'; readonly group: string; readonly clientId: string }
  | ({ readonly kind: 'checked' } & Deferral)
  | ({ readonly kind: 'timerDropped'; readonly topicId?: number } & Deferral)
  // A released message differs in size from its timer, so the timers' sizes follow in a change of their own.
  | { readonly kind: 'timersEnded'; readonly topicId: number; readonly bytes: number }
  | { readonly kind: 'groupsActive'; readonly groups: readonly string[]; readonly untilMs: number }
  | Measurement
  | TimerMeasurement
  | { readonly kind: 'rolledBack' | 'decided'; readonly id: number }
  // A null source makes the topic forget all that it has.
  | { readonly kind: 'source'; readonly topic: string; readonly source: string | null }
  | { readonly kind: 'timersPurged'; readonly topicId: number; readonly before: number }
  | Expiry
  | Trim;

/** Volume format 1 has other names for a subscription and its mode. */
interface StoredSubscriptionChange extends Omit<SubscriptionChange, 'kind' | 'mode'> {
  readonly kind: 'reading';
  readonly subscription?: Subscription['mode'];
}

/**
 * Release 0.1 refuses a kind that it does not know, so a clock step is stored as the rollback of a transaction that
 * never existed.
 */
interface StoredClockStep {
  readonly kind: 'rolledBack';
  readonly id: -1;
  readonly clockStep: ClockStep;
}

export function encodeChange(change: Change): string {
  if (change.kind === 'clockStepped')
    return JSON.stringify({ kind: 'rolledBack', id: -1, clockStep: change } satisfies StoredClockStep);
  if (change.kind !== 'subscription') return JSON.stringify(change);
  const { mode, ...rest } = change;
  return JSON.stringify({ ...rest, kind: 'reading', subscription: mode } satisfies StoredSubscriptionChange);
}

export function decodeChange(text: string): Change {
  const stored = JSON.parse(text) as Change | StoredSubscriptionChange | StoredClockStep;
  if ('clockStep' in stored) return stored.clockStep;
  if (stored.kind !== 'reading') return stored;
  const { subscription, ...rest } = stored;
  return { ...rest, kind: 'subscription', mode: subscription };
}
