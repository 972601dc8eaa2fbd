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
}
