/** Features are told the time in this form. */
export interface Now {
  /** The time of day is for what is logged or shown. It can jump, though a ShardClock's hardly ever does. */
  readonly wallMs: number;
  /** Monotonic time is for timeouts. It never jumps, and means nothing to another process. */
  readonly monotonicMs: number;
}

export interface Timeout {
  cancel(): void;
}

/** A clock is the core's only source of time and chance, so that the simulator can replay the core from a seed. */
export interface Clock {
  wallMs(): number;
  monotonicMs(): number;
  now(): Now;
  /** The timeout does not keep the process alive. */
  after(delayMs: number, work: () => void): Timeout;
  /** Runs `work` after the input of this turn of the event loop. */
  soon(work: () => void): void;
  /** Returns a number that is at least 0 and less than 1. */
  random(): number;
}

/** A member has this clock. Its time of day is the shard's, which does not follow a machine's clock that goes wrong. */
export interface ShardClock extends Clock {
  /**
   * Returns the age that something from `sinceMs` has for certain. Whatever is deleted or given up by age goes by this.
   */
  provenAgeMs(sinceMs: number): number;
  /** Tells whether a timer has to wait for more evidence that its time has come. */
  isDueInDoubt(dueMs: number): boolean;
}

/**
 * An outage is the time between the log's last record and the shard's start. Only the members' clocks say how long it
 * was.
 */
export interface Outage {
  readonly fromMs: number;
  readonly toMs: number;
}

/** A master tells its replicas this, so that the next master continues its time. */
export interface SharedTime {
  readonly timeMs: number;
  readonly outage?: Outage;
}
