import { isDefaultExecutor, stockHandlers } from '../../runtime/control/executors.ts';
import type { Sizes } from '../../runtime/control/settings.ts';
import { clamp, startingSizes } from './bounds.ts';
import { rangeOf, withHandlers } from './executor-sizes.ts';
import { poolsOf, withHeadroom } from './pools.ts';
import { threadsFor } from './pressure.ts';
import type { Proposal, Situation } from './situation.ts';

/** A pool shrinks once half of it has been enough for this long. */
const SHRINK_AFTER_MS = 60_000;
/** Load that comes back within this time after a shrink is periodic, and the next shrink waits as long. */
const PERIODIC_MS = 900_000;

export interface ShrinkBackoff {
  readonly shrunkAt?: number;
  readonly isPeriodic?: boolean;
}

export function afterChange(
  shrinkBackoff: ShrinkBackoff | undefined,
  now: number,
): ShrinkBackoff | undefined {
  return shrinkBackoff?.shrunkAt === undefined
    ? shrinkBackoff
    : { isPeriodic: now - shrinkBackoff.shrunkAt < PERIODIC_MS };
}

/** These are the largest sizes that any member has needed since `since`. */
export interface PeakNeeds {
  readonly since: number;
  readonly ioThreads: number;
  readonly workers: number;
  readonly handlers: Readonly<Record<string, number>>;
}

/**
 * Shrinks pools that are too large, but never below their starting sizes, so that an idle cluster is ready for its next
 * burst.
 */
export function shrink(
  situation: Situation,
  before: PeakNeeds | undefined,
  shrinkBackoff?: ShrinkBackoff,
): Proposal<PeakNeeds | undefined> {
  const afterMs = shrinkBackoff?.isPeriodic ? PERIODIC_MS : SHRINK_AFTER_MS;
  const peakNeeds = noteNeeds(situation, before);
  if (situation.now - peakNeeds.since < afterMs) return { memory: peakNeeds };
  const why = `no member needed more in the last ${afterMs / 1000} s`;
  return { memory: undefined, change: { sizes: smallerSizes(situation, peakNeeds), why } };
}

function noteNeeds({ members, now }: Situation, before: PeakNeeds | undefined): PeakNeeds {
  const reports = members.map((member) => member.reports.at(-1)!);
  const most = (pool: 'ioThreads' | 'workers'): number =>
    Math.max(before?.[pool] ?? 0, ...reports.map(({ load }) => threadsFor(load[pool])));
  const handlers = new Map(Object.entries(before?.handlers ?? {}));
  for (const { name, peak } of reports.flatMap(poolsOf))
    handlers.set(name, Math.max(handlers.get(name) ?? 0, peak));
  return {
    since: before?.since ?? now,
    ioThreads: most('ioThreads'),
    workers: most('workers'),
    handlers: Object.fromEntries(handlers),
  };
}

function smallerSizes({ sizes, bounds }: Situation, peakNeeds: PeakNeeds): Sizes {
  const start = startingSizes(bounds);
  const fit = (size: number, need: number, floor: number): number =>
    need <= size / 2 ? Math.min(size, Math.max(need, floor)) : size;
  let smaller: Sizes = {
    ...sizes,
    ioThreads: fit(sizes.ioThreads, peakNeeds.ioThreads, start.ioThreads),
    workers: fit(sizes.workers, peakNeeds.workers, start.workers),
  };
  for (const [name, handlers] of Object.entries({ default: sizes.handlers, ...sizes.executors })) {
    if (!Object.hasOwn(peakNeeds.handlers, name)) continue;
    const floor = isDefaultExecutor(name) ? start.handlers : stockHandlers(name);
    const size = fit(handlers, withHeadroom(peakNeeds.handlers[name]!), floor);
    smaller = withHandlers(smaller, name, clamp(size, rangeOf({ name, handlers }, smaller, bounds)));
  }
  return smaller;
}
