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

/** This is a live, read-only view of the local log's positions. */
export interface LogPosition extends LogHistory {
  readonly durableEnd: number;
  readonly defect?: LogDefect;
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
}

export function findLogDefect(log: LogBasis): LogDefect | undefined {
  const lacksStart = log.start > 0 && !log.hasSnapshot;
  if (lacksStart && !log.hasCheckpoint) return 'NoState';
  if (log.isDamaged) return 'DamagedTail';
  return lacksStart || log.hasGaps ? 'MissingStart' : undefined;
}
