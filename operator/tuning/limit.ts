import { byCause, diagnose } from './diagnose.ts';
import type { Cause, Finding } from './finding.ts';
import { shareHistory } from './shared-history.ts';
import type { Situation } from './situation.ts';

/** A limit or a need enters status once it has held this long, and leaves it more slowly, so that it does not flap. */
export const RISE_AFTER_MS = 3000;
const LIMIT_ENDS_AFTER_MS = 10_000;
const PRESUMPTION_ENDS_AFTER_MS = 500;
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
