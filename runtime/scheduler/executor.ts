import { fieldOf, isReservedExecutor, type ExecutorPlan } from '../control/executors.ts';
import type { ExecutorLoad } from '../control/report.ts';
import type { SchedulerSettings } from '../control/settings.ts';
import type { Call, Refusal } from './call.ts';
import type { CallQueue } from './call-queue.ts';
import { CoDelQueue } from './codel-queue.ts';
import { DeadlineQueue } from './deadline-queue.ts';
import { createFairQueue } from './fair-queue.ts';
import { FifoQueue } from './fifo-queue.ts';
import { Patience } from './patience.ts';

const QUEUES = {
  Fifo: (): CallQueue => new FifoQueue(),
  Deadline: (): CallQueue => new DeadlineQueue(),
  CoDel: (): CallQueue => new CoDelQueue(),
  Fair: createFairQueue,
};
/** A call needs this share of its wait to spare, so that its answer reaches the caller of a busy pod in time. */
const DEADLINE_MARGIN = 0.2;
const MAX_REST_MS = 250;
const TIMER_SLACK_MS = 1;
const RETRY_AFTER = { minMs: 20, maxMs: 30_000 };
/** The mean service time follows about this many of the latest calls. */
const SERVICE_TIME_SPAN = 32;

type Counts = Omit<ExecutorLoad, 'name' | 'handlers' | 'isFixed' | 'running' | 'queued'>;

/** A gate keeps calls in their queue, where they can be ordered and shed, while whatever runs them has no room. */
export interface Gate {
  isOpen(now: number): boolean;
  /** Estimates how much of the time behind the gate a call of this method takes. */
  costOf(method: string): number;
}

function noCounts(): Counts {
  return {
    arrived: 0,
    refused: 0,
    refusedForBytes: 0,
    expired: 0,
    completed: 0,
    late: 0,
    failed: 0,
    busyMs: 0,
    waitMs: 0,
    gatedMs: 0,
    peak: 0,
  };
}

/**
 * An executor is one pool of handlers and its accounts. One thread owns its queues, so a single queue of their joint
 * capacity stands for them.
 */
export class Executor {
  readonly name: string;
  readonly overdue: Refusal;
  readonly patience = new Patience();
  full!: Refusal;
  queue: CallQueue = new FifoQueue();
  gate: Gate | undefined = undefined;
  /** With a share below 1, the executor rests after each call, so that it is busy for this share of the time. */
  timeShare = 1;
  restsUntil = 0;
  lastQueuedAt = 0;
  handlers = 0;
  isFixed = false;
  capacity = 0;
  running = 0;
  /** This counts the queued calls that take no place in the queue's length. */
  uncounted = 0;
  serviceMs = 0;
  /** The executor has had this much more of its gate's time than the one whose turn it is. */
  aheadMs = 0;
  dispatching = false;
  counts = noCounts();
  #createQueue = QUEUES.Fifo;
  #accruedAt: number;

  constructor(name: string, now: number) {
    this.#accruedAt = now;
    this.name = name;
    const field = fieldOf(name, 'handlers');
    const message = `calls wait too long for the ${name} executor; raise ${field} or spec.replicas`;
    this.overdue = { cause: 'QueueDelay', field, message };
  }

  /**
   * The executor's queue must be empty. Until the service gives a queue of its own, `Custom` is first in, first out.
   */
  configure(plan: ExecutorPlan, { type, queueType }: SchedulerSettings, custom = QUEUES.Fifo): void {
    const { name } = this;
    const order = type === 'Fifo' || isReservedExecutor(name) ? 'Fifo' : queueType;
    const createQueue = order === 'Custom' ? custom : QUEUES[order];
    // A queue remembers overload and scans, which a resize must not erase.
    if (createQueue !== this.#createQueue) this.queue = createQueue();
    this.#createQueue = createQueue;
    this.handlers = plan.handlers;
    this.isFixed = plan.isFixed ?? false;
    this.capacity = plan.queues * plan.maxQueueLength;
    const field = fieldOf(name, 'maxQueueLength');
    const message = `the ${name} executor's queue is full at ${this.capacity} calls; raise ${field}`;
    this.full = { cause: 'QueueLength', field, message };
  }

  /** While the gate is closed, each idle handler adds a place to the queue. */
  get isFull(): boolean {
    return this.queue.size - this.uncounted >= this.capacity + Math.max(0, this.handlers - this.running);
  }

  /** Estimates how long the calls that wait now will take to start. */
  get retryAfterMs(): number {
    const drainMs = ((this.queue.size + 1) * this.serviceMs) / Math.max(1, this.running);
    return Math.ceil(Math.min(Math.max(drainMs, RETRY_AFTER.minMs), RETRY_AFTER.maxMs));
  }

  canStart(now: number): boolean {
    return this.running < this.handlers && now >= this.restsUntil && (this.gate?.isOpen(now) ?? true);
  }

  /**
   * Under lasting overload every call gets its handler just before its deadline, and none finishes. So one that is
   * unlikely to finish gives way to those with more time. In a lone burst there are none, and nothing is shed.
   */
  shouldGiveWay({ submittedAt, deadline, expectedMs }: Call, now: number): boolean {
    const waitedMs = now - submittedAt;
    const marginMs = waitedMs * DEADLINE_MARGIN;
    const isShortOfTime =
      deadline - now < Math.min(waitedMs, expectedMs + marginMs) ||
      this.patience.at(now) - waitedMs < Math.min(waitedMs, this.serviceMs + marginMs);
    return isShortOfTime && this.queue.size > 0 && now - this.lastQueuedAt < waitedMs / 2;
  }

  /**
   * Call this before `running` or the queue changes. Accruing as time passes counts the calls that outlast a window.
   */
  accrue(now: number): void {
    const elapsedMs = now - this.#accruedAt;
    if (elapsedMs <= 0) return;
    this.#accruedAt = now;
    this.counts.busyMs += elapsedMs * this.running;
    if (this.running < this.handlers) this.counts.gatedMs += elapsedMs * this.queue.size;
    else this.counts.waitMs += elapsedMs * this.queue.size;
  }

  noteArrival(count: number): void {
    this.counts.arrived += count;
    this.counts.peak = Math.max(this.counts.peak, this.running + this.queue.size + 1);
  }

  noteCompletion(heldMs: number, count: number): void {
    this.counts.completed += count;
    this.serviceMs += (heldMs - this.serviceMs) / (this.serviceMs === 0 ? 1 : SERVICE_TIME_SPAN);
  }

  /** Adds the rest that a call has earned, and returns how long the executor now rests. */
  restAfter(heldMs: number, now: number): number {
    const restMs = Math.min(MAX_REST_MS, heldMs * (1 / this.timeShare - 1));
    // Timers fire late, and the next calls make up for the time that is lost in that way.
    this.restsUntil = Math.max(this.restsUntil + heldMs, now - TIMER_SLACK_MS) + restMs;
    return this.restsUntil - now;
  }

  takeLoad(now: number): ExecutorLoad {
    this.accrue(now);
    const { name, handlers, isFixed, running, counts } = this;
    const queued = this.queue.size;
    this.counts = { ...noCounts(), peak: running + queued };
    return { name, handlers, isFixed, running, queued, ...counts };
  }
}
