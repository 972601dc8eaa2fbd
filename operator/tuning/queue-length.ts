// A queue's length follows its handlers, so the functions here change the handlers in order to resize the queue.
import { stockHandlers } from '../../runtime/control/executors.ts';
import { clamp, startingSizes } from './bounds.ts';
import { rangeOf, withHandlers } from './executor-sizes.ts';
import { isBehindHeavyCalls } from './heavy-methods.ts';
import { withHeadroom } from './pools.ts';
import { isSaturated } from './pressure.ts';
import type { PoolSample } from './pool-samples.ts';
import type { Change, Situation } from './situation.ts';

const OVERLOAD_WINDOWS = 3;
const QUIET_WINDOWS = 10;

/** Behind workers that cannot keep up, more handlers finish no more calls, and their queues make every one late. */
export function shortenQueue(
  { sizes, bounds }: Situation,
  { member, pool, report, recent, sinceResize, healthyRunning }: PoolSample,
): Change | undefined {
  const size = clamp(withHeadroom(Math.max(pool.running, healthyRunning)), rangeOf(pool, sizes, bounds));
  const isLasting =
    sinceResize.length >= OVERLOAD_WINDOWS &&
    recent
      .slice(-OVERLOAD_WINDOWS)
      .every((it) => it.isGated && it.waiting > it.handlers && it.unservedRate > 0);
  if (!isLasting || size > pool.handlers / 2 || !isSaturated(report, 'workers')) return undefined;
  if (isBehindHeavyCalls(pool, report)) return undefined;
  const why = `the workers of ${member} are full with ${Math.ceil(pool.running)} calls, and the ${Math.round(pool.waiting)} in the queue only wait longer`;
  return { sizes: withHandlers(sizes, pool.name, size), why };
}

/** Restores the starting size of a pool that an overload shrank, so that it has room for the next burst. */
export function restoreQueue(
  { sizes, bounds }: Situation,
  { pool, recent, sinceResize }: PoolSample,
): Change | undefined {
  const start = pool.name === 'default' ? startingSizes(bounds).handlers : stockHandlers(pool.name);
  const size = clamp(start, rangeOf(pool, sizes, bounds));
  const isQuiet =
    sinceResize.length >= QUIET_WINDOWS &&
    recent.slice(-QUIET_WINDOWS).every((it) => it.waiting < 1 && it.running < it.handlers / 2);
  if (!isQuiet || size <= pool.handlers) return undefined;
  return { sizes: withHandlers(sizes, pool.name, size), why: 'the overload has passed' };
}
