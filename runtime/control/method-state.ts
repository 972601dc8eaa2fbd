import { z } from 'zod';

const amount = z.number().min(0);

/** An application's requests are counted under this name until their route is learned. */
export const OTHER_ROUTES = 'other routes';

/** Failures further apart than this are not part of one streak. */
export const MAX_STREAK_GAP_MS = 30_000;

/** Losses count the calls that ran, but whose callers got no result. */
export const Losses = z.object({
  /** A call is late if its deadline passed, or its caller gave up after an unusually long wait. */
  late: amount,
  /** These late calls had a worker's thread at that moment. */
  lateOnThread: amount.default(0),
  /** These late calls had no worker, or other code was blocking their worker. */
  lateHeldUp: amount.default(0),
  /** These calls ended in time, with an error that is the server's fault (a 5xx). */
  failed: amount,
});
export type Losses = z.infer<typeof Losses>;

/** A streak counts a method's losses since its last successful call. */
export const Streak = Losses.extend({
  /** `forMs` is the time since the first loss of the streak, and `agoMs` the time since the latest. */
  forMs: amount,
  agoMs: amount,
  longestGapMs: amount,
});
export type Streak = z.infer<typeof Streak>;

/** This describes a method's calls at the end of a report's window. */
export const MethodState = z.object({
  name: z.string(),
  /** `running` counts the calls that have a handler, and `oldestMs` is how long the oldest has had one. */
  running: amount,
  oldestMs: amount,
  /** These running calls have taken far longer than the method's calls do, and their callers still wait. */
  overdue: amount,
  /** The overdue calls count as hung if there is enough evidence that they are not just slow. */
  hung: amount,
  /**
   * If the method has had no success for longer than is usual, this counts the calls that began since and wait for
   * something.
   */
  stalled: amount,
  /** The method has had calls to run, and no success, for this long. */
  quietMs: amount,
  /** An overdue call has occupied its worker's thread for this long without a break. */
  spinningMs: amount,
  /** A timer or a listener has blocked the worker of an overdue call for this long without a break. */
  blockedMs: amount.default(0),
  /**
   * This counts the open streams, if the method has had streams for some seconds and none has sent anything or ended by
   * itself.
   */
  silent: amount.default(0),
  isExclusive: z.boolean(),
  timeoutMs: amount.optional(),
  /** This is the mean time of the method's latest successful calls. It is absent until one has succeeded. */
  usualMs: amount.optional(),
  streak: Streak.optional(),
  /** This describes the method's latest failed call. `Thrown` is an error that the method chose to show its caller. */
  lastFailure: z
    .object({ kind: z.enum(['Unexpected', 'Thrown', 'WorkerLost']), code: z.number() })
    .optional(),
});
export type MethodState = z.infer<typeof MethodState>;
