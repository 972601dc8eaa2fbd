// Turns the pods' reports and the broker's lags into a decision for each subscribed method.
import type { Report } from '../../runtime/control/report.ts';
import {
  type BacklogDecision,
  type Consumption,
  decideBacklog,
  type LagSample,
  subscriptionKeyOf,
  TREND_MS,
} from './backlog.ts';
import type { Bounds } from './bounds.ts';
import { maxBy, mean, sum } from './figures.ts';
import type { Finding } from './finding.ts';
import { isOfThePod } from './limit.ts';
import { mergeReports } from './merge-reports.ts';
import { partOf, shareOfPod } from './pod-share.ts';
import { hasStopped, poolsOf } from './pools.ts';
import type { Situation } from './situation.ts';

/** A lag that the broker has not told for this long is not known, and the pods' load alone decides again. */
export const LAG_LASTS_MS = 30_000;
/** The figures in the status are renewed only this often, since each change is a write to the API server. */
const WORDS_LAST_MS = 15_000;
/** Few calls this long end in a window, so their rate is taken from their usual time. */
const LONG_CALL_MS = 1000;

export interface SubscriptionNeed extends BacklogDecision {
  readonly method: string;
  readonly wordedAt: number;
}

export interface SubscriptionMemory {
  /** The cluster has had this many pods since `since`. */
  readonly pods: number;
  readonly since: number;
  readonly needs: ReadonlyMap<string, SubscriptionNeed>;
}

/** Keeps the last samples that are of the same shards, and span little more than `TREND_MS`. */
export function addSample(samples: readonly LagSample[], sample: LagSample): LagSample[] {
  const alike = samples.filter(
    ({ shards, atMs }) => shards === sample.shards && sample.atMs - atMs < LAG_LASTS_MS,
  );
  const first = alike.findLastIndex(({ atMs }) => sample.atMs - atMs >= TREND_MS);
  return [...alike.slice(Math.max(0, first)), sample];
}

/** While pods come or go, and until a trend is known, each subscription keeps the decision that it had. */
export function noteSubscriptions(
  situation: Situation,
  lags: ReadonlyMap<string, readonly LagSample[]>,
  limits: readonly Finding[],
  before: SubscriptionMemory | undefined,
): SubscriptionMemory | undefined {
  const { members, now } = situation;
  const subscriptions = members.flatMap(({ reports }) => reports.at(-1)!.load.subscriptions ?? []);
  if (subscriptions.length === 0) return undefined;
  const since = before?.pods === members.length ? before.since : now;
  const merged = members.map(({ reports }) => mergeReports(reports));
  const needs = new Map<string, SubscriptionNeed>();
  for (const [key, { method }] of new Map(subscriptions.map((it) => [subscriptionKeyOf(it), it]))) {
    const samples = lags.get(key) ?? [];
    if (now - (samples.at(-1)?.atMs ?? -Infinity) > LAG_LASTS_MS) continue;
    const earlier = before?.needs.get(key);
    if (Math.min(now - since, samples.at(-1)!.atMs - samples[0]!.atMs) < TREND_MS) {
      needs.set(key, earlier ?? { method, pods: members.length, wordedAt: now });
      continue;
    }
    const decision = decideBacklog(samples, measure(method, merged, situation, limits), earlier?.trial);
    needs.set(key, keepWords({ ...decision, method, wordedAt: now }, earlier));
  }
  return { pods: members.length, since, needs };
}

function keepWords(need: SubscriptionNeed, earlier: SubscriptionNeed | undefined): SubscriptionNeed {
  const isSame =
    earlier?.pods === need.pods &&
    earlier.cause === need.cause &&
    need.wordedAt - earlier.wordedAt < WORDS_LAST_MS;
  return isSame ? { ...need, why: earlier.why, wordedAt: earlier.wordedAt } : need;
}

/** Describes the backlog that calls for the most pods, if there is any. */
export function describeBacklog(memory: SubscriptionMemory | undefined): string | undefined {
  const behind = [...(memory?.needs.values() ?? [])].filter(({ cause }) => cause);
  const worst = maxBy(behind, ({ pods }) => pods);
  return worst && `The method ${worst.method} ${worst.why}.`;
}

function measure(
  method: string,
  merged: readonly Report[],
  { members, bounds }: Situation,
  limits: readonly Finding[],
): Consumption {
  // A new pod has finished no long call yet, so it goes by the others' time.
  const usualMs = mean(
    merged.flatMap(({ load }) => load.states.find(({ name }) => name === method)?.usualMs ?? []),
  );
  const pods = merged.map((report) => measurePod(method, report, bounds, usualMs));
  const hasGrown = members.some(({ reports }) => {
    const [first, last] = [reports[0]!, reports.at(-1)!];
    return handlersOf(method, last) > handlersOf(method, first) || last.sizes.workers > first.sizes.workers;
  });
  return {
    pods: pods.length,
    handledRate: sum(pods.map((it) => it.handledRate)),
    failedRate: sum(pods.map((it) => it.failedRate)),
    fedShare: mean(pods.map((it) => it.fedShare)),
    busyPods: sum(pods.map((it) => it.busyShare)),
    isHeldByDependency: limits.some(
      (it) => it.cause === 'Dependency' && !it.isPresumed && (it.method ?? method) === method,
    ),
    isGrowing: hasGrown && !limits.some(({ cause }) => isOfThePod(cause)),
  };
}

function handlersOf(method: string, report: Report): number {
  return (
    poolsOf(report).find(({ methods }) => methods.some(({ name }) => name === method))?.handlers ?? Infinity
  );
}

function measurePod(
  method: string,
  report: Report,
  bounds: Bounds,
  usualMs: number,
): Record<'handledRate' | 'failedRate' | 'fedShare' | 'busyShare', number> {
  const { load, windowMs } = report;
  const { handled = 0, failed = 0, fedMs = 0 } = load.subscriptions?.find((it) => it.method === method) ?? {};
  const state = load.states.find(({ name }) => name === method);
  const isLong = state && usualMs > LONG_CALL_MS && !state.streak && !hasStopped({ ...state, usualMs });
  const pool = poolsOf(report).find(({ methods }) => methods.some(({ name }) => name === method));
  const part = partOf(load, (name) => Number(name === method));
  return {
    handledRate: isLong ? (1000 * state.running) / usualMs : (1000 * handled) / windowMs,
    failedRate: (1000 * failed) / windowMs,
    fedShare: Math.min(1, fedMs / windowMs),
    // The tuner cannot add to a fixed number of handlers, so they can be full in a pod that is otherwise idle.
    busyShare: Math.min(
      1,
      Math.max(
        part * shareOfPod(report, bounds, undefined),
        pool?.isFixed ? pool.running / pool.handlers : 0,
      ),
    ),
  };
}
