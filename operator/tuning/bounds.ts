import { isDefaultExecutor, SPLIT_EXECUTORS } from '../../runtime/control/executors.ts';
import type { PoolSizes, Settings, Sizes } from '../../runtime/control/settings.ts';

export interface Range {
  readonly min: number;
  readonly max: number;
}

export interface Bounds extends Record<keyof PoolSizes, Range> {
  /** This is the pod's CPU limit, if it has one. */
  readonly cpuCores?: number;
  /** This is true if the tuner may divide the default executor by access. */
  readonly maySplit: boolean;
  /** A broker's is divided from the start, and its scans are sized for the sake of its sends. */
  readonly protectsSends?: boolean;
}

export type RequestedRanges = { readonly [Pool in keyof PoolSizes]?: Partial<Range> };

export interface PodLimits {
  readonly cpuCores?: number;
  readonly memoryBytes?: number;
}

/** A cluster starts with HBase's default number of handlers. */
export const STARTING_HANDLERS = 30;
/** A broker reads two files at a time, so more than this many scans only wait inside its store. */
export const STARTING_SCAN_HANDLERS = 8;
export const DEFAULT_HANDLERS: Range = { min: 2, max: 8192 };
/** Each handler is allowed this much of the memory limit, for its call and the calls that may wait for it. */
const MEMORY_PER_HANDLER_BYTES = 128 * 1024;
/** This bounds a pod with no CPU limit. The tuner also stays within the cores that the pods report. */
const MAX_THREADS_PER_POOL = 64;
/** Each thread is allowed this much of the memory limit, which must cover its heap under load. */
export const MEMORY_PER_THREAD_BYTES = 64 * 1024 * 1024;

/** Fills in what the user left out from the pod's limits. What the user gave always wins. */
export function resolveBounds(
  kind: Settings['kind'],
  requested: RequestedRanges,
  { cpuCores, memoryBytes = Infinity }: PodLimits = {},
): Bounds {
  const hasWorkers = kind === 'RpcCluster';
  const threadsBesideSupervisor = memoryBytes / MEMORY_PER_THREAD_BYTES - 1;
  const byMemory = Math.floor(threadsBesideSupervisor / (hasWorkers ? 2 : 1));
  const byCpu = Math.ceil(cpuCores ?? MAX_THREADS_PER_POOL);
  const threads = { min: 1, max: Math.max(1, Math.min(byCpu, byMemory)) };
  const mostHandlers = Math.min(DEFAULT_HANDLERS.max, Math.ceil(memoryBytes / MEMORY_PER_HANDLER_BYTES));
  return {
    handlers: complete(requested.handlers, { ...DEFAULT_HANDLERS, max: mostHandlers }),
    ioThreads: complete(requested.ioThreads, threads),
    workers: hasWorkers ? complete(requested.workers, threads) : { min: 0, max: 0 },
    cpuCores,
    maySplit: true,
    protectsSends: !hasWorkers,
  };
}

/** Narrows each pinned pool to one size, within its range. */
export function pinBounds(bounds: Bounds, pinned: Partial<PoolSizes>): Bounds {
  const pin = (pool: keyof PoolSizes): Range => {
    const size = pinned[pool] && clamp(pinned[pool], bounds[pool]);
    return size ? { min: size, max: size } : bounds[pool];
  };
  return { ...bounds, handlers: pin('handlers'), ioThreads: pin('ioThreads'), workers: pin('workers') };
}

export function startingSizes(bounds: Bounds): Sizes {
  return clampSizes({ handlers: STARTING_HANDLERS, ioThreads: 1, workers: 1 }, bounds);
}

/**
 * Narrows the thread ranges to the pod's cores, since more threads would only take turns. A user's `min` still wins.
 */
export function withinCores(bounds: Bounds, cores: number): Bounds {
  const narrow = (range: Range): Range => ({ ...range, max: clamp(Math.ceil(cores), range) });
  return { ...bounds, ioThreads: narrow(bounds.ioThreads), workers: narrow(bounds.workers) };
}

/**
 * Brings sizes within their bounds. It undoes a split of the default executor that does not add up or that the settings
 * forbid.
 */
export function clampSizes(sizes: Sizes, bounds: Bounds): Sizes {
  const handlers = clamp(sizes.handlers, bounds.handlers);
  const mayDivide = bounds.maySplit && bounds.handlers.min < bounds.handlers.max;
  const keepsSplit = mayDivide && handlers === sizes.handlers;
  const executors = Object.entries(sizes.executors ?? {}).filter(
    ([name]) => keepsSplit || !isDefaultExecutor(name),
  );
  const isSplit = executors.some(([name]) => isDefaultExecutor(name));
  if (mayDivide && bounds.protectsSends && !isSplit) executors.push(...splitBroker(handlers));
  return {
    handlers,
    ioThreads: clamp(sizes.ioThreads, bounds.ioThreads),
    workers: clamp(sizes.workers, bounds.workers),
    ...(executors.length > 0 && { executors: Object.fromEntries(executors) }),
    ...(isSplit && sizes.scanShare !== undefined && { scanShare: sizes.scanShare }),
  };
}

/** Returns how many of a broker's handlers are for scans, unless the tuner holds them back. */
export function startingScanHandlers(handlers: number): number {
  return Math.min(Math.floor(handlers / 3), STARTING_SCAN_HANDLERS);
}

/** Returns nothing if there are too few handlers for each part to have one. */
function splitBroker(handlers: number): [string, number][] {
  const third = Math.floor(handlers / 3);
  const scans = startingScanHandlers(handlers);
  if (third === 0) return [];
  return [
    [SPLIT_EXECUTORS.Write, third],
    [SPLIT_EXECUTORS.Read, handlers - third - scans],
    [SPLIT_EXECUTORS.Scan, scans],
  ];
}

export function clamp(size: number, { min, max }: Range): number {
  return Math.min(Math.max(size, min), max);
}

function complete(requested: Partial<Range> | undefined, defaults: Range): Range {
  const min = requested?.min ?? Math.min(defaults.min, requested?.max ?? Infinity);
  return { min, max: requested?.max ?? Math.max(defaults.max, min) };
}
