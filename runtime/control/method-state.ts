import { z } from 'zod';

const amount = z.number().min(0);

/** Failures further apart than this are not part of one streak. */
export const MAX_STREAK_GAP_MS = 30_000;

/** Calls that ran, and whose callers got no result. */
export const Losses = z.object({
  /** Their deadline passed, or their callers gave up after an unusually long wait. */
  late: amount,
  /** Of the late ones, those whose own code had a worker's thread at that moment. */
  lateOnThread: amount.default(0),
  /** Of the late ones, those that had no worker, or whose worker was kept by other code. */
  lateHeldUp: amount.default(0),
  /** They ended in time, with an error that is the server's fault: a 5xx. */
  failed: amount,
});
export type Losses = z.infer<typeof Losses>;

/** The losses of a method since its last call that ended well. */
export const Streak = Losses.extend({
  /** Since the first of them, and since the latest. */
  forMs: amount,
  agoMs: amount,
  longestGapMs: amount,
});
export type Streak = z.infer<typeof Streak>;

/** How a method's calls stood as a report's window ended. */
export const MethodState = z.object({
  name: z.string(),
  /** Calls that hold a handler, and how long the oldest has. */
  running: amount,
  oldestMs: amount,
  /** Of those, the ones that have run far longer than its calls do, and whose callers still wait. */
  overdue: amount,
  /** The overdue calls, if there is enough evidence that they are not just slow. */
  hung: amount,
  /** Calls that began after its last success and wait for something, if it has had none for longer than is usual. */
  stalled: amount,
  /** How long it has had calls to run and no success. */
  quietMs: amount,
  /** How long an overdue call has kept its worker's thread without a break. */
  spinningMs: amount,
  /** How long a timer or a listener has kept the worker of an overdue call without a break. */
  blockedMs: amount.default(0),
  /** Its open streams, if it has had streams for some seconds and none has sent anything or ended by itself. */
  silent: amount.default(0),
  isExclusive: z.boolean(),
  timeoutMs: amount.optional(),
  /** The mean of its latest successful calls. Absent until one has succeeded. */
  usualMs: amount.optional(),
  streak: Streak.optional(),
  /** Of its latest failed call. `Thrown` is an error that the method chose to show its caller. */
  lastFailure: z
    .object({ kind: z.enum(['Unexpected', 'Thrown', 'WorkerLost']), code: z.number() })
    .optional(),
});
export type MethodState = z.infer<typeof MethodState>;
