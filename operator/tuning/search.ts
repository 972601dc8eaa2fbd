// Throughput rises with handlers until something that the calls wait for is full, and then stays level or falls. This
// module finds the top of that curve from a few measured points.
import { clamp, type Range, STARTING_HANDLERS } from './bounds.ts';
import { maxBy, mean } from './figures.ts';
import { type Pool, runsLate } from './pools.ts';

export const MAX_PROBES = 6;
/** Sizes closer than this, as a ratio, are not told apart by a second's measurement. */
const RESOLUTION = 1.35;
/** A size scores this much better for each halving, so that the smaller of two sizes with nearly equal results wins. */
const SMALLER_SIZE_BONUS = 0.025;
/** Results this close to the best are taken as equal to it. */
const NOISE = 0.07;
/** Callers that retry at once inflate the offered load, so a step is bounded. */
const MAX_GROWTH = 8;
const MIN_GROWTH = 1.2;
/**
 * The cost of overshooting the knee grows with the square of the step, so the first step, and any after a slowdown, is
 * at most this factor.
 */
export const CAUTIOUS_GROWTH = 3;
const SLIGHT_SLOWDOWN = 1.1;
const CONTRADICTION = 2;
const FIRST_REACH = CAUTIOUS_GROWTH * STARTING_HANDLERS;

export interface Point {
  readonly size: number;
  /** The concurrency is `size` if calls waited for handlers, and otherwise the number of calls that ran at once. */
  readonly concurrency: number;
  readonly serviceMs: number;
  readonly isLate: boolean;
  /** These handlers finish this many calls a second in time. */
  readonly goodput: number;
  /**
   * The other pools lost this many calls a second meanwhile. That counts, since they may share what these calls use.
   */
  readonly lostElsewhere: number;
}

export interface Search {
  /** The points are sorted by rising concurrency. `order` rises with the time of measurement. */
  readonly points: readonly (Point & { readonly order: number })[];
  readonly isRechecked?: boolean;
  readonly probes: number;
  /** If a limit has been met before, the first step grows the pool by at most this factor. */
  readonly caution?: number;
}

export interface Step {
  readonly size: number;
  /** `Grow` follows from the load; `Probe` tries a size to learn; `Converge` ends the search; `Retreat` leaves a collapse. */
  readonly kind: 'Grow' | 'Probe' | 'Converge' | 'Retreat';
}

export function toPoint(pool: Pool, lostElsewhere: number): Point {
  const { handlers: size, serviceMs, turnover, methods } = pool;
  const concurrency = pool.isShort && !pool.isDraining ? size : Math.max(1, pool.running);
  const goodShare = turnover > 0 ? 1 - pool.lateShare - pool.failedShare : 0;
  const goodput = ((concurrency * 1000) / serviceMs) * goodShare;
  return { size, concurrency, serviceMs, isLate: methods.slice(0, 1).some(runsLate), goodput, lostElsewhere };
}

/** Adds a point. More calls at once never make each call faster, so older points that say so are dropped as stale. */
export function withPoint<State extends Search>(search: State, point: Point): State {
  const isStale = search.points.some((old) => {
    const [fewer, more] = old.concurrency <= point.concurrency ? [old, point] : [point, old];
    return fewer.serviceMs > CONTRADICTION * more.serviceMs;
  });
  const order = 1 + Math.max(0, ...search.points.map((it) => it.order));
  if (isStale) return { ...search, points: [{ ...point, order }], probes: 0 };
  const points = [...search.points.filter(({ size }) => size !== point.size), { ...point, order }];
  return { ...search, points: points.sort((a, b) => a.concurrency - b.concurrency) };
}

/**
 * If calls are as fast at the best point as anywhere, only older points say that more handlers are worse, and they
 * may be from a slowdown that has passed. Returns the search without them, once.
 */
export function recheck<State extends Search>(search: State): State | undefined {
  const { best, above } = aroundBest(search);
  const fastestMs = Math.min(...search.points.map(({ serviceMs }) => serviceMs));
  const isSuspect = best.goodput > 0 && best.serviceMs < RESOLUTION * fastestMs;
  const higher = search.points.filter(({ concurrency }) => concurrency > best.concurrency);
  const isConfirmed = higher.some(
    (it) =>
      it.concurrency > RESOLUTION * best.concurrency &&
      (it.order > best.order || RESOLUTION * it.goodput > best.goodput),
  );
  if (!above || !isSuspect || isConfirmed || search.isRechecked) return undefined;
  return { ...search, points: [best], caution: 2, isRechecked: true, probes: MAX_PROBES - 1 };
}

/** Returns the smallest point that is about as good as the top one. */
export function bestOf({ points }: Search): Search['points'][number] | undefined {
  const top = maxBy(points, scoreOf);
  return points.find((it) => scoreOf(it) >= scoreOf(top!) - (NOISE / 2) * top!.goodput);
}

/** Returns a point above the best one, if there is any. Such a point shows that more handlers do not help. */
export function pastTheKnee(search: Search): Point | undefined {
  const best = bestOf(search);
  return search.points.findLast(({ concurrency }) => best && concurrency > best.concurrency);
}

/** Returns the first size to try for a pool that has not been measured. */
function firstReach({ handlers, demand }: Pool, caution: number | undefined): number {
  return Math.min(demand, Math.ceil(caution ? handlers * caution : Math.max(FIRST_REACH, 2 * handlers)));
}

/**
 * Chooses the next step of a search that has at least one point. `range.max` is the present size when more handlers
 * cannot help.
 */
export function nextStep(search: Search, pool: Pool, range: Range, maxProbes: number): Step {
  const { best, below, above } = aroundBest(search);
  const mayGrow = !above && best.concurrency === best.size && best.size < range.max;
  if (mayGrow && (!below || isLinear(below, best))) {
    const growth = below && slowdown(below, best) < SLIGHT_SLOWDOWN ? MAX_GROWTH : CAUTIOUS_GROWTH;
    const reach = below ? Math.min(pool.demand, growth * best.size) : firstReach(pool, search.caution);
    return {
      kind: 'Grow',
      size: clamp(Math.max(reach, Math.ceil(MIN_GROWTH * best.size), pool.handlers), range),
    };
  }
  const gap = search.probes < maxProbes && findGap(search, range, mayGrow);
  if (gap) return { kind: 'Probe', size: clamp(middleOf(gap), range) };
  return { kind: 'Converge', size: clamp(above ? centreOfTop(search, best) : best.size, range) };
}

/** Returns the widest range of sizes beside the best point in which a better one may lie. */
function findGap(search: Search, range: Range, mayGrow: boolean): Gap | undefined {
  const { best, below, above } = aroundBest(search);
  if (search.points.length === 1 && !best.isLate) return undefined;
  // A lowest point that is nearly as good with half the handlers is on a plateau, which begins somewhere below it.
  const lowest = search.points[0]!;
  const isOnPlateau =
    2 * lowest.concurrency <= best.concurrency && lowest.goodput > (1 - 2 * NOISE) * best.goodput;
  const end = isOnPlateau ? lowest : best;
  const lower = { from: lowestRival(end, isOnPlateau ? undefined : below, range), to: end.concurrency };
  const isLevel = above && scoreOf(above) > scoreOf(best) - NOISE * best.goodput && !below;
  const top = isLevel ? 0 : (above?.concurrency ?? (mayGrow ? 4 * best.size : 0));
  const upper = { from: best.concurrency, to: Math.min(top, range.max) };
  // Calls that finish late are seldom helped by more concurrency, so fewer handlers are tried first.
  return maxBy(
    [lower, upper].filter((it) => isOpen(it, search)),
    (it) => (best.isLate && it === lower ? Infinity : it.to / it.from),
  );
}

function aroundBest(search: Search): {
  best: Search['points'][number];
  below?: Point;
  above?: Point;
} {
  const best = bestOf(search)!;
  const at = search.points.indexOf(best);
  return {
    best,
    below: search.points[at - 1],
    above: search.points[at + 1],
  };
}

interface Gap {
  readonly from: number;
  readonly to: number;
}

/** Returns the middle of all the good points, which depends less on luck than the single best one. */
function centreOfTop({ points }: Search, best: Point): number {
  const top = points.filter(
    (it) => scoreOf(it) >= scoreOf(best) - NOISE * best.goodput && it.concurrency <= 4 * best.concurrency,
  );
  // Where no size helps, the starting one is the best place to wait for a recovery.
  return best.goodput === 0
    ? STARTING_HANDLERS
    : Math.round(2 ** mean(top.map(({ concurrency }) => Math.log2(concurrency))));
}

function scoreOf({ goodput, concurrency, lostElsewhere }: Point): number {
  return goodput * (1 - SMALLER_SIZE_BONUS) ** Math.log2(concurrency) - lostElsewhere;
}

function slowdown(below: Point, best: Point): number {
  return best.concurrency / best.goodput / (below.concurrency / below.goodput);
}

function isLinear(below: Point, best: Point): boolean {
  return slowdown(below, best) < Math.min(RESOLUTION, Math.sqrt(best.concurrency / below.concurrency));
}

/**
 * Returns the fewest handlers that could match the best point. Goodput grows at most in proportion to handlers, so the
 * point below bounds that.
 */
function lowestRival(best: Point, below: Point | undefined, { min }: Range): number {
  if (below)
    return Math.max(min - 1, below.concurrency, (below.concurrency * best.goodput) / below.goodput || 0);
  return Math.max(min - 1, best.concurrency / (best.goodput === 0 ? 64 : 16), 0.5);
}

function isOpen(gap: Gap, { points }: Search): boolean {
  return gap.to / gap.from > RESOLUTION && !points.some(({ size }) => size === middleOf(gap));
}

function middleOf({ from, to }: Gap): number {
  return Math.round(Math.sqrt(from * to));
}
