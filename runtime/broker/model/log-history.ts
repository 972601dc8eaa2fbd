import type { LogDefect } from '../../control/shard.ts';

/** Where an epoch's records begin in a log. */
export interface EpochStart {
  readonly epoch: number;
  readonly offset: number;
  /** Of the epoch's master. It tells apart epochs of the same number from unrelated clusters. */
  readonly incarnation: string;
}

export interface LogHistory {
  /** Oldest first, from the one in force at `start` or earlier. */
  readonly epochs: readonly EpochStart[];
  /** What came before this offset has been deleted. */
  readonly start: number;
  readonly end: number;
}

/** A live, read-only view of the local log's positions. */
export interface LogPosition extends LogHistory {
  readonly durableEnd: number;
  readonly defect?: LogDefect;
}

/** What tells whether a log can give a state. */
export interface LogBasis {
  readonly start: number;
  /** Whether the log has a whole snapshot, which stands for all that came before it. */
  readonly hasSnapshot: boolean;
  readonly hasCheckpoint: boolean;
  readonly isDamaged: boolean;
}

export function findLogDefect(log: LogBasis): LogDefect | undefined {
  const lacksStart = log.start > 0 && !log.hasSnapshot;
  if (lacksStart && !log.hasCheckpoint) return 'NoState';
  if (log.isDamaged) return 'DamagedTail';
  return lacksStart ? 'MissingStart' : undefined;
}
