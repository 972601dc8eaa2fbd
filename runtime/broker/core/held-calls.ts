import { DeadlineWatch } from '../../scheduler/deadline-watch.ts';
import type { Scheduler } from '../../scheduler/scheduler.ts';
import type { BrokerCall } from '../master/broker-call.ts';
import type { Clock } from '../model/clock.ts';
import { Overload } from '../model/failure.ts';
import type { Failure } from '../model/failure.ts';

const MAX_CALLS = 100_000;
const FULL = new Overload('too many calls are waiting for the master').failure;

export interface HoldLimits {
  readonly clock: Clock;
  /** The calls' bytes count against its cap. */
  readonly scheduler: Scheduler;
  readonly maxHoldMs: () => number;
}

/**
 * Keeps calls in order while they cannot go on, until their deadlines at most. Refusing them would spend a client's
 * three tries in milliseconds.
 */
export class HeldCalls {
  readonly #limits: HoldLimits;
  readonly #calls = new Set<BrokerCall>();
  readonly #deadlines: DeadlineWatch<BrokerCall>;

  /** `refusal` gives the answer to a call that has waited too long. With none, it stays until it is taken. */
  constructor(limits: HoldLimits, refusal: () => Failure | undefined) {
    this.#limits = limits;
    this.#deadlines = new DeadlineWatch((call) => {
      const answer = refusal();
      if (answer && this.remove(call)) call.answer(answer);
    }, limits.clock);
  }

  get size(): number {
    return this.#calls.size;
  }

  /** Oldest first. Calls may be removed meanwhile. */
  values(): Iterable<BrokerCall> {
    return this.#calls;
  }

  hold(call: BrokerCall): void {
    const { clock, scheduler, maxHoldMs } = this.#limits;
    if (this.size >= MAX_CALLS) return call.answer(FULL);
    const refusal = scheduler.holdBytes(call);
    if (refusal) return call.refuse(refusal);
    this.#calls.add(call);
    // A client that was refused too soon could have its next sends overtaken by the copy.
    const untilMs = Math.max(clock.monotonicMs() + maxHoldMs(), call.mayLandUntilMs);
    this.#deadlines.set(call, Math.min(call.deadline, untilMs));
  }

  /** Tells whether the call was held here. */
  remove(call: BrokerCall): boolean {
    if (!this.#calls.delete(call)) return false;
    this.#limits.scheduler.releaseBytes(call);
    this.#deadlines.delete(call);
    return true;
  }

  takeAll(): BrokerCall[] {
    return [...this.#calls].filter((call) => this.remove(call));
  }
}
