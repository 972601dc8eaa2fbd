import { isDefaultExecutor } from '../../runtime/control/executors.ts';
import type { Report } from '../../runtime/control/report.ts';
import type { Bounds } from './bounds.ts';
import { byCause, diagnose } from './diagnose.ts';
import type { Cause, Finding } from './finding.ts';
import { sum } from './figures.ts';
import { poolsOf } from './pools.ts';
import { overloadOf, TARGET_UTILIZATION } from './pressure.ts';
import { shareHistory } from './shared-history.ts';
import type { Situation } from './situation.ts';

/** A limit or a need enters status once it has held this long, and leaves it more slowly, so that it does not flap. */
const RISE_AFTER_MS = 3000;
const LIMIT_ENDS_AFTER_MS = 10_000;
const PRESUMPTION_ENDS_AFTER_MS = 500;
const NEED_FALLS_AFTER_MS = 60_000;
/** More pods would lift the limits with these causes. */
const OF_THE_POD = new Set<Cause>(['Memory', 'Cpu', 'Workers', 'IoThreads', 'Handlers', 'QueueBytes']);

/** This holds the value that the status shows, and since when the reports have shown another. */
export interface Debounced<Value> {
  readonly stated: Value;
  readonly pending?: { readonly value: Value; readonly since: number };
}

export function isOfThePod(cause: Cause): boolean {
  return OF_THE_POD.has(cause);
}

export function findLimits({ members }: Situation, pastKnee: readonly string[]): Finding[] {
  return shareHistory(members.map(({ name, reports }) => ({ name, report: reports.at(-1)! })))
    .flatMap(({ name, report }) => diagnose(name, report, pastKnee))
    .filter(({ isIntended }) => !isIntended)
    .sort(byCause);
}

/** Updates the stated limit to the first of the findings, once that finding has lasted long enough. */
export function noteLimit(
  findings: readonly Finding[],
  now: number,
  { stated, pending }: Debounced<Finding | undefined> = { stated: undefined },
): Debounced<Finding | undefined> {
  const [value] = findings;
  const isUnchanged = value ? findings.some((it) => byCause(it, value) === 0 && isSame(it, stated)) : !stated;
  if (isUnchanged) return { stated };
  const since = pending && Boolean(pending.value) === Boolean(value) ? pending.since : now;
  return now - since >= delayBefore(value, stated)
    ? { stated: value }
    : { stated, pending: { value, since } };
}

function isSame(finding: Finding, stated: Finding | undefined): boolean {
  return (
    finding.cause === stated?.cause && finding.method === stated.method && finding.member === stated.member
  );
}

function delayBefore(value: Finding | undefined, stated: Finding | undefined): number {
  if (!value && stated?.isPresumed) return PRESUMPTION_ENDS_AFTER_MS;
  if (!value || (stated && !value.losesCalls)) return LIMIT_ENDS_AFTER_MS;
  const isWorse = !stated || byCause(value, stated) < 0;
  return RISE_AFTER_MS - (isWorse ? (value.lastedMs ?? 0) : 0);
}

/**
 * Estimates how many pods would each run at the target utilization. A rise uses the lowest estimate while it lasted,
 * and a fall the highest.
 */
export function noteReplicas(
  { members, bounds, now }: Situation,
  limit: Finding | undefined,
  before: Debounced<number> | undefined,
): Debounced<number> {
  const shares = members.map(({ reports }) => shareOfPod(reports.at(-1)!, bounds, limit));
  const needed = Math.ceil(sum(shares) / TARGET_UTILIZATION);
  const isHeldUp = members.some(({ reports }) =>
    poolsOf(reports.at(-1)!).some((it) => it.isShort || it.isGated || it.bytesRefused > 0),
  );
  const seen = Math.max(1, needed, limit && isOfThePod(limit.cause) && isHeldUp ? members.length + 1 : 0);
  // The existing pods count as needed until a minute of reports has shown otherwise.
  const { stated, pending }: Debounced<number> = before ?? { stated: members.length };
  if (seen === stated) return { stated };
  const isRise = seen > stated;
  const { value: earlier, since } =
    pending && pending.value > stated === isRise ? pending : { value: seen, since: now };
  const value = isRise ? Math.min(earlier, seen) : Math.max(earlier, seen);
  return now - since >= (isRise ? RISE_AFTER_MS : NEED_FALLS_AFTER_MS)
    ? { stated: value }
    : { stated, pending: { value, since } };
}

/** Returns a member's load as a number of pods, each with its pools at their upper bounds. */
function shareOfPod(report: Report, bounds: Bounds, limit: Finding | undefined): number {
  const { load } = report;
  const isLimited = limit && isOfThePod(limit.cause);
  const threads = Math.max(
    sum(load.workers) / Math.max(1, bounds.workers.max),
    sum(load.ioThreads) / bounds.ioThreads.max,
    load.ioThreads[0] ?? 0,
  );
  const running = sum(
    poolsOf(report)
      .filter(({ name }) => isDefaultExecutor(name))
      .map((it) => it.running),
  );
  const handlers = limit?.cause === 'Dependency' ? 0 : running / bounds.handlers.max;
  // Under a quota, threads look busy while they are stopped.
  const share = Math.max(load.usedCores / load.availableCores, handlers, Math.min(1, threads));
  return isLimited ? share * overloadOf(load) : share;
}
