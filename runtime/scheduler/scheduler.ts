import { type NamedExecutors, planExecutors, SPLIT_EXECUTORS } from '../control/executors.ts';
import type { ExecutorLoad, MethodLoad } from '../control/report.ts';
import type { SchedulerSettings, Sizes } from '../control/settings.ts';
import { SLOW_CALL_MS } from '../metrics/slow-calls.ts';
import type { StageTimes } from '../metrics/stages.ts';
import { ByteBudget } from './byte-budget.ts';
import { type Call, countLoss, type Ending, type Refusal } from './call.ts';
import { processClock, type SchedulerClock } from './clock.ts';
import { DeadlineWatch } from './deadline-watch.ts';
import { Executor, type Gate } from './executor.ts';
import { MethodAccounts } from './method-accounts.ts';
import type { CallQueue } from './call-queue.ts';
import { Routes } from './routes.ts';
import { takeTurn } from './turns.ts';

/** A service adds these to the scheduler's settings. */
export interface SchedulerExtension {
  readonly executors?: NamedExecutors;
  readonly gateOf?: (executor: string) => Gate | undefined;
  /** This makes the queues when the queue type is `Custom`. */
  readonly createQueue?: () => CallQueue;
}

/** Decides which calls run now, which wait and which are refused. It records the queue and handler stages. */
export class Scheduler {
  readonly #stages: StageTimes;
  readonly #bytes = new ByteBudget();
  readonly #clock: SchedulerClock;
  readonly #deadlines: DeadlineWatch<Call>;
  readonly #routes = new Routes();
  readonly #accounts = new MethodAccounts(this.#routes);
  /** This has every executor with waiting calls, and those whose queues have emptied since the last `resume`. */
  readonly #waiting = new Set<Executor>();
  #executors: Executor[] = [];
  #settings: SchedulerSettings;
  #handlers: number;
  #tuned: Sizes['executors'];
  #extension: SchedulerExtension = {};
  #scanShare = 1;
  #nextSequence = 0;
  #isResumeDue = false;

  constructor(
    settings: SchedulerSettings,
    handlers: number,
    stages: StageTimes,
    tuned?: Sizes['executors'],
    clock = processClock,
  ) {
    this.#clock = clock;
    this.#deadlines = new DeadlineWatch((call) => this.#expireQueued(call), clock);
    this.#tuned = tuned;
    this.#stages = stages;
    this.#settings = settings;
    this.#handlers = handlers;
    this.#rebuild();
  }

  get heldBytes(): number {
    return this.#bytes.heldBytes;
  }

  /** Calls already admitted stay, even where they exceed the new limits. */
  configure(settings: SchedulerSettings, handlers: number, tuned?: Sizes['executors']): void {
    this.#tuned = tuned;
    this.#settings = settings;
    this.#handlers = handlers;
    this.#rebuild();
  }

  /** Keeps `default.scan` busy for at most this share of the time. It is for when even one handler is too many. */
  paceScans(share = 1): void {
    this.#scanShare = share;
    this.#rebuild();
  }

  extend(extension: SchedulerExtension): void {
    this.#extension = extension;
    this.#rebuild();
  }

  /** Call this when a gate may have opened. Executors that share a gate get equal parts of the time behind it. */
  resume(): void {
    for (const executor of this.#waiting) if (executor.queue.size === 0) this.#waiting.delete(executor);
    if (this.#waiting.size === 0) return;
    for (const [gate, rivals] of Map.groupBy(this.#waiting, (it) => it.gate)) {
      if (gate && rivals.length > 1) this.#dispatchInTurns(gate, rivals);
      else for (const executor of rivals) this.#dispatch(executor, this.#clock.monotonicMs());
    }
  }

  /** If a handler is free and no call is waiting for it, the call runs before this returns. */
  submit(call: Call): void {
    const now = this.#clock.monotonicMs();
    const { route, tally } = this.#accounts.of(call.callClass);
    call.route = route;
    call.tally = tally;
    tally.arrived += call.count;
    call.submittedAt = now;
    const executor = this.#executorOf(call);
    executor.accrue(now);
    executor.noteArrival(call.count);

    if (call.deadline <= now) return this.#expire(executor, call);
    if (!this.#bytes.hasRoomFor(call)) return this.#refuse(executor, call, this.#bytes.refusal);
    if (executor.queue.size > 0 || !executor.canStart(now)) return this.#enqueue(executor, call);
    this.#bytes.hold(call);
    this.#start(executor, call, now);
  }

  /** Lets the next call run. The call's bytes still count against the cap. Calling it again does nothing. */
  freeHandler(call: Call): void {
    if (call.state !== 'Running') return;
    const now = this.#clock.monotonicMs();
    const executor = this.#executorOf(call);
    call.state = 'Done';
    executor.accrue(now);
    executor.running--;
    call.route.running--;
    executor.noteCompletion(now - call.startedAt, call.count);
    executor.queue.noteRun?.(call, now);
    // Only a service has gates. A broker's clients state their deadlines, and leave long polls as a matter of course.
    if (executor.gate) executor.patience.noteEnd(call, now);
    this.#account(executor, call, now);
    if (executor.timeShare < 1)
      this.#resumeAfterRest(executor, executor.restAfter(now - call.startedAt, now));
    if (executor.queue.size === 0) return;
    if (executor.gate && this.#waiting.size > 1) this.#resumeSoon();
    else this.#dispatch(executor, now);
  }

  /** Counts a running call whose caller has been answered, or has gone. Its handler may stay taken much longer. */
  countEarly(call: Call, ending: Ending, now: number): void {
    if (call.state !== 'Running' || call.countedAt !== undefined) return;
    call.countedAt = now;
    this.#count(call, ending, now);
  }

  /** Counts a cancelled call whose caller gave up because it waited too long for a handler. */
  countUnserved(call: Call): void {
    call.tally.unserved += call.count;
  }

  /** Counts the bytes of a call that waits outside the scheduler, or returns the refusal if they do not fit. */
  holdBytes(call: Call): Refusal | undefined {
    if (!this.#bytes.hasRoomFor(call)) return this.#bytes.refusal;
    this.#bytes.hold(call);
    return undefined;
  }

  /** Gives back the bytes of a call that has run, or that `holdBytes` counted. Calling it again does nothing. */
  releaseBytes(call: Call): void {
    this.#bytes.release(call);
  }

  /** Gives back whichever of its bytes and its handler a call that has run still holds. */
  finish(call: Call): void {
    this.releaseBytes(call);
    this.freeHandler(call);
  }

  /**
   * Takes a waiting call out of its queue, and calls none of its methods. It returns false if the call was not waiting.
   */
  cancel(call: Call): boolean {
    if (call.state !== 'Queued') return false;
    const executor = this.#executorOf(call);
    executor.accrue(this.#clock.monotonicMs());
    executor.queue.remove(call);
    this.#drop(call);
    return true;
  }

  /** Returns what each executor did since this was last called. */
  takeLoad(): ExecutorLoad[] {
    const now = this.#clock.monotonicMs();
    return this.#executors.map((executor) => executor.takeLoad(now));
  }

  takeMethodLoad(): MethodLoad[] {
    return this.#accounts.take(this.#executors);
  }

  /** Calls end in batches. The turns are decided after the last, when it is known who has handlers to take them. */
  #resumeSoon(): void {
    if (this.#isResumeDue) return;
    this.#isResumeDue = true;
    queueMicrotask(() => {
      this.#isResumeDue = false;
      this.resume();
    });
  }

  #resumeAfterRest(executor: Executor, restMs: number): void {
    if (restMs <= 0) return this.resume();
    this.#clock.after(Math.ceil(restMs), () =>
      this.#resumeAfterRest(executor, executor.restsUntil - this.#clock.monotonicMs()),
    );
  }

  #account(executor: Executor, call: Call, now: number): void {
    const isLate = now >= call.deadline || call.isUnwanted;
    if (isLate) executor.counts.late += call.count;
    else if (call.hasFailed) executor.counts.failed += call.count;
    if (call.countedAt !== undefined) call.tally.runMs += now - call.countedAt;
    else if (isLate) this.#count(call, 'late', now);
    else this.#count(call, call.hasFailed ? 'failed' : 'timely', now);

    const queue = Math.max(0, call.startedAt - call.submittedAt);
    const handler = now - call.startedAt;
    this.#stages.handler.record(handler, call.count);
    if (queue + handler >= SLOW_CALL_MS)
      this.#stages.slowCalls.record(call.callClass.name, queue + handler, { queue, handler });
  }

  #count(
    { tally, submittedAt, startedAt, bytes, readBytes, count }: Call,
    ending: Ending,
    now: number,
  ): void {
    tally.completed += count;
    tally.bytes += bytes + readBytes;
    tally.waitMs += count * Math.max(0, startedAt - submittedAt);
    tally.runMs += now - startedAt;
    if (ending === 'timely') return;
    if (ending === 'cancelled') tally.cancelled += count;
    else countLoss(tally, ending, count);
  }

  #rebuild(): void {
    const now = this.#clock.monotonicMs();
    const { executors: declared, gateOf, createQueue } = this.#extension;
    const waiting: Call[] = [];
    const previous = new Map(this.#executors.map((executor) => [executor.name, executor]));
    for (const executor of this.#executors) {
      executor.accrue(now);
      for (let call; (call = executor.queue.take());) waiting.push(call);
      executor.uncounted = 0;
    }

    this.#bytes.configure(this.#settings.maxQueueBytes);
    this.#executors = planExecutors(this.#settings, this.#handlers, declared, this.#tuned).map((plan) => {
      const executor = previous.get(plan.name) ?? new Executor(plan.name, now);
      executor.configure(plan, this.#settings, createQueue);
      executor.gate = gateOf?.(plan.name);
      executor.timeShare = plan.name === SPLIT_EXECUTORS.Scan ? this.#scanShare : 1;
      return executor;
    });
    const running = this.#routes.assign(this.#executors.map(({ name }) => name));
    this.#executors.forEach((executor, index) => (executor.running = running[index]!));

    for (const call of waiting.sort((a, b) => a.sequence - b.sequence))
      this.#push(this.#executorOf(call), call);
    this.resume();
  }

  #executorOf(call: Call): Executor {
    return this.#executors[call.route.executorIndex]!;
  }

  #enqueue(executor: Executor, call: Call): void {
    const { queue } = executor;
    const isFull = executor.isFull && !call.callClass.isBoundedByService;
    const displaced = isFull ? queue.findDisplaced?.(call) : undefined;
    if (isFull && !displaced) return this.#refuse(executor, call, executor.full);

    call.state = 'Queued';
    call.sequence = this.#nextSequence++;
    this.#bytes.hold(call);
    this.#deadlines.set(call, call.deadline);
    executor.lastQueuedAt = call.submittedAt;
    this.#push(executor, call);
    if (!displaced) return;
    queue.remove(displaced);
    this.#refuse(executor, displaced, executor.full);
  }

  #push(executor: Executor, call: Call): void {
    if (call.callClass.isBoundedByService) executor.uncounted++;
    if (executor.queue.size === 0) this.#waiting.add(executor);
    executor.queue.push(call);
  }

  #setState(call: Call, state: 'Running' | 'Done'): void {
    if (call.state === 'Queued' && call.callClass.isBoundedByService) this.#executorOf(call).uncounted--;
    call.state = state;
  }

  /**
   * Starts waiting calls. A call that finishes inside `run` comes back here, and a flag
   * turns that recursion into a loop.
   */
  #dispatch(executor: Executor, startedAt: number): void {
    if (executor.dispatching || !executor.canStart(startedAt)) return;
    executor.dispatching = true;
    for (let now = startedAt; executor.queue.size > 0 && executor.canStart(now);) {
      this.#dispatchOne(executor, now);
      if (executor.running < executor.handlers) now = this.#clock.monotonicMs();
    }
    executor.dispatching = false;
  }

  #dispatchInTurns(gate: Gate, rivals: readonly Executor[]): void {
    for (let next, now; (next = takeTurn(rivals, (now = this.#clock.monotonicMs())));) {
      next.dispatching = true;
      const started = this.#dispatchOne(next, now);
      next.dispatching = false;
      if (started) next.aheadMs += gate.costOf(started.callClass.name);
    }
  }

  /** Takes one call from the queue, and returns it if it has started. */
  #dispatchOne(executor: Executor, now: number): Call | void {
    executor.accrue(now);
    const overdue = executor.queue.findOverdue?.(now, executor.serviceMs);
    if (overdue) {
      executor.queue.remove(overdue);
      return this.#refuse(executor, overdue, executor.overdue);
    }
    const call = executor.queue.take()!;
    if (call.deadline <= now) return this.#expire(executor, call);
    if (executor.shouldGiveWay(call, now)) return this.#refuse(executor, call, executor.overdue);
    this.#deadlines.delete(call);
    this.#start(executor, call, now);
    return call;
  }

  #start(executor: Executor, call: Call, now: number): void {
    this.#setState(call, 'Running');
    call.startedAt = now;
    executor.running++;
    call.route.running++;
    this.#stages.queue.record(Math.max(0, now - call.submittedAt), call.count);
    call.run();
  }

  #expireQueued(call: Call): void {
    if (this.cancel(call)) this.#expire(this.#executorOf(call), call);
  }

  #expire(executor: Executor, call: Call): void {
    executor.counts.expired += call.count;
    call.tally.unserved += call.count;
    this.#drop(call);
    call.expire();
  }

  #refuse(executor: Executor, call: Call, refusal: Refusal): void {
    executor.counts.refused += call.count;
    if (refusal.cause === 'QueueBytes') executor.counts.refusedForBytes += call.count;
    call.tally.unserved += call.count;
    this.#drop(call);
    call.refuse(refusal, executor.retryAfterMs);
  }

  #drop(call: Call): void {
    this.#setState(call, 'Done');
    this.#bytes.release(call);
    this.#deadlines.delete(call);
  }
}
