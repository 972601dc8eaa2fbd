import type { LogDefect } from '../../control/shard.ts';

/** This says where an epoch's records begin in a log. */
export interface EpochStart {
  readonly epoch: number;
  readonly offset: number;
  /** The incarnation of the epoch's master tells apart epochs of the same number from unrelated clusters. */
  readonly incarnation: string;
}

export interface LogHistory {
  /** The epochs are listed oldest first, beginning no later than the one in force at `start`. */
  readonly epochs: readonly EpochStart[];
  /** The log has every record from this offset on. Of the earlier ones, only live messages are kept. */
  readonly start: number;
  readonly end: number;
}

/** A follower that cannot continue its log goes on from a later snapshot, and copies the messages before it separately. */
export interface Skip {
  /** The snapshot's segment begins at this offset. */
  readonly start: number;
  /** The follower may keep its files that end by this offset. */
  readonly keptEnd: number;
  /** These are the master's epochs before `start`. */
  readonly epochs: readonly EpochStart[];
}

/** An election compares logs by these. */
export interface LogEnd {
  readonly lastEpoch: number;
  readonly endOffset: number;
}

/** This is a live, read-only view of the local log's positions. */
export interface LogPosition extends LogHistory {
  readonly durableEnd: number;
  readonly defect?: LogDefect;
  /** A follower can skip to the segments that begin at these offsets. */
  readonly snapshotStarts: readonly number[];
  /** The log could not be read past the record at this offset. */
  readonly unreadableOffset?: number;
  /** From a skip until the log is whole again, this says where it ended before. */
  readonly skippedFrom?: LogEnd;
  /** Some messages before the log's start have yet to be asked of a peer. */
  readonly awaitsBackfill: boolean;
}

export function endOf({ epochs, end }: LogHistory): LogEnd {
  return { lastEpoch: epochs.at(-1)?.epoch ?? 0, endOffset: end };
}

/** These facts decide whether a state can be built from a log. */
export interface LogBasis {
  readonly start: number;
  /** A whole snapshot in the log stands for all the records before it. */
  readonly hasSnapshot: boolean;
  readonly hasCheckpoint: boolean;
  readonly isDamaged: boolean;
  /** Some file before `start` is missing. */
  readonly hasGaps?: boolean;
  readonly isSkipping?: boolean;
}

export function findLogDefect(log: LogBasis): LogDefect | undefined {
  const lacksStart = log.start > 0 && !log.hasSnapshot;
  if (lacksStart && !log.hasCheckpoint) return 'NoState';
  if (log.isDamaged) return 'DamagedTail';
  if (log.isSkipping) return 'Incomplete';
  return lacksStart || log.hasGaps ? 'MissingStart' : undefined;
}
