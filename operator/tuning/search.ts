// Throughput rises with handlers until something that the calls wait for is full, and then stays level or falls.
// This finds the top of that curve from a few measured points.
import { clamp, type Range, STARTING_HANDLERS } from './bounds.ts';
import { maxBy, mean } from './figures.ts';
import { type Pool, runsLate } from './pools.ts';

export const MAX_PROBES = 6;
/** Sizes closer than this, as a ratio, are not told apart by a second's measurement. */
const RESOLUTION = 1.35;
/** Of two sizes with nearly equal results, the smaller wins: it is this much better for each doubling. */
const SMALLER_SIZE_BONUS = 0.025;
/** Results this close to the best are taken as equal to it. */
const NOISE = 0.07;
/** Callers that retry at once inflate the offered load, so a step is bounded. */
const MAX_GROWTH = 8;
const MIN_GROWTH = 1.2;
/** Overshooting a knee costs with the square of the step, so the first is smaller, as is one after any slowing. */
export const CAUTIOUS_GROWTH = 3;
const SLIGHT_SLOWDOWN = 1.1;
const CONTRADICTION = 2;
const FIRST_REACH = CAUTIOUS_GROWTH * STARTING_HANDLERS;

export interface Point {
  readonly size: number;
  /** Its `size` if calls waited for handlers, and otherwise the calls that ran at once. */
  readonly concurrency: number;
  readonly serviceMs: number;
  readonly isLate: boolean;
  /** Calls a second that these handlers finish in time. */
  readonly goodput: number;
  /** Calls a second that the other pools lost meanwhile, since they may share what these calls use. */
  readonly lostElsewhere: number;
}

export interface Search {
  /** By rising concurrency. `order` rises with the time of measurement. */
  readonly points: readonly (Point & { readonly order: number })[];
  readonly isRechecked?: boolean;
  readonly probes: number;
  /** Set once a limit has been met before, so that the first step is no more than this factor. */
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

/** More calls at once never make each faster, so points that say so are from before something changed. */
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

/** The smallest that is about as good as the top one. */
export function bestOf({ points }: Search): Search['points'][number] | undefined {
  const top = maxBy(points, scoreOf);
  return points.find((it) => scoreOf(it) >= scoreOf(top!) - (NOISE / 2) * top!.goodput);
}

/** A point above the best, which shows that more handlers do not help. */
export function pastTheKnee(search: Search): Point | undefined {
  const best = bestOf(search);
  return search.points.findLast(({ concurrency }) => best && concurrency > best.concurrency);
}

/** The size for a pool that nothing is known of. */
function firstReach({ handlers, demand }: Pool, caution: number | undefined): number {
  return Math.min(demand, Math.ceil(caution ? handlers * caution : Math.max(FIRST_REACH, 2 * handlers)));
}

/** The search must have a point. `range.max` is the present size when more handlers cannot help. */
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

/** The widest stretch beside the best point in which a better one may be. */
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
  // Calls that finish late are seldom helped by more company, so fewer handlers are tried first.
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

/** The single best point owes something to luck, and the middle of all the good ones less. */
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

/** Goodput grows at most in proportion to handlers, so the point below shows how many could match the best. */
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
