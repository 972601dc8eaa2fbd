/** A moment, as a feature is told it. */
export interface Now {
  /** The time of day, for what is logged or shown. It can jump, though a ShardClock's hardly ever does. */
  readonly wallMs: number;
  /** For timeouts. It never jumps, and means nothing to another process. */
  readonly monotonicMs: number;
}

export interface Timeout {
  cancel(): void;
}

/** The core's only source of time and chance, so that the simulator can replay it from a seed. */
export interface Clock {
  wallMs(): number;
  monotonicMs(): number;
  now(): Now;
  /** The timeout does not keep the process alive. */
  after(delayMs: number, work: () => void): Timeout;
  /** Runs `work` after the input of this turn of the event loop. */
  soon(work: () => void): void;
  /** A number from 0 to below 1. */
  random(): number;
}

/** A member's clock. Its time of day is the shard's, which does not follow a machine's clock that goes wrong. */
export interface ShardClock extends Clock {
  /** The age that something from `sinceMs` has for certain. Whatever is deleted or given up by age goes by this. */
  provenAgeMs(sinceMs: number): number;
  /** Tells whether a timer has to wait for more evidence that its time has come. */
  isDueInDoubt(dueMs: number): boolean;
}

/** The time between the log's last record and the shard's start, for which there is only the word of its clocks. */
export interface Outage {
  readonly fromMs: number;
  readonly toMs: number;
}

/** What a master tells its replicas, so that the next master continues its time. */
export interface SharedTime {
  readonly timeMs: number;
  readonly outage?: Outage;
}
