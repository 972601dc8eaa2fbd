import { isDefaultExecutor, shareOfMethod, SPLIT_EXECUTORS } from '../../runtime/control/executors.ts';
import type { MethodState } from '../../runtime/control/method-state.ts';
import type { MethodLoad } from '../../runtime/control/report.ts';
import type { Sizes } from '../../runtime/control/settings.ts';
import { type Bounds, DEFAULT_HANDLERS, type Range } from './bounds.ts';
import { duration, maxBy, sum } from './figures.ts';
import { hasStopped, type Pool } from './pools.ts';
import type { Change } from './situation.ts';

/** Classes of calls get handlers of their own once one takes this many times as long as another. */
export const SPLIT_AT = 4;
export const MIN_SHARE = 10;
const MAX_SHARES = 16;

export function withHandlers(sizes: Sizes, pool: string, size: number): Sizes {
  if (pool === 'default') return { ...sizes, handlers: size };
  const executors = { ...sizes.executors, [pool]: size };
  return { ...sizes, executors, handlers: sumOfShares(executors) || sizes.handlers };
}

/** The bounds are on the default executor as a whole, so a share has what the others leave. */
export function rangeOf(
  { name, handlers }: Pick<Pool, 'name' | 'handlers'>,
  sizes: Sizes,
  bounds: Bounds,
): Range {
  if (name === 'default') return bounds.handlers;
  if (!isDefaultExecutor(name)) return { ...DEFAULT_HANDLERS, min: 1 };
  const others = sizes.handlers - handlers;
  return { min: Math.max(1, bounds.handlers.min - others), max: bounds.handlers.max - others };
}

/** Divides a default executor in which slow calls occupy the handlers that fast ones wait for. */
export function findSplit(pool: Pool, sizes: Sizes, bounds: Bounds): Change | undefined {
  const conflict = pool.stalledBy ? findStalledMethod(pool, pool.stalledBy) : findSlowMethod(pool);
  return conflict && splitFor(conflict, pool, sizes, bounds);
}

/** Divides a default executor so that the two methods of a conflict no longer share a queue, if the bounds allow it. */
export function splitFor(conflict: Conflict, pool: Pool, sizes: Sizes, bounds: Bounds): Change | undefined {
  const { min, max } = bounds.handlers;
  const division =
    isDefaultExecutor(pool.name) && bounds.maySplit && min < max && findDivision(conflict, pool, sizes);
  if (!division) return undefined;
  // Each part starts with as many handlers as the whole had. Its own search then finds a better size.
  const byAccess = Object.entries(SPLIT_EXECUTORS).map(
    ([access, name]) =>
      [name, pool.methods.some((it) => it.access === access) ? pool.handlers : MIN_SHARE] as const,
  );
  const named = Object.entries(sizes.executors ?? {});
  const wanted = [
    ...(pool.name === 'default' ? byAccess : named.filter(([name]) => isDefaultExecutor(name))),
    ...(division.method === undefined ? [] : [[shareOfMethod(division.method), pool.handlers] as const]),
  ];
  const scale = Math.min(1, max / sum(wanted.map(([, size]) => size)));
  const shares = Object.fromEntries(wanted.map(([name, size]) => [name, Math.floor(size * scale)]));
  if (Object.values(shares).includes(0) || sumOfShares(shares) < min) return undefined;
  return {
    sizes: { ...sizes, handlers: sumOfShares(shares), executors: { ...sizes.executors, ...shares } },
    why: division.why,
  };
}

/**
 * Divides by access if that separates the slowest method from the fast ones. Otherwise that method gets its own share.
 */
function findDivision(
  { slow, busiest, why }: Conflict,
  pool: Pool,
  sizes: Sizes,
): { method?: string; why: string } | undefined {
  if (pool.name === 'default' && busiest.access !== slow.access) return { why };
  return Object.keys(sizes.executors ?? {}).length < MAX_SHARES ? { method: slow.name, why } : undefined;
}

/** A conflict is between a method that occupies the handlers or the workers, and the busiest of those that wait behind it. */
export interface Conflict {
  readonly slow: MethodLoad;
  readonly busiest: MethodLoad;
  readonly why: string;
}

function findSlowMethod({ methods }: Pool): Conflict | undefined {
  const [slow] = methods;
  if (!slow?.completed) return undefined;
  const serviceMs = ({ runMs, completed }: MethodLoad): number => runMs / completed;
  const fast = methods.filter((it) => SPLIT_AT * serviceMs(it) < serviceMs(slow));
  const busiest = maxBy(fast, ({ arrived }) => arrived);
  if (!busiest) return undefined;
  const why = `calls of ${busiest.name} (${duration(serviceMs(busiest))}) waited behind calls of ${slow.name} (${duration(serviceMs(slow))})`;
  return { slow, busiest, why };
}

/** Methods that are stalled too would gain nothing from handlers of their own. */
function findStalledMethod({ methods, states }: Pool, stalled: MethodState): Conflict | undefined {
  const slow = methods.find(({ name }) => name === stalled.name)!;
  const others = methods.filter(
    ({ name, arrived }) => arrived > 0 && !states.some((it) => it.name === name && it.stalled > 0),
  );
  const busiest = maxBy(others, ({ arrived }) => arrived);
  if (!busiest || !hasStopped(stalled)) return undefined;
  const why = `calls of ${busiest.name} waited behind calls of ${slow.name}, of which none had finished for ${duration(stalled.quietMs)}`;
  return { slow, busiest, why };
}

function sumOfShares(executors: Readonly<Record<string, number>>): number {
  return sum(Object.entries(executors).map(([name, size]) => (isDefaultExecutor(name) ? size : 0)));
}
