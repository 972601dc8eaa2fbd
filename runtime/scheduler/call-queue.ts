import type { Call } from './call.ts';

/** A queue decides the order in which one executor's waiting calls get a handler. */
export interface CallQueue {
  readonly size: number;
  push(call: Call): void;
  remove(call: Call): void;
  /** Removes the call that should run next. */
  take(): Call | undefined;
  /** Returns a waiting call that should be refused for having waited too long. It is called before each `take`. */
  findOverdue?(now: number, serviceMs: number): Call | undefined;
  /** Returns a waiting call that should be refused in place of the newcomer. It is called when the queue is full. */
  findDisplaced?(newcomer: Call): Call | undefined;
  /** This is called when a call gives its handler back. */
  noteRun?(call: Call, now: number): void;
}
