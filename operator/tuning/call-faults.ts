// This module finds why the calls of a method get no result: they hang, spin, run late or fail, or their workers are
// lost.
import { type Losses, MAX_STREAK_GAP_MS, type MethodState } from '../../runtime/control/method-state.ts';
import { MAX_SUSPECTS, type Replacement } from '../../runtime/control/replacement.ts';
import type { MethodLoad, Report } from '../../runtime/control/report.ts';
import type { Finding } from './finding.ts';
import { count, duration, maxBy, percent } from './figures.ts';
import { adviseSetting, isRoute } from './method-names.ts';
import { hasStopped, mostlyRuns } from './pools.ts';

export const NOTABLE_LOST_SHARE = 0.1;
const ONGOING_MS = 3000;
const BLOCKED_MS = 2000;

/** The subject of a diagnosis is one method in one member. */
interface Subject {
  readonly member: string;
  readonly report: Report;
  readonly method: MethodLoad;
  readonly state: MethodState | undefined;
  readonly isPodFull: boolean;
}

/** A method is judged on the outcomes of these calls. */
interface Outcomes extends Losses {
  readonly calls: number;
}

export function findCallFaults(member: string, report: Report, isPodFull: boolean): Finding[] {
  const { methods, states } = report.load;
  const lostWorkers = findLostWorkers(member, report);
  const faults = methods.flatMap((method) => {
    if (lostWorkers.some((it) => it.method === method.name)) return [];
    const state = states.find(({ name }) => name === method.name);
    const subject = { member, report, method, state, isPodFull };
    const fault = (state && findHang(member, state)) ?? findLosses(subject);
    // Calls that were lost with a worker are not a fault of their own method.
    const isBystander = fault?.cause === 'Errors' && state?.lastFailure?.kind === 'WorkerLost';
    return !fault || (isBystander && lostWorkers.length > 0) ? [] : [fault];
  });
  return [...lostWorkers, ...findBlockedWorker(member, states), ...faults];
}

/** A timer's or a listener's code belongs to no call, so any method with a call in that worker may have set it off. */
function findBlockedWorker(member: string, states: readonly MethodState[]): Finding[] {
  const suspects = states.filter(({ blockedMs, isExclusive }) => blockedMs > BLOCKED_MS && !isExclusive);
  if (suspects.length === 0) return [];
  const names = suspects.slice(0, MAX_SUSPECTS).map(({ name }) => name);
  const lastedMs = Math.max(...suspects.map(({ blockedMs }) => blockedMs));
  return [
    {
      cause: 'Spinning',
      member,
      method: names.length === 1 ? names[0] : undefined,
      evidence: `a timer or a listener has kept a worker of ${member} for ${duration(lastedMs)} without a break, during calls of ${names.join(' or ')}`,
      remedy: stopSpinning(undefined),
      losesCalls: true,
      isOutage: true,
      lastedMs,
    },
  ];
}

/** A fault that repeats slowly has not ended just because the latest window has none of it. */
function isOngoing(agoMs: number, gapMs: number): boolean {
  return gapMs <= MAX_STREAK_GAP_MS && agoMs < Math.max(ONGOING_MS, 2 * gapMs);
}

function findLostWorkers(member: string, { windowMs, load }: Report): Finding[] {
  return [...Map.groupBy(load.replacements, ({ reason }) => reason).values()].flatMap((all) => {
    const gaps = all.map(({ agoMs }, at) => (all[at - 1]?.agoMs ?? Infinity) - agoMs);
    const from = gaps.findLastIndex((gapMs) => gapMs > MAX_STREAK_GAP_MS);
    const series = all.slice(from);
    const { agoMs, reason } = series.at(-1)!;
    // A single worker that outgrows its memory loses no call, so it is not a fault by itself.
    const isPresent =
      series.length > 1
        ? isOngoing(agoMs, Math.max(...gaps.slice(from + 1)))
        : agoMs < windowMs && reason !== 'WorkerOverMemory';
    return isPresent ? [blameReplacements(member, series)] : [];
  });
}

function blameReplacements(member: string, series: readonly Replacement[]): Finding {
  const { reason, message, agoMs } = series.at(-1)!;
  const suspects = [
    ...Map.groupBy(
      series.flatMap(({ methods }) => methods),
      (name) => name,
    ),
  ];
  const most = Math.max(...suspects.map(([, times]) => times.length));
  const methods = suspects.filter(([, times]) => times.length === most).map(([name]) => name);
  const workers = `${count(series.length, 'worker')} of ${member}`;
  const when = series.length > 1 ? `in the last ${duration(series[0]!.agoMs)}` : `${duration(agoMs)} ago`;
  const common = {
    member,
    method: methods.length === 1 ? methods[0] : undefined,
    losesCalls: true,
    isOutage: reason !== 'WorkerOverMemory',
    lastedMs: series.length > 1 ? series[0]!.agoMs : 0,
  };
  if (reason === 'WorkerStuck') {
    const evidence = `${message}, so ${workers} had to be replaced ${when}`;
    return { ...common, cause: 'Spinning', evidence, remedy: stopSpinning(common.method) };
  }
  if (reason === 'WorkerOverMemory') {
    const evidence = `${workers} outgrew their memory ${when}: ${message}`;
    const remedy = 'find what the module keeps, or raise spec.workers.maxMemory';
    return { ...common, losesCalls: false, cause: 'Crashes', evidence, remedy };
  }
  const during = methods.length > 0 ? `during calls of ${methods.join(' or ')}` : 'outside any call';
  const evidence = `${workers} crashed ${when}, ${during}: ${message}`;
  return {
    ...common,
    cause: 'Crashes',
    evidence,
    remedy: `read the log of ${member}, which has each crash in full`,
  };
}

function stopSpinning(method: string | undefined, isExclusive = false): string {
  if (method === undefined)
    return "look for a loop or a blocking call in the module's timers and event listeners";
  const setting = isExclusive
    ? 'a timeout that is long enough'
    : 'exclusive and a timeout that is long enough';
  return `look for a loop or a blocking call in ${method}; if it needs the time, ${adviseSetting(method, setting)}`;
}

function findHang(member: string, state: MethodState): Finding | undefined {
  const { name, hung, spinningMs, isExclusive } = state;
  if (spinningMs > 0 && (!isExclusive || hung > 0)) {
    return {
      cause: 'Spinning',
      member,
      method: name,
      evidence: `a call of ${name} has kept a worker of ${member} for ${duration(spinningMs)} without a break`,
      remedy: stopSpinning(name, isExclusive),
      isPresumed: isUnproven(state),
      losesCalls: true,
      isOutage: true,
      lastedMs: spinningMs,
    };
  }
  return hung > 0 ? blameHang(member, state) : undefined;
}

/** `effect` is a clause that names a further consequence of the hang. */
export function blameHang(member: string, state: MethodState, effect?: string): Finding {
  const { name, running, hung, oldestMs, timeoutMs } = state;
  const calls = count(hasStopped(state) ? running : hung, 'call');
  return {
    cause: 'Dependency',
    member,
    method: name,
    evidence: `${name} has ${calls} hanging for up to ${duration(oldestMs)}, waiting for something outside ${member}, ${describeUsual(state)}${effect ? `; ${effect}` : ''}`,
    remedy:
      findBlockage(name) +
      (timeoutMs === undefined
        ? `; ${adviseSetting(name, 'a timeout that says how long a call may take')}`
        : ''),
    isPresumed: isUnproven(state),
    losesCalls: true,
    isOutage: true,
    lastedMs: oldestMs,
  };
}

/** Tells whether none of the method's calls has ended yet, in success or in failure. */
export function isUnproven({ usualMs, streak }: MethodState): boolean {
  return usualMs === undefined && !streak;
}

export function describeUsual({ usualMs }: MethodState): string {
  return usualMs === undefined
    ? 'and none has succeeded yet'
    : `where a call usually takes ${duration(usualMs)}`;
}

function findBlockage(method: string): string {
  return `find what ${method} waits for, such as a lock, a full pool or a host that does not answer, since more handlers or pods would not help`;
}

function outcomesOf({ method, state }: Subject): Outcomes {
  const { completed, cancelled, late, failed } = method;
  const { streak } = state ?? {};
  const inWindow = { ...method, calls: completed };
  if (!streak || completed > cancelled + late + failed) return inWindow;
  const calls = streak.late + streak.failed;
  const isLonger = calls > Math.max(1, late + failed);
  return isLonger && isOngoing(streak.agoMs, streak.longestGapMs) ? { ...streak, calls } : inWindow;
}

function findLosses(subject: Subject): Finding | undefined {
  const { member, method, state, report } = subject;
  const outcomes = outcomesOf(subject);
  const { calls, late, failed } = outcomes;
  if (late + failed <= NOTABLE_LOST_SHARE * calls) return undefined;
  const lateness = late > 0 ? blameLateness(subject, outcomes) : undefined;
  const areErrorsFirst = failed > late || (!lateness && failed > NOTABLE_LOST_SHARE * calls);
  const blame = areErrorsFirst ? blameErrors(subject, outcomes) : lateness;
  const isOutage = calls > 1 && late + failed === calls;
  const lastedMs = Math.max(report.windowMs, isOutage ? (state?.quietMs ?? 0) : 0);
  return blame && { ...blame, member, method: method.name, losesCalls: true, isOutage, lastedMs };
}

type Blame = Pick<Finding, 'cause' | 'evidence' | 'remedy'>;

function blameLateness(
  subject: Subject,
  { calls, late, lateOnThread, lateHeldUp }: Outcomes,
): Blame | undefined {
  const { member, method, state, isPodFull } = subject;
  const { name, completed, runMs } = method;
  const lateness = `${percent(late / calls)} time out or lose their caller`;
  const waiting = late - lateOnThread - lateHeldUp;
  const isOwnTime = completed === 0 || mostlyRuns(method);
  if (lateOnThread >= Math.max(waiting, lateHeldUp) && isOwnTime) {
    const evidence = `calls of ${name} keep a worker of ${member} busy past their deadline, and ${lateness}`;
    return { cause: 'Spinning', evidence, remedy: stopSpinning(name, state?.isExclusive) };
  }
  const isWaiting = waiting > Math.max(lateOnThread, lateHeldUp);
  if (isWaiting && state && hasStopped(state) && late === calls) {
    const evidence = `calls of ${name} wait for something outside ${member} that has let none finish in time for ${duration(state.quietMs)}, and ${lateness}`;
    return { cause: 'Dependency', evidence, remedy: findBlockage(name) + allowMoreTime(state) };
  }
  if (isPodFull || !isOwnTime) return undefined;
  const spend = completed > 0 ? `spend ${duration(runMs / completed)}` : 'spend their time';
  return (
    blameBlocker(subject, lateness) ??
    (isWaiting ? blameDependency(`calls of ${name} ${spend}`, member, lateness) : undefined)
  );
}

/** If no call has ever succeeded, the deadline may be at fault. */
function allowMoreTime({ name, timeoutMs, usualMs }: MethodState): string {
  if (usualMs !== undefined) return '';
  const deadline =
    timeoutMs === undefined
      ? "the callers' deadlines"
      : `spec.methods.${name}.timeout, which is ${duration(timeoutMs)}`;
  return `; if the calls are meant to take this long, raise ${deadline}`;
}

function blameBlocker({ member, method, report }: Subject, lateness: string): Blame | undefined {
  const callMs = method.runMs / method.completed;
  const blockers = report.load.methods.filter(
    ({ name, completed, threadMs }) =>
      completed > 0 &&
      threadMs / completed > callMs / 10 &&
      threadMs > callMs &&
      !report.load.states.some((it) => it.name === name && it.isExclusive),
  );
  const blocker = maxBy(blockers, ({ threadMs }) => threadMs);
  if (!blocker) return undefined;
  return {
    cause: 'Bursts',
    evidence: `each call of ${blocker.name} keeps a worker of ${member} for ${duration(blocker.threadMs / blocker.completed)}, and of the calls of ${method.name} ${lateness}`,
    remedy: `${isRoute(blocker.name) ? adviseSetting(blocker.name, 'exclusive') : `set spec.methods.${blocker.name}.exclusive`}, or make it faster`,
  };
}

export function blameDependency(subject: string, member: string, symptom: string): Blame {
  return {
    cause: 'Dependency',
    evidence: `${subject} waiting for something outside ${member}, and ${symptom}`,
    remedy: 'give what they wait for more capacity, since more handlers or pods would only add to its load',
  };
}

function blameErrors({ member, method: { name }, state }: Subject, { calls, failed }: Outcomes): Blame {
  const { kind = 'Unexpected', code } = state?.lastFailure ?? {};
  const [what, remedy] = {
    Unexpected: ['end in an unexpected error', `read the log of ${member}, which has the stacks`],
    Thrown: [`end in the error ${code}`, `find why ${name} throws it; its callers get the message`],
    WorkerLost: ['are lost with their worker', `see why workers were replaced in sluice status`],
  }[kind] as [string, string];
  return {
    cause: 'Errors',
    evidence: `${percent(failed / calls)} of the calls of ${name} on ${member} ${what}`,
    remedy,
  };
}
