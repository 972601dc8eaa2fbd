import { isDefaultExecutor } from '../../runtime/control/executors.ts';
import type { MethodState } from '../../runtime/control/method-state.ts';
import type { ExecutorLoad, MethodLoad, Report } from '../../runtime/control/report.ts';
import { maxBy, sum } from './figures.ts';

/** Calls are held up when they spend this share of their service time waiting to start. */
const NOTABLE_WAIT_SHARE = 0.1;
/** A queue that has built up is meant to be gone in this time. */
const CATCH_UP_MS = 2000;
const NOTABLE_LATE_SHARE = 0.1;
/** With no queue, fewer handlers are tried only when there is little to lose. */
const MOSTLY_LATE = 0.5;
const MIN_LATE_CALLS = 10;
/** A shorter time without a success may be a pause of the machine. */
const STOPPED_MS = 500;
/** Calls this long end in waves, so the number that end in one window says little about how long they take. */
const LONG_CALL_MS = 500;

/** A pool is a set of handlers that is sized as one. This describes it as one member reported it. */
export interface Pool {
  /** A pool has its executor's name. A default executor that the user has split is one pool, `default`. */
  readonly name: string;
  readonly isFixed: boolean;
  readonly handlers: number;
  /** `running`, `waiting` and `serviceMs` are means over the window. */
  readonly running: number;
  readonly waiting: number;
  readonly serviceMs: number;
  readonly completed: number;
  /** This many calls end in a window on average, with the waves of long calls evened out. */
  readonly turnover: number;
  /** This is true if some of the pool's calls are long ones that succeed. */
  readonly hasLongCalls: boolean;
  readonly lateShare: number;
  readonly failedShare: number;
  /**
   * These rates count calls a second: those offered, those refused or expired, and the latter together with the late
   * ones.
   */
  readonly offeredRate: number;
  readonly unservedRate: number;
  readonly lostRate: number;
  /** This many calls a second succeeded in time. */
  readonly goodRate: number;
  /** This is true while the pool still runs calls that a larger size let in. */
  readonly isDraining: boolean;
  readonly bytesRefused: number;
  /** This is true if calls wait for the pool's handlers. */
  readonly isShort: boolean;
  /** This is true if calls wait with a handler free, because no worker can start them. */
  readonly isGated: boolean;
  /** This many handlers would serve all the pool's calls, if the calls took no longer than now. */
  readonly demand: number;
  /** This many handlers would have served the busiest moment. */
  readonly peak: number;
  /** The method that occupies the handlers longest comes first. */
  readonly methods: readonly MethodLoad[];
  readonly states: readonly MethodState[];
  /** If most of the pool's running calls are stalled, this is the method that has the most of those. */
  readonly stalledBy: MethodState | undefined;
}

export function poolsOf(report: Report): Pool[] {
  const byPool = Map.groupBy(report.load.executors, ({ name, isFixed }) =>
    isFixed && isDefaultExecutor(name) ? 'default' : name,
  );
  return [...byPool].map(([name, executors]) => describePool(name, executors, report));
}

export function isStrained({ isShort, lateShare, completed }: Pool): boolean {
  return isShort || (lateShare > MOSTLY_LATE && completed >= MIN_LATE_CALLS);
}

/** Tells whether a method's calls end late because of their own run time, and not because they queued. */
export function runsLate(method: MethodLoad): boolean {
  return method.late > NOTABLE_LATE_SHARE * method.completed && mostlyRuns(method);
}

export function mostlyRuns({ waitMs, runMs }: MethodLoad): boolean {
  return waitMs < runMs / 2;
}

/** Tells whether a method has had calls to run, and has finished none for much longer than a call takes. */
export function hasStopped({ quietMs, usualMs = 0 }: MethodState): boolean {
  return quietMs > Math.max(STOPPED_MS, 2 * usualMs);
}

/**
 * Adds three standard deviations to a mean concurrency (square-root staffing), so that few random arrivals have to
 * wait.
 */
export function withHeadroom(concurrency: number): number {
  return Math.ceil(concurrency + 3 * Math.sqrt(concurrency));
}

function describePool(name: string, executors: readonly ExecutorLoad[], report: Report): Pool {
  const { windowMs, sizes, load } = report;
  const total = (read: (executor: ExecutorLoad) => number): number => sum(executors.map(read));
  const handlers = name === 'default' ? sizes.handlers : executors[0]!.handlers;
  // The executors' shares of a pool are fixed, so the whole must be large enough for the neediest one.
  const scaled = (read: (executor: ExecutorLoad) => number): number =>
    Math.ceil(Math.max(...executors.map((it) => (read(it) * handlers) / it.handlers)));
  const completed = total((it) => it.completed);
  const unserved = total((it) => it.refused + it.expired);
  const late = total((it) => it.late);
  const isGated =
    total((it) => it.gatedMs) >
    Math.max(
      windowMs,
      total((it) => it.waitMs),
      NOTABLE_WAIT_SHARE * total((it) => it.busyMs),
    );
  const methods = load.methods.filter(({ executor }) => executors.some((it) => it.name === executor));
  const states = load.states.filter((state) => methods.some((it) => it.name === state.name));
  const turnover = total((it) => turnoverOf(it, report));
  const isStalled = sum(states.map(({ stalled }) => stalled)) > total((it) => it.running) / 2;
  return {
    name,
    isFixed: name !== 'default' && executors[0]!.isFixed,
    handlers,
    running: total((it) => it.busyMs) / windowMs,
    waiting: total((it) => it.waitMs + it.gatedMs) / windowMs,
    serviceMs: serviceMsOf(
      { busyMs: total((it) => it.busyMs), running: total((it) => it.running) },
      turnover,
    ),
    completed,
    turnover,
    hasLongCalls: executors.some((it) => findLongCalls(it, report).length > 0),
    lateShare: late / Math.max(1, completed),
    failedShare: total((it) => it.failed) / Math.max(1, completed),
    offeredRate: (total((it) => it.arrived) * 1000) / windowMs,
    unservedRate: (unserved * 1000) / windowMs,
    lostRate: ((unserved + late) * 1000) / windowMs,
    goodRate: ((turnover - late - total((it) => it.failed)) * 1000) / windowMs,
    isDraining: executors.some((it) => it.busyMs > 1.1 * it.handlers * windowMs),
    bytesRefused: total((it) => it.refusedForBytes),
    isShort: !isGated && executors.some((it) => isShortOfHandlers(it, windowMs)),
    isGated,
    demand: scaled((it) => demandOf(it, report)),
    peak: scaled((it) => it.peak),
    methods: methods.toSorted((a, b) => b.runMs - a.runMs),
    states,
    stalledBy: isStalled ? maxBy(states, ({ stalled }) => stalled) : undefined,
  };
}

/** Returns the executor's methods whose running calls are long, and can be expected to take what the last ones took. */
function findLongCalls(
  { name: executor }: ExecutorLoad,
  { load }: Report,
): (MethodLoad & { perMs: number })[] {
  return load.states.flatMap((state) => {
    const { name, running, usualMs = 0, hung, streak } = state;
    if (usualMs < LONG_CALL_MS || running === 0 || hung > 0 || streak || hasStopped(state)) return [];
    return load.methods
      .filter((it) => it.name === name && it.executor === executor && it.late + it.failed === 0)
      .map((method) => ({ ...method, perMs: running / usualMs }));
  });
}

function turnoverOf(executor: ExecutorLoad, report: Report): number {
  const long = findLongCalls(executor, report);
  const others = Math.max(0, executor.completed - sum(long.map(({ completed }) => completed)));
  return others + report.windowMs * sum(long.map(({ perMs }) => perMs));
}

/**
 * Estimates the service time by Little's law, which counts unfinished calls too. If no call has finished, the result is
 * a lower bound.
 */
function serviceMsOf(
  { busyMs, running }: Pick<ExecutorLoad, 'busyMs' | 'running'>,
  turnover: number,
): number {
  return busyMs / (turnover || running || 1);
}

function isShortOfHandlers(
  { peak, handlers, refused, expired, waitMs, busyMs }: ExecutorLoad,
  windowMs: number,
): boolean {
  const isWaitNotable = waitMs > NOTABLE_WAIT_SHARE * busyMs;
  return (
    peak > handlers &&
    (refused + expired > 0
      ? isWaitNotable || busyMs > (handlers * windowMs) / 2
      : isWaitNotable && waitMs > windowMs)
  );
}

function demandOf(executor: ExecutorLoad, report: Report): number {
  const { windowMs } = report;
  const { arrived, busyMs, waitMs, refused, expired, queued, peak, handlers } = executor;
  const serviceMs = serviceMsOf(executor, turnoverOf(executor, report));
  const offered = (arrived / windowMs) * serviceMs;
  // Callers that wait for each answer offer only what is served, so their demand shows as the queue.
  const isClosedLoop = refused + expired === 0 && arrived < 1.25 * executor.completed;
  const present = isClosedLoop ? (busyMs + waitMs) / windowMs : 0;
  const backlog = queued * Math.min(1, serviceMs / CATCH_UP_MS);
  return withHeadroom(Math.max(present, offered + backlog, Math.min(peak, 2 * handlers)));
}
