import type { Load, Report } from '../../runtime/control/report.ts';
import { mean, sum } from './figures.ts';
import { poolsOf } from './pools.ts';

/** A thread, a CPU quota or a memory limit that is fuller than this is a bottleneck. */
export const SATURATED = 0.9;
/** Thread pools and clusters are sized to be this busy. */
export const TARGET_UTILIZATION = 0.7;
/** A quota that stops the pod in this share of its periods shows in every percentile of latency. */
const NOTABLE_THROTTLING = 0.5;

export function isOutOfCpu({ usedCores, availableCores, throttled }: Load): boolean {
  return usedCores > SATURATED * availableCores || throttled > NOTABLE_THROTTLING;
}

export function freeMemoryBytes({ residentBytes, memoryLimitBytes = Infinity }: Load): number {
  return SATURATED * memoryLimitBytes - residentBytes;
}

/**
 * Workers are judged by their mean, since calls go to the least busy one. IO threads are judged by the busiest, since a
 * connection stays on its thread.
 */
export function busyness(load: Load, pool: 'workers' | 'ioThreads'): number {
  return pool === 'workers' ? mean(load.workers) : Math.max(0, ...load.ioThreads);
}

/**
 * Workers that calls wait for count as saturated sooner, because a worker idles a little between batches, and more if
 * its IO thread is slow to feed it.
 */
export function isSaturated(report: Report, pool: 'workers' | 'ioThreads'): boolean {
  const isWaitedFor =
    pool === 'workers' &&
    poolsOf(report).some(({ isGated, waiting, running }) => isGated && waiting > running);
  return busyness(report.load, pool) > (isWaitedFor ? TARGET_UTILIZATION : SATURATED);
}

/**
 * Returns the share of their busy time in which the workers have a core. They spend the rest in blocking calls or
 * waiting for a core.
 */
export function onCpuShare({ workerCores, workers }: Load): number {
  return workerCores / sum(workers);
}

/**
 * A connection stays on one thread, so the load can use an IO thread for each busy connection, and thread 0 for the core.
 * A broker with only one gains nothing from that second thread: the hop to the core costs as much as the core's own work.
 */
export function usableIoThreads({ network: { busyConnections = Infinity }, workers }: Load): number {
  const connections = Math.round(busyConnections);
  const isBroker = workers.length === 0;
  return isBroker && connections <= 1 ? 1 : connections + 1;
}

export function threadsFor(utilization: readonly number[]): number {
  return Math.ceil(sum(utilization) / TARGET_UTILIZATION);
}

/** Returns how many times more work was offered than was done. A saturated thread's utilization cannot show that. */
export function overloadOf({ methods }: Load): number {
  const weight = (method: Load['methods'][number]): number =>
    (method.threadMs || 1) / Math.max(1, method.completed);
  const done = sum(methods.map((it) => weight(it) * Math.max(1, it.completed)));
  return Math.max(1, sum(methods.map((it) => weight(it) * it.arrived)) / done || 1);
}
