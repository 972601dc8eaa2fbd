import { isStrained, type Pool } from './pools.ts';
import { bestOf, MAX_PROBES, pastTheKnee, type Point, type Search, toPoint } from './search.ts';

/** A limit that was found is tested again after this long, with one small step. */
const FINDING_LASTS_MS = 360_000;
const RETEST_FACTOR = 1.5;
/**
 * An open search is kept this long without a shortage, because a rise always ends a shortage for a while and must be
 * judged if it returns.
 */
const OPEN_SEARCH_LASTS_MS = 60_000;
/**
 * The work counts as changed if calls finish this much faster or slower than before, for `DRIFT_REPORTS` reports in a
 * row.
 */
const DRIFT = 1.35;
const DRIFT_REPORTS = 3;

export interface SearchState extends Search {
  /** This is the time of the search's last step. */
  readonly at: number;
  /** This method occupied the handlers longest. */
  readonly method?: string;
  readonly hasCollapsed?: boolean;
  /** This is true while a size is being tried. */
  readonly isProbing?: boolean;
  readonly converged?: { readonly drifts: number };
}

/** The searches are keyed by pool. */
export type Searches = Readonly<Record<string, SearchState | undefined>>;

export function poolsPastKnee(searches: Searches = {}): string[] {
  return Object.entries(searches).flatMap(([pool, search]) => (search && pastTheKnee(search) ? [pool] : []));
}

/** Forgets what was learned of work that has since changed. */
export function review(searches: Searches, pools: readonly Pool[], now: number): Searches {
  const known = new Map(Object.entries(searches));
  return Object.fromEntries(pools.map((pool) => [pool.name, reviewOne(known.get(pool.name), pool, now)]));
}

function reviewOne(state: SearchState | undefined, pool: Pool, now: number): SearchState | undefined {
  if (!state || hasOtherWork(state, pool)) return undefined;
  const { converged, method, at } = state;
  if (!isStrained(pool)) {
    if (now - at > (converged ? FINDING_LASTS_MS : OPEN_SEARCH_LASTS_MS)) return undefined;
    return { ...state, isProbing: false, converged: converged && { drifts: 0 } };
  }
  if (!converged) return state;
  const drifts = hasDrifted(state, pool) ? converged.drifts + 1 : 0;
  if (drifts >= DRIFT_REPORTS) return { points: [], probes: 0, caution: 2, method, at: now };
  if (now - at < FINDING_LASTS_MS) return { ...state, converged: { drifts } };
  return { points: [], probes: MAX_PROBES, caution: RETEST_FACTOR, isRechecked: true, method, at: now };
}

function hasOtherWork({ method }: SearchState, { methods, completed }: Pool): boolean {
  const known = methods.find(({ name }) => name === method);
  return method !== undefined && completed > 0 && (known?.runMs ?? 0) < (methods[0]?.runMs ?? 0) / 4;
}

function hasDrifted(state: SearchState, pool: Pool): boolean {
  const before = state.points.find(({ size }) => size === pool.handlers) ?? bestOf(state)!;
  // A part of the raw rate is counted too, so that a change shows even where no call succeeds.
  const rateOf = (it: Point): number => it.goodput + (100 * it.concurrency) / it.serviceMs;
  const ratio = rateOf(toPoint(pool, 0)) / rateOf(before);
  const noise = 1 + 1 / Math.sqrt(Math.max(1, pool.completed));
  return !pool.isDraining && Math.max(ratio, 1 / ratio) > DRIFT * noise;
}
