// When workers are the limit, more handlers help nobody. Executors share the workers' time evenly, so what keeps a light
// method fast is an executor that the heavy methods are not in.
import { shareOfMethod } from '../../runtime/control/executors.ts';
import type { MethodLoad, Report } from '../../runtime/control/report.ts';
import { type Bounds, clamp } from './bounds.ts';
import { type Conflict, MIN_SHARE, rangeOf, SPLIT_AT, splitFor, withHandlers } from './executor-sizes.ts';
import { duration, maxBy, sum } from './figures.ts';
import { type PoolSample, samplePools } from './pool-samples.ts';
import { type Pool, poolsOf, withHeadroom } from './pools.ts';
import { freeMemoryBytes } from './pressure.ts';
import type { Change, Situation } from './situation.ts';

/** One window may be a burst, or a worker that is still compiling. */
const WINDOWS = 2;
/** A shorter wait is not worth an executor. */
const NOTABLE_WAIT_MS = 5;
/** A worker takes about 4 ms of calls at a time, and as many again can be running. */
const WORK_IN_FLIGHT_MS = 8;

/** Keeps methods that compute for long from holding up those that do not. */
export function protectLightCalls(situation: Situation): Change | undefined {
  const { members, sizes, bounds } = situation;
  for (const { reports } of members) {
    const recent = reports.slice(-WINDOWS).map(poolsOf);
    if (recent.length < WINDOWS) continue;
    for (const pool of recent.at(-1)!.filter(({ isFixed }) => !isFixed)) {
      const conflict = findHeavyMethod(pool);
      const isLasting = recent.every((pools) =>
        pools.some((it) => it.name === pool.name && findHeavyMethod(it)),
      );
      const split = conflict && isLasting && splitFor(conflict, pool, sizes, bounds);
      if (split) return withShortQueue(split, conflict.slow, reports.at(-1)!, bounds);
    }
  }
  return samplePools(situation)
    .map((sample) => widen(situation, sample))
    .find(Boolean);
}

/** A heavy method that already loses calls gains nothing from a long queue, in which the rest would only be late. */
function withShortQueue(split: Change, heavy: MethodLoad, { windowMs }: Report, bounds: Bounds): Change {
  const name = shareOfMethod(heavy.name);
  const handlers = split.sizes.executors?.[name];
  if (handlers === undefined || heavy.unserved + heavy.late === 0) return split;
  const needed = Math.min(handlers, Math.max(MIN_SHARE, withHeadroom(heavy.runMs / windowMs)));
  const size = clamp(needed, rangeOf({ name, handlers }, split.sizes, bounds));
  return { ...split, sizes: withHandlers(split.sizes, name, size) };
}

/** Tells whether a pool's calls wait for workers that the far heavier calls of other pools mostly keep. */
export function isBehindHeavyCalls({ isGated, methods }: Pool, { load }: Report): boolean {
  const others = load.methods.filter((it) => !methods.includes(it));
  return isGated && threadMsOf(heavierThan(costOf(methods), others)) > threadMsOf(methods);
}

function findHeavyMethod({ isGated, methods }: Pool): Conflict | undefined {
  if (!isGated) return undefined;
  const conflicts = methods.flatMap((light) => {
    const heavy = heavierThan(costOf([light]), methods);
    const slow = maxBy(heavy, ({ threadMs }) => threadMs);
    if (!slow || threadMsOf(heavy) < threadMsOf(methods) / 2) return [];
    // No queue spares a call the wait for one heavy call that has begun.
    const waitMs = light.waitMs / light.completed;
    if (waitMs < Math.max(NOTABLE_WAIT_MS, 1.5 * costOf([slow]))) return [];
    const why = `calls of ${light.name} waited ${duration(waitMs)} behind calls of ${slow.name}, which each keep a worker for ${duration(costOf([slow]))}`;
    return [{ slow, busiest: light, why }];
  });
  return maxBy(conflicts, ({ busiest }) => busiest.arrived);
}

/** Light calls pile up while a heavy one runs, and only as many as have handlers can start before the next. */
function widen(
  { sizes, bounds }: Situation,
  { member, pool, report, sinceResize }: PoolSample,
): Change | undefined {
  const isPiling = pool.waiting > pool.handlers / 2 && isBehindHeavyCalls(pool, report);
  if (!isPiling || sinceResize.length < WINDOWS || freeMemoryBytes(report.load) < 0) return undefined;
  const usable = Math.ceil((WORK_IN_FLIGHT_MS * sizes.workers) / costOf(pool.methods));
  const size = clamp(Math.min(withHeadroom(pool.peak), usable), rangeOf(pool, sizes, bounds));
  if (size < 1.5 * pool.handlers) return undefined;
  const why = `up to ${pool.peak} light calls gather in ${member} while heavy ones keep its workers`;
  return { sizes: withHandlers(sizes, pool.name, size), why };
}

function heavierThan(costMs: number, methods: readonly MethodLoad[]): MethodLoad[] {
  return methods.filter((it) => it.completed > 0 && costOf([it]) > SPLIT_AT * costMs);
}

/** Returns how long a call of these methods keeps a worker's thread. Until one has ended, they do not count as light. */
function costOf(methods: readonly MethodLoad[]): number {
  const completed = sum(methods.map((it) => it.completed));
  return completed > 0 ? threadMsOf(methods) / completed : Infinity;
}

function threadMsOf(methods: readonly MethodLoad[]): number {
  return sum(methods.map(({ threadMs }) => threadMs));
}
