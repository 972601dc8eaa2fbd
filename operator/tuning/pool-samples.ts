import { SPLIT_EXECUTORS } from '../../runtime/control/executors.ts';
import type { Report } from '../../runtime/control/report.ts';
import { maxBy, sum } from './figures.ts';
import { mergeReports } from './merge-reports.ts';
import { isStrained, type Pool, poolsOf } from './pools.ts';
import { type Point, toPoint } from './search.ts';
import { sinceResize, type Situation } from './situation.ts';

/** Fewer completed calls than this are mostly noise, so a measurement waits up to `MAX_WINDOWS` for them. */
const ENOUGH_CALLS = 100;
const MAX_WINDOWS = 4;
/**
 * If at least this many calls were expected and under half of them completed, that is a collapse and needs no second
 * look.
 */
export const SIGNIFICANT_CALLS = 20;
const MAX_WARM_UP_MS = 20_000;
/**
 * Long calls count as steady once this many times their mean has passed since a resize, whatever the running ones show.
 */
const WARM_UP_CALLS = 3;
/** A mean this far above the age of the oldest running call is from a time when calls were slower. */
const STALE_FACTOR = 1.25;

/** A sample describes a pool in the member that is worst off. */
export interface PoolSample {
  readonly member: string;
  readonly pool: Pool;
  readonly report: Report;
  /**
   * `recent` has the pool's last few windows, including the present one. `sinceResize` has the reports with the present
   * sizes.
   */
  readonly recent: readonly Pool[];
  readonly sinceResize: readonly Report[];
  /** This is the most calls that run at once in a member that is doing well. */
  readonly healthyRunning: number;
}

/** A broker's scans are left out, since they are sized by what they do to its sends. */
export function samplePools({ members, sizes, bounds }: Situation): PoolSample[] {
  const all = members.flatMap((member) => poolsOf(member.reports.at(-1)!).map((pool) => ({ member, pool })));
  const byName = Map.groupBy(
    all.filter(({ pool }) => !pool.isFixed && !(bounds.protectsSends && pool.name === SPLIT_EXECUTORS.Scan)),
    ({ pool }) => pool.name,
  );
  return [...byName.values()].map((seen) => {
    const { member, pool } = maxBy(seen, (it) =>
      isStrained(it.pool) ? it.pool.demand : -1 / (1 + it.pool.peak),
    )!;
    return {
      member: member.name,
      pool,
      report: member.reports.at(-1)!,
      recent: member.reports.flatMap((report) => find(report, pool) ?? []),
      sinceResize: sinceResize(member, sizes),
      healthyRunning: Math.max(0, ...seen.map((it) => (isStrained(it.pool) ? 0 : it.pool.running))),
    };
  });
}

/** Tells whether the pool finished far more calls a few seconds ago, with far fewer running at once. */
export function hasCollapsed({ pool, recent }: PoolSample): boolean {
  return recent.some(
    ({ goodRate, running }) =>
      goodRate >= SIGNIFICANT_CALLS && goodRate > 2 * pool.goodRate && 2 * running < pool.running,
  );
}

/**
 * Measures a pool from windows that show its present size: calls from before the resize have ended, and later ones have
 * had time to.
 */
export function measure(
  { pool, sinceResize: reports }: PoolSample,
  best: Point | undefined,
): { pool: Pool; point: Point } | undefined {
  const warmUpMs = Math.min(MAX_WARM_UP_MS, pool.serviceMs, best?.serviceMs ?? Infinity);
  const usable = reports.filter((report) => {
    const seen = find(report, pool);
    const isDraining = seen?.isDraining && report.sinceResizeMs < MAX_WARM_UP_MS;
    return (
      seen &&
      isStrained(seen) &&
      report.sinceResizeMs >= warmUpMs &&
      !isDraining &&
      isTimed(seen, report, !best)
    );
  });
  for (let count = 1; count <= usable.length; count++) {
    const merged = mergeReports(usable.slice(-count));
    const measured = find(merged, pool)!;
    const expected = ((best?.goodput ?? 0) * merged.windowMs) / 1000;
    // The throughput of long calls is derived from their duration and not their count, so a few are enough.
    const isClear =
      measured.completed >= (measured.hasLongCalls ? SIGNIFICANT_CALLS : ENOUGH_CALLS) ||
      (expected >= SIGNIFICANT_CALLS && measured.completed < expected / 2);
    if (!isClear && count < MAX_WINDOWS) continue;
    const others = poolsOf(merged).filter(({ name }) => name !== pool.name);
    return { pool: measured, point: toPoint(measured, sum(others.map(({ lostRate }) => lostRate))) };
  }
  return undefined;
}

/** The times of long calls lag behind a change of size, so they count only once the calls have adjusted to it. */
function isTimed(
  { hasLongCalls, states, serviceMs }: Pool,
  { sinceResizeMs }: Report,
  isFirst: boolean,
): boolean {
  const oldestMs = Math.max(0, ...states.map((it) => it.oldestMs));
  const hasCaughtUp = isFirst || serviceMs <= STALE_FACTOR * oldestMs;
  return (
    !hasLongCalls || sinceResizeMs >= WARM_UP_CALLS * serviceMs || (hasCaughtUp && sinceResizeMs >= oldestMs)
  );
}

function find(report: Report, pool: Pool): Pool | undefined {
  return poolsOf(report).find(({ name }) => name === pool.name);
}
