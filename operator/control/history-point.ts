import { z } from 'zod';
import { Span } from '../../runtime/control/history.ts';
import { Backlog, SlowCall } from '../../runtime/control/messages.ts';
import { Replacement } from '../../runtime/control/replacement.ts';
import { type Load, MethodLoad, STAGES } from '../../runtime/control/report.ts';
import { TuningMode } from '../api/common.ts';
import { TuningStatus } from '../api/status.ts';
import { type Evidence, explain, type Explanation, measuredReports } from '../tuning/explain.ts';
import { mean, sum } from '../tuning/figures.ts';
import { CAUSES } from '../tuning/finding.ts';

export const HistoryEvent = z.object({
  atMs: z.number(),
  type: z.enum(['Normal', 'Warning']),
  /** The tuner's changes have the reason `Resized`. */
  reason: z.string(),
  message: z.string(),
});
export type HistoryEvent = z.infer<typeof HistoryEvent>;

/** These figures cover every method and member, however few of them a point has room to list. */
const Totals = z.object({
  callsPerSecond: z.number(),
  completedPerSecond: z.number(),
  unservedPerSecond: z.number(),
  latePerSecond: z.number(),
  failedPerSecond: z.number(),
  /** This is the mean time that a completed call waited and ran. */
  latencyMs: z.number().optional(),
  /** This counts the members that were ready and measured. */
  members: z.int(),
  usedCores: z.number(),
  /** This is the memory of the member that held most. */
  residentBytes: z.number(),
});
export type Totals = z.infer<typeof Totals>;

/** A point is what `explain` would have said of a few seconds, with what happened in them. */
export const HistoryPoint = Span.extend({
  /** The members measured for this long, which may differ from the span by a report. Counts are over this time. */
  windowMs: z.number(),
  totals: Totals,
  stages: z.array(z.object({ stage: z.enum(STAGES), ms: z.number() })),
  methods: z.array(MethodLoad.extend({ running: z.number(), oldestMs: z.number() })),
  /** The busiest member comes first. `ioThreads` and `workers` are the shares of the time that they were busy. */
  members: z.array(
    z.object({
      name: z.string(),
      usedCores: z.number(),
      availableCores: z.number(),
      residentBytes: z.number(),
      ioThreads: z.number(),
      workers: z.number(),
    }),
  ),
  /** A finding keeps whatever other fields the diagnosis gave it. */
  findings: z.array(
    z.looseObject({
      cause: z.enum(CAUSES),
      evidence: z.string(),
      remedy: z.string(),
      member: z.string().optional(),
      method: z.string().optional(),
      group: z.string().optional(),
    }),
  ),
  doubts: z.array(z.string()),
  troubles: z.array(z.string()),
  replacements: z.array(Replacement.extend({ member: z.string() })),
  lateQueues: z.array(Backlog.extend({ isStuck: z.boolean() })),
  slowCalls: z.array(SlowCall.extend({ member: z.string() })),
  tuning: TuningStatus,
  tuningMode: TuningMode,
  events: z.array(HistoryEvent),
  /** This counts the events for which there was no room. */
  omittedEvents: z.int(),
});
export type HistoryPoint = z.infer<typeof HistoryPoint>;

export interface Step extends Omit<HistoryPoint, keyof Explanation | 'totals'> {
  /** This has the reports that came during the step, including those of members that have gone since. */
  readonly evidence: readonly Evidence[];
}

export function makePoint({ evidence, tuning, ...step }: Step): HistoryPoint {
  const found = explain(evidence, tuning.pastKnee, Infinity);
  // The limits repeat the findings, and earlier points have the earlier changes.
  const { limit: _limit, secondLimit: _secondLimit, changes, ...sizes } = tuning;
  return {
    ...step,
    windowMs: found.windowMs,
    totals: addUp(found, evidence),
    stages: [...found.stages],
    methods: [...found.methods],
    members: found.members.map(summarize).sort((a, b) => b.usedCores - a.usedCores),
    findings: found.findings.map((it) => ({ ...it })),
    doubts: [...found.doubts],
    replacements: [...found.replacements],
    lateQueues: [...found.lateQueues],
    slowCalls: [...found.slowCalls],
    tuning: { ...sizes, changes: changes?.slice(-1) },
  };
}

function summarize({ name, load }: { name: string; load: Load }): HistoryPoint['members'][number] {
  const { usedCores, availableCores, residentBytes } = load;
  const busy = { ioThreads: mean(load.ioThreads), workers: mean(load.workers) };
  return { name, usedCores, availableCores, residentBytes, ...busy };
}

function addUp({ members, methods, windowMs }: Explanation, evidence: readonly Evidence[]): Totals {
  // A report lists only some of the methods, but every call passes through an executor. Merged reports would lack
  // the executors that the tuner has just split.
  const executors = evidence.flatMap(({ reports }) =>
    measuredReports(reports, Infinity).flatMap(({ load }) => load.executors),
  );
  const rate = (read: (executor: Load['executors'][number]) => number): number =>
    windowMs > 0 ? (1000 * sum(executors.map(read))) / windowMs : 0;
  const completed = sum(methods.map((it) => it.completed));
  return {
    callsPerSecond: rate((it) => it.arrived),
    completedPerSecond: rate((it) => it.completed),
    unservedPerSecond: rate((it) => it.refused + it.expired),
    latePerSecond: rate((it) => it.late),
    failedPerSecond: rate((it) => it.failed),
    latencyMs: completed > 0 ? sum(methods.map((it) => it.waitMs + it.runMs)) / completed : undefined,
    members: members.length,
    usedCores: sum(members.map(({ load }) => load.usedCores)),
    residentBytes: Math.max(0, ...members.map(({ load }) => load.residentBytes)),
  };
}
