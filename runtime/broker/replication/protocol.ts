import { SILENCE_LIMIT_MS, STATUS_INTERVAL_MS } from '../../control/shard.ts';
import type { Disk, ShardRecord } from '../../control/shard.ts';
import type { LogHistory, LogPosition, Skip } from '../model/log-history.ts';

export const TICK_MS = STATUS_INTERVAL_MS;
/** A peer's silence is counted in ticks, so that a process that was itself paused does not blame its peers. */
export const PATIENCE_TICKS = SILENCE_LIMIT_MS / TICK_MS;

/**
 * This number names an ordered connection between two replicas. Dialled links are negative and accepted ones positive.
 */
export type LinkId = number;

/**
 * A hello is a follower's first message. It carries the record in case the master has not heard of its election yet.
 */
export interface Hello extends Disk, LogHistory {
  readonly type: 'hello';
  readonly record: ShardRecord;
  /** Release 0.1 sends neither of these fields. */
  readonly durableEnd?: number;
  readonly lacksState?: boolean;
}

/** Shipping begins at `from`. The follower cuts its log there, unless it has to skip there or to drop all that it has. */
export interface MeetingPoint {
  readonly from: number;
  readonly restarts: boolean;
  readonly skip?: Skip;
}

export interface Welcome extends MeetingPoint {
  readonly type: 'welcome';
  /** The master's log ends here, so a log this long has all that is acknowledged so far. Release 0.1 leaves it out. */
  readonly end?: number;
}

/** An ack is cumulative. It says that the follower has everything before `offset` on disk. */
export interface Ack {
  readonly type: 'ack';
  readonly offset: number;
  /** The follower still lacks some of what it has skipped, so the ack counts towards no quorum. */
  readonly isPartial?: boolean;
}

export type Signal = Hello | Welcome | Ack;

/** A shipment has the next records of the master's log. One with no records is a heartbeat. */
export interface Shipment<Records> {
  readonly type: 'records';
  readonly records: Records;
  readonly commit: number;
}

/** An effect is I/O that a replica asks for. Effects are carried out in order, and none calls back into the replica. */
export type Effect<Records> =
  | { readonly kind: 'saveFence'; readonly epoch: number }
  | { readonly kind: 'saveRecord'; readonly record: ShardRecord }
  | { readonly kind: 'startEpoch'; readonly epoch: number }
  | { readonly kind: 'store'; readonly link: LinkId; readonly records: Records }
  | { readonly kind: 'truncate' | 'restart'; readonly offset: number }
  | { readonly kind: 'skip'; readonly skip: Skip }
  | { readonly kind: 'endSkip' }
  | { readonly kind: 'dial'; readonly link: LinkId; readonly host: string; readonly port: number }
  | { readonly kind: 'send'; readonly link: LinkId; readonly signal: Signal }
  | {
      readonly kind: 'ship';
      readonly link: LinkId;
      readonly from: number;
      readonly to: number;
      readonly commit: number;
    }
  | { readonly kind: 'close'; readonly link: LinkId };

export interface ReplicationPolicy {
  readonly mode: 'Sync' | 'Async';
  readonly minInSync: number;
  /** A replica outside the set may close its gap at this rate. What is written meanwhile comes on top. */
  readonly catchUpBytesPerSecond: number;
}

/** A replica shares this context with the role that it plays. */
export interface RoleContext<Records> {
  readonly self: Disk & { readonly incarnation: string };
  readonly log: LogPosition;
  readonly policy: () => ReplicationPolicy;
  readonly emit: (effect: Effect<Records>) => void;
}
