import type { Losses } from '../control/method-state.ts';
import type { MethodLoad } from '../control/report.ts';
import type { Access, Priority } from '../control/settings.ts';

export interface Refusal {
  readonly cause: 'QueueLength' | 'QueueBytes' | 'QueueDelay';
  /** The field of the cluster's resource that raises the cap. */
  readonly field: string;
  /** A sentence for the caller that names the cap and the field. */
  readonly message: string;
}

export interface CallClass {
  /** What it is counted under. */
  readonly name: string;
  readonly priority: Priority;
  readonly access: Access;
  /** A named executor, which serves it if it exists. */
  readonly executor?: string;
  /** The service bounds how many of these wait, so they take no place in a queue's length, and it refuses none. */
  readonly isBoundedByService?: boolean;
}

/** The calls of one class, and the executor that serves them now. */
export interface Route {
  /** The first of these that exists serves it, or else `default`. */
  readonly candidates: readonly string[];
  /** Kept here, so that running calls count against whichever executor takes their class over. */
  running: number;
  /** Its executor's place among the scheduler's. */
  executorIndex: number;
}

export type Tally = Pick<
  Required<MethodLoad>,
  'arrived' | 'unserved' | 'completed' | 'cancelled' | keyof Losses | 'waitMs' | 'runMs' | 'bytes'
>;

/** How a call that ran ended, for its caller. */
export type Ending = 'timely' | 'cancelled' | keyof Losses;

export function countLoss(losses: Losses, loss: keyof Losses): void {
  losses[loss]++;
  if (loss === 'lateOnThread' || loss === 'lateHeldUp') losses.late++;
}

/**
 * A unit of work. A service extends this class, and the scheduler keeps its own records in the same object, so
 * scheduling allocates nothing. Unless a call is cancelled, exactly one of `run`, `refuse` and `expire` is called.
 */
export abstract class Call {
  readonly callClass: CallClass;
  readonly bytes: number;
  /** Callers take turns in a Fair queue, and a caller's flows take turns within its own. */
  readonly caller: number | string;
  flow: number | string = 0;
  /** How long before its deadline it should start, to be likely to finish. */
  expectedMs = 0;
  /** In the monotonic time of the scheduler's clock. */
  readonly deadline: number;
  /** Its caller stopped waiting for it. */
  isUnwanted = false;
  /** It ended in an error that is the server's fault. */
  hasFailed = false;
  /** What it has read, which is counted with its own bytes in its method's load. */
  readBytes = 0;

  // The fields below belong to the scheduler.
  state: 'New' | 'Queued' | 'Running' | 'Done' = 'New';
  holdsBytes = false;
  /** Order of arrival. */
  sequence = 0;
  submittedAt = 0;
  startedAt = 0;
  /** When it was counted as completed, if that was before it gave its handler back. */
  countedAt: number | undefined = undefined;
  route!: Route;
  tally!: Tally;
  /** Its place in the order of a Deadline queue. */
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

  /** It has a handler, and keeps that and its bytes until it gives them back to the scheduler. Must not throw. */
  abstract run(): void;
  /** It will never run, and holds nothing. */
  abstract refuse(refusal: Refusal, retryAfterMs: number): void;
  /** Its deadline passed before it got a handler. It will never run, and holds nothing. */
  abstract expire(): void;
}
