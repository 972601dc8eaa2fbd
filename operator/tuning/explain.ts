import type { Backlog, Inspection, SlowCall } from '../../runtime/control/messages.ts';
import { KEPT_REPLACEMENTS, type Replacement } from '../../runtime/control/replacement.ts';
import { type Load, type MethodLoad, type Report, type Stage, STAGES } from '../../runtime/control/report.ts';
import { byCause, diagnose } from './diagnose.ts';
import type { Finding } from './finding.ts';
import { findDoubts } from './doubts.ts';
import { duration, maxBy, sum } from './figures.ts';
import { addByName, mergeReports, METHOD_SUMS } from './merge-reports.ts';
import { shareHistory } from './shared-history.ts';
import { SHORTEST_WINDOW_MS } from './situation.ts';

const WINDOWS = 3;
/** Stock consumers commit every 5 s, so a healthy queue's oldest uncommitted message can be that old. */
const OLD_MESSAGE_MS = 10_000;
const SHOWN_SLOW_CALLS = 5;

export interface Evidence extends Inspection {
  readonly member: string;
  readonly backlogs: readonly Backlog[];
}

export interface Explanation {
  readonly windowMs: number;
  /** These are the mean times of the stages that any call went through. */
  readonly stages: readonly { readonly stage: Stage; readonly ms: number }[];
  /** The methods are summed over all members, and the busiest comes first. */
  readonly methods: readonly (MethodLoad & { readonly running: number; readonly oldestMs: number })[];
  readonly members: readonly { readonly name: string; readonly load: Load }[];
  /** The root cause comes first among the findings. The list is empty if nothing is wrong. */
  readonly findings: readonly Finding[];
  /** Each doubt is a clause about something that is not known to be a fault, and not known to be healthy either. */
  readonly doubts: readonly string[];
  /** The latest lost worker comes first. */
  readonly replacements: readonly (Replacement & { readonly member: string })[];
  readonly lateQueues: readonly (Backlog & { readonly isStuck: boolean })[];
  readonly slowCalls: readonly (SlowCall & { readonly member: string })[];
}

/** Explains why a cluster is slow, from what its members measured in the last few seconds. */
export function explain(
  evidence: readonly Evidence[],
  pastKnee: readonly string[] = [],
  windows = WINDOWS,
): Explanation {
  const measured = evidence.flatMap(({ member: name, reports }) => {
    const recent = measuredReports(reports, windows);
    return recent.length > 0 ? [{ name, report: mergeReports(recent) }] : [];
  });
  const members = shareHistory(measured);
  const loads = members.map(({ report }) => report.load);
  const lateQueues = evidence
    .flatMap(({ backlogs }) => backlogs)
    .filter(({ oldestAgeMs }) => oldestAgeMs > OLD_MESSAGE_MS)
    .map((backlog) => ({ ...backlog, isStuck: backlog.stillForMs > OLD_MESSAGE_MS }))
    .sort((a, b) => b.oldestAgeMs - a.oldestAgeMs);
  const findings = members.flatMap(({ name, report }) => diagnose(name, report, pastKnee));
  const windowMs = Math.max(0, ...members.map(({ report }) => report.windowMs));
  return {
    windowMs,
    stages: STAGES.flatMap((stage) => {
      const calls = sum(loads.map(({ stages }) => stages[stage].calls));
      return calls > 0 ? [{ stage, ms: sum(loads.map(({ stages }) => stages[stage].ms)) / calls }] : [];
    }),
    methods: addMethods(loads, windowMs),
    members: members.map(({ name, report }) => ({ name, load: report.load })),
    findings: [...findings.sort(byCause), ...blameConsumers(lateQueues)],
    doubts: [
      ...members.flatMap(({ name, report }) => findDoubts(name, report, findings)),
      ...evidence
        .filter(({ member }) => !members.some(({ name }) => name === member))
        .map(({ member }) => `${member} has not been ready long enough to be measured`),
    ],
    replacements: evidence
      .flatMap(({ member, reports }) =>
        (reports.at(-1)?.load.replacements ?? []).map((it) => ({ member, ...it })),
      )
      .sort((a, b) => a.agoMs - b.agoMs)
      .slice(0, KEPT_REPLACEMENTS),
    lateQueues,
    slowCalls: evidence
      .flatMap(({ member, slowCalls }) => slowCalls.map((call) => ({ member, ...call })))
      .sort((a, b) => b.atMs - a.atMs)
      .slice(0, SHOWN_SLOW_CALLS),
  };
}

/**
 * Returns the reports of the last few whole windows. Short windows among them are kept, since they may have the only
 * failed call.
 */
export function measuredReports(reports: readonly Report[], windows: number): Report[] {
  const ready = reports.filter((it) => it.ready);
  const [first] = ready.filter(({ windowMs }) => windowMs >= SHORTEST_WINDOW_MS).slice(-windows);
  return first ? ready.slice(ready.indexOf(first)) : [];
}

function addMethods(loads: readonly Load[], windowMs: number): Explanation['methods'] {
  const states = Map.groupBy(
    loads.flatMap((load) => load.states),
    ({ name }) => name,
  );
  const methods = addByName(
    loads.flatMap((load) => load.methods),
    METHOD_SUMS,
  ).map((method) => {
    const ofMethod = states.get(method.name) ?? [];
    const oldestMs = Math.max(0, ...ofMethod.map((it) => it.oldestMs));
    // A broker reports no states, so its figure is the mean over the window.
    const running =
      states.size > 0 ? sum(ofMethod.map((it) => it.running)) : Math.round(method.runMs / windowMs);
    return { ...method, running, oldestMs };
  });
  const timeOf = ({ runMs, waitMs, oldestMs }: (typeof methods)[number]): number => runMs + waitMs + oldestMs;
  return methods.sort((a, b) => timeOf(b) - timeOf(a));
}

function blameConsumers(queues: Explanation['lateQueues']): Finding[] {
  return [...Map.groupBy(queues, ({ group }) => group)].map(([group, ofGroup]) => {
    const { topic, queueId, owner, isStuck, oldestAgeMs } = maxBy(ofGroup, (it) => Number(it.isStuck))!;
    const who = owner ? `the consumer ${owner} of the group ${group}` : `the group ${group}`;
    const state = isStuck ? `${owner ? 'is stuck on' : 'has no consumer for'}` : 'is behind on';
    const fix = owner
      ? 'find the message that this consumer cannot finish, or restart it'
      : 'start a consumer for this group';
    return {
      cause: 'Consumer',
      group,
      evidence: `${who} ${state} queue ${queueId} of ${topic}, whose oldest message is ${duration(oldestAgeMs)} old`,
      remedy: isStuck
        ? fix
        : "if it is not catching up, add consumers to the group, and raise the Topic's spec.queues if each has only one",
    };
  });
}
