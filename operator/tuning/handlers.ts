import { clamp, type Range, STARTING_HANDLERS } from './bounds.ts';
import { findSplit, rangeOf, withHandlers } from './executor-sizes.ts';
import { duration, sum } from './figures.ts';
import { isStrained, type Pool, withHeadroom } from './pools.ts';
import { busyness, freeMemoryBytes, isOutOfCpu } from './pressure.ts';
import { restoreQueue, shortenQueue } from './queue-length.ts';
import { hasCollapsed, measure, type PoolSample, samplePools, SIGNIFICANT_CALLS } from './pool-samples.ts';
import {
  bestOf,
  MAX_PROBES,
  nextStep,
  pastTheKnee,
  recheck,
  type Step,
  CAUTIOUS_GROWTH,
  withPoint,
} from './search.ts';
import { review, type Searches, type SearchState } from './searches.ts';
import type { Proposal, Situation } from './situation.ts';

const MINOR_SHARE = 0.1;
/** Workers that are this busy gain nothing from more calls at once. */
const WORKERS_FULL = 0.97;
/** A handler and its share of the queue take at least this many calls. */
const CALLS_FOR_EACH_HANDLER = 9;
const RETREAT = 8;

/** Sizes one pool of handlers at a time, the fastest calls' first, since pools may share what their calls wait for. */
export function sizeHandlers(situation: Situation, before: Searches): Proposal<Searches> {
  const samples = samplePools(situation);
  let memory = review(
    before,
    samples.map(({ pool }) => pool),
    situation.now,
  );
  const rank = ({ pool }: PoolSample): number => (memory[pool.name]?.isProbing ? -1 : pool.serviceMs);
  for (const sample of samples
    .filter((it) => needsStep(it, memory[it.pool.name]))
    .sort((a, b) => rank(a) - rank(b))) {
    const { pool } = sample;
    const split = pool.isShort && findSplit(pool, situation.sizes, situation.bounds);
    if (split) return { memory: {}, change: split };
    const proposal = advance(
      situation,
      sample,
      memory[pool.name] ?? { points: [], probes: 0, at: situation.now },
    );
    memory = { ...memory, [pool.name]: proposal.memory };
    if (proposal.change || proposal.isWaiting) return { ...proposal, memory };
  }
  for (const sample of samples) {
    const change = shortenQueue(situation, sample) ?? restoreQueue(situation, sample);
    if (change) return { memory: { ...memory, [sample.pool.name]: undefined }, change };
  }
  return { memory };
}

/**
 * Tells whether a pool's size should be searched. Some calls, such as long polls, are always late, so lateness without
 * a queue counts only after a collapse.
 */
function needsStep(sample: PoolSample, state: SearchState | undefined): boolean {
  const { pool } = sample;
  return (
    isStrained(pool) &&
    !state?.converged &&
    (pool.isShort || Boolean(state?.isProbing && state.hasCollapsed) || hasCollapsed(sample))
  );
}

function advance(situation: Situation, sample: PoolSample, state: SearchState): Proposal<SearchState> {
  const { sizes, now } = situation;
  const { pool } = sample;
  // Until a call ends there is nothing to measure, and a first point of zero would mislead the search.
  if (pool.stalledBy && pool.completed === 0 && state.points.length === 0) return { memory: state };
  const range = withoutGrowthIfStalled(usefulRange(situation, sample), pool, state);
  const { search, step } = stepUnmeasured(sample, state, range) ?? stepMeasured(sample, state, range);
  if (!step) return { memory: state, isWaiting: true };
  const memory: SearchState = {
    ...search,
    at: now,
    hasCollapsed: state.hasCollapsed === true || hasCollapsed(sample),
    method: pool.methods[0]?.name ?? state.method,
    probes: search.probes + Number(step.kind === 'Probe'),
    isProbing: step.kind !== 'Converge',
    // A search that only hit a bound has not converged, because the bound may be lifted at any time.
    converged: step.kind === 'Converge' && search.points.length > 1 ? { drifts: 0 } : undefined,
  };
  if (step.size === pool.handlers) return { memory };
  return {
    memory,
    change: { sizes: withHandlers(sizes, pool.name, step.size), why: explainStep(step, sample, memory) },
  };
}

interface Move {
  readonly search: SearchState;
  readonly step?: Step;
}

/** Two cases cannot wait for a measurement: a large pool that has collapsed, and calls that have yet to end. */
function stepUnmeasured(sample: PoolSample, search: SearchState, range: Range): Move | undefined {
  const { pool } = sample;
  const isCollapsed = hasCollapsed(sample);
  if (isCollapsed && !search.isProbing && pool.running > 4 * STARTING_HANDLERS) {
    const size = clamp(Math.max(STARTING_HANDLERS, Math.round(pool.running / RETREAT)), range);
    if (size < pool.handlers)
      return { search: { ...search, points: [], caution: 2 }, step: { kind: 'Retreat', size } };
  }
  // Long calls that still wait long after a rise may be behind a full dependency, so they are measured.
  const isRiseOver =
    pool.hasLongCalls && pool.handlers > STARTING_HANDLERS && sample.report.sinceResizeMs > pool.serviceMs;
  const isUnknown =
    !isRiseOver &&
    search.points.length === 0 &&
    !search.caution &&
    pool.turnover < Math.min(SIGNIFICANT_CALLS, pool.running / 2);
  const size = clamp(Math.min(pool.demand, CAUTIOUS_GROWTH * pool.handlers), range);
  return isUnknown && size > pool.handlers ? { search, step: { kind: 'Grow', size } } : undefined;
}

function stepMeasured(sample: PoolSample, state: SearchState, range: Range): Move {
  const measured = measure(sample, bestOf(state));
  if (!measured) return { search: state };
  const search = withPoint(state, measured.point);
  const step = nextStep(search, measured.pool, range, probesFor(sample));
  const doubted = step.kind === 'Converge' && recheck(search);
  return doubted
    ? { search: doubted, step: nextStep(doubted, measured.pool, range, probesFor(sample)) }
    : { search, step };
}

/** A probe of one pool delays the probes of all others, so a pool with a small share of the calls gets few. */
function probesFor({ pool, report }: PoolSample): number {
  const isMinor = pool.completed < MINOR_SHARE * sum(report.load.executors.map(({ completed }) => completed));
  return isMinor ? 2 : MAX_PROBES;
}

function usefulRange(
  { sizes, bounds }: Situation,
  { pool, report: { load }, healthyRunning }: PoolSample,
): Range {
  const range = rangeOf(pool, sizes, bounds);
  const present = clamp(pool.handlers, range);
  const isFull = isOutOfCpu(load) || busyness(load, 'workers') > WORKERS_FULL;
  // Calls that mostly wait take little of the CPU that others have filled.
  const keepsThreads =
    sum(pool.methods.map((it) => it.threadMs)) > sum(load.methods.map((it) => it.threadMs)) / 2;
  // Callers that each wait for their answer all fit now, and a shorter queue would refuse them.
  const isClosedLoop = pool.unservedRate === 0 && pool.offeredRate < 1.25 * pool.goodRate;
  const least = Math.max(
    withHeadroom(healthyRunning),
    isClosedLoop ? Math.ceil(pool.peak / CALLS_FOR_EACH_HANDLER) : 0,
  );
  return {
    min: clamp(least, { ...range, max: present }),
    max: (isFull && keepsThreads) || freeMemoryBytes(load) < 0 ? present : range.max,
  };
}

/**
 * Keeps a stalled pool from growing, since more handlers would only put more calls behind whatever has stopped. It may
 * regain what the search took away.
 */
function withoutGrowthIfStalled(range: Range, pool: Pool, { points }: SearchState): Range {
  if (!pool.stalledBy) return range;
  const tried = Math.max(0, ...points.map(({ size }) => size));
  return { ...range, max: clamp(Math.max(pool.handlers, Math.min(STARTING_HANDLERS, tried)), range) };
}

function explainStep(step: Step, { member, pool }: PoolSample, state: SearchState): string {
  const rates = state.points.map(({ size, goodput }) => `${Math.round(goodput)} with ${size}`).join(', ');
  const curve = `calls finished in time each second were ${rates}`;
  if (step.kind === 'Retreat')
    return `${member} finishes ${Math.round(pool.goodRate)} calls/s with ${Math.round(pool.running)} running, and finished far more with far fewer`;
  if (step.kind === 'Converge')
    return pastTheKnee(state) ? `${curve}, so something that the calls wait for is the limit` : curve;
  if (step.kind === 'Probe') return `looking for the best size, as ${curve}`;
  return (
    `${member} was offered ${Math.round(pool.offeredRate)} calls/s of ${duration(pool.serviceMs)} each, ` +
    `with ${Math.round(pool.waiting)} waiting for a handler and ${Math.round(pool.unservedRate)}/s refused or expired`
  );
}
