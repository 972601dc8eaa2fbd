// A doubt is a clause about something that is not known to be a fault, and not known to be healthy either.
import type { MethodState } from '../../runtime/control/method-state.ts';
import type { Report } from '../../runtime/control/report.ts';
import { describeUsual } from './call-faults.ts';
import type { Finding } from './finding.ts';
import { count, duration, sum } from './figures.ts';
import { hasStopped } from './pools.ts';

const DOUBT_MS = 1000;

export function findDoubts(member: string, report: Report, findings: readonly Finding[]): string[] {
  const own = findings.filter((it) => it.member === member);
  const { states } = report.load;
  if (states.length === 0) return own.length === 0 ? doubtUntimedCalls(member, report) : [];
  // A blocked worker holds up the calls of every method, so it explains all doubts.
  if (own.some(({ cause }) => cause === 'Spinning')) return [];
  return states
    .filter(({ name }) => !own.some(({ method }) => method === name))
    .flatMap((state) => doubtRunningCalls(member, state) ?? doubtLastCalls(member, state) ?? []);
}

function doubtRunningCalls(member: string, state: MethodState): string | undefined {
  const { name, running, overdue, stalled, silent, oldestMs } = state;
  const where = `on ${member} for up to ${duration(oldestMs)}`;
  if (overdue > 0 || (stalled > 0 && hasStopped(state) && oldestMs > DOUBT_MS))
    return `${name} has ${count(running, 'call')} running ${where}, ${describeUsual(state)}, so it is slow or it hangs`;
  return silent > 0
    ? `${name} has ${count(silent, 'stream')} open ${where}, and has never sent a message, so it has nothing to say or it hangs`
    : undefined;
}

/** A fault is not over just because nobody has called since. */
function doubtLastCalls(member: string, { name, streak }: MethodState): string | undefined {
  if (!streak || streak.agoMs < DOUBT_MS) return undefined;
  const { late, failed, agoMs } = streak;
  const ended = [late > 0 && 'timed out', failed > 0 && 'failed'].filter(Boolean).join(' or ');
  return `${count(late + failed, 'call')} of ${name} on ${member} ${ended}, the last ${duration(agoMs)} ago, and none has succeeded since`;
}

/** During an upgrade, a pod of 0.1.0 says how many calls it runs, but not of which methods or for how long. */
function doubtUntimedCalls(member: string, { windowMs, load: { executors, workers } }: Report): string[] {
  const idle = executors.filter(({ completed, busyMs }) => completed === 0 && busyMs >= windowMs);
  const running = sum(idle.map((it) => it.running));
  if (workers.length === 0 || running === 0) return [];
  return [
    `${member} has ${count(running, 'call')} running and none has ended in ${duration(windowMs)}, so they are slow or they hang`,
  ];
}
