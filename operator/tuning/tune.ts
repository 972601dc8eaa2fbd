import { isDeepStrictEqual } from 'node:util';
import { REPORT_INTERVAL_MS } from '../../runtime/control/report.ts';
import type { Sizes } from '../../runtime/control/settings.ts';
import type { LagSample } from './backlog.ts';
import { type Bounds, clampSizes, withinCores } from './bounds.ts';
import { byCause } from './diagnose.ts';
import { percent } from './figures.ts';
import type { Finding } from './finding.ts';
import { sizeHandlers } from './handlers.ts';
import { protectLightCalls } from './heavy-methods.ts';
import { findLimits, noteLimit, type Debounced } from './limit.ts';
import { isOutOfCpu } from './pressure.ts';
import { noteReplicas } from './replicas.ts';
import { type ScanMemory, sizeScans } from './scans.ts';
import { poolsPastKnee, type Searches } from './searches.ts';
import { afterChange, type PeakNeeds, type ShrinkBackoff, shrink } from './shrink.ts';
import type { Change, MemberReports, Proposal, Situation } from './situation.ts';
import { describeBacklog, noteSubscriptions, type SubscriptionMemory } from './subscriptions.ts';
import { sizeThreads, type ThreadMemory } from './threads.ts';

const STALE_AFTER_MS = 3 * REPORT_INTERVAL_MS;

interface MemberInput extends MemberReports {
  /**
   * This is the age of the member's last report. It is Infinity for a member that has none, such as one that is
   * starting.
   */
  readonly ageMs: number;
}

/**
 * The tuner remembers this plain data between decisions. Without it, the tuner starts afresh from the current sizes.
 */
export interface TuningHistory {
  readonly lastChange?: string;
  readonly decidedAt?: number;
  readonly threads?: ThreadMemory;
  readonly scans?: ScanMemory;
  readonly searches?: Searches;
  readonly peakNeeds?: PeakNeeds;
  readonly shrinkBackoff?: ShrinkBackoff;
  /** A bottleneck slows calls and a fault loses them. They are kept apart so that neither hides the other. */
  readonly bottleneck?: Debounced<Finding | undefined>;
  readonly fault?: Debounced<Finding | undefined>;
  readonly replicas?: Debounced<number>;
  readonly subscriptions?: SubscriptionMemory | undefined;
}

export interface TuningInput {
  readonly members: readonly MemberInput[];
  readonly bounds: Bounds;
  /** The members were last told to use these sizes. */
  readonly sizes: Sizes;
  readonly history?: TuningHistory;
  /** These are the latest lags of the cluster's subscriptions, the oldest first. */
  readonly lags?: ReadonlyMap<string, readonly LagSample[]>;
  /** A frozen tuner only diagnoses, and keeps the sizes within the bounds. */
  readonly isFrozen?: boolean;
  /** The time is in milliseconds, on any monotonic clock. */
  readonly now: number;
}

export interface TuningDecision {
  readonly sizes: Sizes;
  /** This is true if `sizes` differ from the input's. */
  readonly changed: boolean;
  /** The reason stays the same, word for word, while nothing changes. So do `limits` and `replicasNeeded`. */
  readonly reason: string;
  /** These are the fault and the bottleneck that no size relieves, if there are any. The root cause comes first. */
  readonly limits: readonly Omit<Finding, 'isOutage' | 'isPresumed' | 'lastedMs'>[];
  readonly replicasNeeded: number | undefined;
  /** While a subscribed method is behind, this says how far, and whether more pods would help. */
  readonly backlog: string | undefined;
  readonly history: TuningHistory;
}

/**
 * Decides the sizes for every member of a cluster, by the needs of its busiest. It may be called as often as reports
 * arrive.
 */
export function tune(input: TuningInput): TuningDecision {
  const { sizes, history = {}, now } = input;
  const bounded = clampSizes(sizes, input.bounds);
  if (!isDeepStrictEqual(bounded, sizes))
    return decide(sizes, { sizes: bounded, why: explainBounds(sizes, bounded) }, forget(history));

  const members = input.members.filter(({ reports }) => reports.length > 0);
  if (members.length === 0)
    return decide(sizes, undefined, { ...history, peakNeeds: undefined, subscriptions: undefined });
  if (members.some(({ ageMs }) => ageMs > STALE_AFTER_MS))
    return decide(sizes, undefined, { ...history, peakNeeds: undefined });
  // The tuner decides once for each round of reports, when all of them show the present sizes.
  const isNew = ({ reports, ageMs }: MemberInput): boolean =>
    now - ageMs > (history.decidedAt ?? -Infinity) && isDeepStrictEqual(reports.at(-1)!.sizes, sizes);
  if (!members.every(isNew)) return decide(sizes, undefined, history);

  const cores = Math.min(...members.map(({ reports }) => reports.at(-1)!.load.availableCores));
  const situation = {
    members,
    bounds: withinCores(input.bounds, cores),
    maxWorkers: input.bounds.workers.max,
    sizes,
    now,
  };
  const stated = [history.fault?.stated, history.bottleneck?.stated].filter((it) => it !== undefined);
  const subscriptions = noteSubscriptions(situation, input.lags ?? new Map(), stated, history.subscriptions);
  const noted = {
    ...history,
    decidedAt: now,
    subscriptions,
    replicas: noteReplicas(situation, bottleneckOf(history), subscriptions, history.replicas),
  };
  if (input.isFrozen) return keepSizes(situation, noted);
  const fitted = clampSizes(sizes, situation.bounds);
  if (!isDeepStrictEqual(fitted, sizes) && members.some(({ reports }) => isOutOfCpu(reports.at(-1)!.load)))
    return decide(sizes, { sizes: fitted, why: `a pod may use only ${cores} cores` }, forget(noted));
  return resize(situation, noted, members.length === input.members.length);
}

function explainBounds(sizes: Sizes, bounded: Sizes): string {
  const isDivided = sizes.executors === undefined && bounded.executors !== undefined;
  return isDivided
    ? "a broker's sends, reads and scans have handlers of their own"
    : 'a range or a pin changed';
}

function resize(situation: Situation, before: TuningHistory, isEveryoneHeard: boolean): TuningDecision {
  const { sizes } = situation;
  const scans = sizeScans(situation, before.scans ?? {});
  let history: TuningHistory = { ...before, scans: scans.memory };
  if (scans.change) return decide(sizes, scans.change, withLimit(situation, history, true));

  // This does not wait for new workers, which take seconds to start and to judge, and may not be enough.
  const protection = protectLightCalls(situation);
  if (protection)
    return decide(
      sizes,
      protection,
      withLimit(situation, { ...history, searches: undefined, peakNeeds: undefined }, true),
    );

  const threads = sizeThreads(situation, before.threads ?? {});
  history = { ...history, threads: threads.memory };
  // What was learned about handlers applies only to the old number of threads.
  if (threads.change) history = { ...history, searches: undefined, peakNeeds: undefined };
  if (threads.change || threads.isWaiting)
    return decide(sizes, threads.change, withLimit(situation, history, true));

  const handlers = sizeHandlers(situation, before.searches ?? {});
  history = { ...history, searches: handlers.memory };
  if (handlers.change)
    history = { ...history, shrinkBackoff: afterChange(before.shrinkBackoff, situation.now) };
  if (handlers.change || handlers.isWaiting)
    return decide(sizes, handlers.change, withLimit(situation, { ...history, peakNeeds: undefined }, true));

  const { memory: peakNeeds, change }: Proposal<PeakNeeds | undefined> = isEveryoneHeard
    ? shrink(situation, before.peakNeeds, before.shrinkBackoff)
    : { memory: undefined };
  if (change && !isDeepStrictEqual(change.sizes, sizes))
    return decide(sizes, change, {
      ...history,
      peakNeeds,
      shrinkBackoff: { ...before.shrinkBackoff, shrunkAt: situation.now },
    });
  return keepSizes(situation, { ...history, peakNeeds });
}

function keepSizes(situation: Situation, history: TuningHistory): TuningDecision {
  return decide(situation.sizes, undefined, withLimit(situation, history, false));
}

/** While sizes change, a bottleneck may be one that the tuner is about to relieve. A fault is stated regardless. */
function withLimit(situation: Situation, history: TuningHistory, isResizing: boolean): TuningHistory {
  const findings = findLimits(situation, poolsPastKnee(history.searches));
  const { faults = [], others = [] } = Object.groupBy(findings, (it) =>
    it.losesCalls ? 'faults' : 'others',
  );
  return {
    ...history,
    fault: noteLimit(faults, situation.now, history.fault),
    bottleneck: isResizing ? history.bottleneck : noteLimit(others, situation.now, history.bottleneck),
  };
}

/**
 * Returns the limit that decides whether more pods would help. Handlers that wait for a dependency are no reason for
 * more pods.
 */
function bottleneckOf({ bottleneck, fault }: TuningHistory): Finding | undefined {
  const isBehindDependency =
    fault?.stated?.cause === 'Dependency' && bottleneck?.stated?.cause === 'Handlers';
  return isBehindDependency ? fault.stated : (bottleneck?.stated ?? fault?.stated);
}

function forget({ decidedAt, bottleneck, fault, replicas, subscriptions }: TuningHistory): TuningHistory {
  return { decidedAt, bottleneck, fault, replicas, subscriptions };
}

function decide(before: Sizes, change: Change | undefined, history: TuningHistory): TuningDecision {
  const lastChange = change ? `${describeChange(before, change.sizes)}: ${change.why}.` : history.lastChange;
  const limits = [history.fault?.stated, history.bottleneck?.stated]
    .filter((it) => it !== undefined)
    .sort(byCause);
  const [limit] = limits;
  const parts = [lastChange, limit && `The limit: ${limit.evidence}; ${limit.remedy}.`];
  return {
    sizes: change?.sizes ?? before,
    changed: change !== undefined,
    reason: parts.filter(Boolean).join(' ') || 'No load has called for a change.',
    limits: limits.map(toStatus),
    replicasNeeded: history.replicas?.stated,
    backlog: describeBacklog(history.subscriptions),
    history: { ...history, lastChange },
  };
}

function toStatus({
  cause,
  evidence,
  remedy,
  member,
  method,
  losesCalls,
}: Finding): TuningDecision['limits'][number] {
  return {
    cause,
    evidence,
    remedy,
    ...(member && { member }),
    ...(method && { method }),
    ...(losesCalls && { losesCalls }),
  };
}

function describeChange(before: Sizes, after: Sizes): string {
  const flatten = ({ handlers, ioThreads, workers, executors = {} }: Sizes): Map<string, number> =>
    new Map([
      ['handlers', handlers],
      ...Object.entries(executors).map(([name, size]) => [`${name} handlers`, size] as const),
      ['IO threads', ioThreads],
      ['workers', workers],
    ]);
  const old = flatten(before);
  const steps = [...flatten(after)].flatMap(([name, size]) => {
    const from = old.get(name);
    if (from === undefined) return [`set ${name} to ${size}`];
    return from === size ? [] : [`${size > from ? 'raised' : 'lowered'} ${name} from ${from} to ${size}`];
  });
  if (after.scanShare !== before.scanShare)
    steps.push(`let scans run for ${percent(after.scanShare ?? 1)} of the time`);
  const what = new Intl.ListFormat('en').format(steps) || 'joined the default executor again';
  return `${what.charAt(0).toUpperCase()}${what.slice(1)}`;
}
