import type { Call } from './call.ts';

/** The order in which one executor's waiting calls get a handler. */
export interface CallQueue {
  readonly size: number;
  push(call: Call): void;
  remove(call: Call): void;
  /** Removes the call that should run next. */
  take(): Call | undefined;
  /** Asked before each `take`: a waiting call that should be refused for having waited too long. */
  findOverdue?(now: number, serviceMs: number): Call | undefined;
  /** Asked when the queue is full: a waiting call that should be refused in place of the newcomer. */
  findDisplaced?(newcomer: Call): Call | undefined;
  /** Told when a call gives its handler back. */
  noteRun?(call: Call, now: number): void;
}
