import { isDefaultExecutor } from '../../runtime/control/executors.ts';
import type { Load, Report } from '../../runtime/control/report.ts';
import type { Bounds } from './bounds.ts';
import { sum } from './figures.ts';
import type { Finding } from './finding.ts';
import { isOfThePod } from './limit.ts';
import { poolsOf } from './pools.ts';
import { overloadOf } from './pressure.ts';

/** Returns a member's load as a number of pods, each with its pools at their upper bounds. */
export function shareOfPod(report: Report, bounds: Bounds, limit: Finding | undefined): number {
  const { load } = report;
  const isLimited = limit && isOfThePod(limit.cause);
  const threads = Math.max(
    sum(load.workers) / Math.max(1, bounds.workers.max),
    sum(load.ioThreads) / bounds.ioThreads.max,
    load.ioThreads[0] ?? 0,
  );
  const running = sum(
    poolsOf(report)
      .filter(({ name }) => isDefaultExecutor(name))
      .map((it) => it.running),
  );
  const handlers = limit?.cause === 'Dependency' ? 0 : running / bounds.handlers.max;
  // Under a quota, threads look busy while they are stopped.
  const share = Math.max(load.usedCores / load.availableCores, handlers, Math.min(1, threads));
  return isLimited ? share * overloadOf(load) : share;
}

/**
 * Returns the part of a pod's work that is left when each method's is multiplied by its weight. Work is measured by the
 * workers' time or by the handlers', whichever leaves more.
 */
export function partOf({ methods }: Load, weightOf: (method: string) => number): number {
  const part = (field: 'threadMs' | 'runMs'): number =>
    sum(methods.map((it) => it[field] * weightOf(it.name))) / sum(methods.map((it) => it[field])) || 0;
  return Math.max(part('threadMs'), part('runMs'));
}
