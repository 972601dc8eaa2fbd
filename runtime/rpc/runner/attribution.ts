import { createHook, executionAsyncResource } from 'node:async_hooks';
import { promiseHooks } from 'node:v8';
import { TurnBatch } from '../../io/turn-batch.ts';
import type { Marker } from '../workers/progress.ts';
import type { Cost } from './costs.ts';

export interface Owner {
  readonly sequence: number;
  /** The call's time on the thread is added to this account of its method. */
  readonly account: Cost;
  /** This is the longest that the call has occupied the thread after a wait. */
  laterMs: number;
}

const OWNER = Symbol('call');
type Owned = object & { [OWNER]?: Owner };
/** The callbacks of these go on with the work that scheduled them. A socket outlives its maker, and serves others. */
const CONTINUATIONS = new Set(['TickObject', 'Microtask', 'Immediate', 'Timeout', 'FSREQCALLBACK']);

/**
 * Tracks which call's code is running, across its awaits, so that the pool can tell which call spins and which method
 * occupies the thread. Without that, the pool would have to end a worker for a bystander's deadline.
 */
export class Attribution {
  readonly #marker: Marker;
  readonly #turnEnd = new TurnBatch<void>(() => this.#resume(undefined));
  #current: Owner | undefined;
  #since = 0;
  #isResumed = false;

  constructor(marker: Marker) {
    this.#marker = marker;
    promiseHooks.createHook({
      init: (promise: Owned) => void (promise[OWNER] = this.#current),
      before: (promise: Owned) => this.#resume(promise[OWNER]),
    });
  }

  /** Tracks calls across callbacks too. Frameworks reach a route that way, as after they have read its body. */
  followCallbacks(): void {
    createHook({
      trackPromises: false,
      init: (_id, type, _trigger, resource: Owned) => {
        if (CONTINUATIONS.has(type)) resource[OWNER] = this.#current;
      },
      before: () => {
        const resource: Owned = executionAsyncResource();
        if (OWNER in resource) this.#resume(resource[OWNER]);
      },
    }).enable();
  }

  /** Marks a call as started. It returns false if the pool has taken the worker's unstarted calls away. */
  start(owner: Owner, now: number): boolean {
    this.#switchTo(owner, now);
    this.#isResumed = false;
    return this.#marker.start(owner.sequence);
  }

  /** Brings the running call's times up to date. */
  updateTimes(): void {
    if (this.#current) this.#switchTo(this.#current, performance.now());
  }

  #resume(owner: Owner | undefined): void {
    if (owner === this.#current && (this.#isResumed || !owner)) return;
    if (owner !== this.#current) this.#marker.resume(owner?.sequence ?? 0);
    this.#switchTo(owner, performance.now());
    this.#isResumed = true;
  }

  #switchTo(owner: Owner | undefined, now: number): void {
    const current = this.#current;
    if (current) current.account.threadMs += now - this.#since;
    else this.#turnEnd.add();
    if (current && this.#isResumed) current.laterMs = Math.max(current.laterMs, now - this.#since);
    this.#current = owner;
    this.#since = now;
  }
}
