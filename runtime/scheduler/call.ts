import type { Losses } from '../control/method-state.ts';
import type { MethodLoad } from '../control/report.ts';
import type { Access, Priority } from '../control/settings.ts';

export interface Refusal {
  readonly cause: 'QueueLength' | 'QueueBytes' | 'QueueDelay';
  /** This field of the cluster's resource raises the cap. */
  readonly field: string;
  /** This sentence tells the caller the cap and the field. */
  readonly message: string;
}

export interface CallClass {
  /** The class's calls are counted under this name. */
  readonly name: string;
  readonly priority: Priority;
  readonly access: Access;
  /** The executor of this name serves the class, if it exists. */
  readonly executor?: string;
  /**
   * The service bounds how many of these calls wait, so they do not count towards a queue's length, and a full queue
   * takes them.
   */
  readonly isBoundedByService?: boolean;
}

/** A route ties the calls of one class to the executor that serves them now. */
export interface Route {
  /** The first of these executors that exists serves the class, or else `default` does. */
  readonly candidates: readonly string[];
  /** Running calls are counted here, so that they count against whichever executor takes their class over. */
  running: number;
  /** This is the index of the route's executor among the scheduler's. */
  executorIndex: number;
}

export type Tally = Pick<
  Required<MethodLoad>,
  'arrived' | 'unserved' | 'completed' | 'cancelled' | keyof Losses | 'waitMs' | 'runMs' | 'bytes'
>;

/** This says how a call that ran ended, as its caller saw it. */
export type Ending = 'timely' | 'cancelled' | keyof Losses;

export function countLoss(losses: Losses, loss: keyof Losses, count = 1): void {
  losses[loss] += count;
  if (loss === 'lateOnThread' || loss === 'lateHeldUp') losses.late += count;
}

/**
 * A call is a unit of work. A service extends this class, and the scheduler keeps its own records in the same object,
 * so scheduling allocates nothing. Unless a call is cancelled, exactly one of `run`, `refuse` and `expire` is called.
 */
export abstract class Call {
  readonly callClass: CallClass;
  readonly bytes: number;
  /** Callers take turns in a Fair queue, and a caller's flows take turns within its own. */
  readonly caller: number | string;
  flow: number | string = 0;
  /** The call is likely to finish if it starts this long before its deadline. */
  expectedMs = 0;
  /** The deadline is in the monotonic time of the scheduler's clock. */
  readonly deadline: number;
  /** The call stands for this many requests in the metrics. It still takes one handler and one place in a queue. */
  count = 1;
  /** This is set when the caller has stopped waiting for the call. */
  isUnwanted = false;
  /** This is set when the call has ended in an error that is the server's fault. */
  hasFailed = false;
  /** The bytes that the call has read are counted with its own bytes in its method's load. */
  readBytes = 0;

  // The fields below belong to the scheduler.
  state: 'New' | 'Queued' | 'Running' | 'Done' = 'New';
  holdsBytes = false;
  /** Calls are numbered in their order of arrival. */
  sequence = 0;
  submittedAt = 0;
  startedAt = 0;
  /** The call was counted as completed at this time, if that was before it gave its handler back. */
  countedAt: number | undefined = undefined;
  route!: Route;
  tally!: Tally;
  /** A Deadline queue orders its calls by this time. */
  dueAt = 0;
  heapIndex = 0;
  older: Call | undefined = undefined;
  newer: Call | undefined = undefined;

  constructor(callClass: CallClass, bytes: number, caller: number | string = 0, deadline = Infinity) {
    this.callClass = callClass;
    this.bytes = bytes;
    this.caller = caller;
    this.deadline = deadline;
  }

  /**
   * Starts the call, which keeps its handler and its bytes until it gives them back to the scheduler. This must not
   * throw.
   */
  abstract run(): void;
  /** Tells the call that it is refused. It will never run, and has nothing to give back. */
  abstract refuse(refusal: Refusal, retryAfterMs: number): void;
  /**
   * Tells the call that its deadline passed before it got a handler. It will never run, and has nothing to give back.
   */
  abstract expire(): void;
}
