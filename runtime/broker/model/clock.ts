/** A moment, as a feature is told it. */
export interface Now {
  /** The time of day, for what is logged or shown. It can jump. */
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
