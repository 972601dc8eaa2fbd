import type { ExecutorSettings, MethodSettings, SchedulerSettings, Sizes } from './settings.ts';

export interface ExecutorPlan {
  readonly name: string;
  readonly queues: number;
  readonly handlers: number;
  /** This limit applies to each of the executor's queues. */
  readonly maxQueueLength: number;
  /**
   * This is true if the user gave the executor's handlers or their share, so that the tuner does not size it by name.
   */
  readonly isFixed?: boolean;
}

export type NamedExecutors = Readonly<Record<string, ExecutorSettings>>;

export const SPLIT_EXECUTORS = { Write: 'default.write', Read: 'default.read', Scan: 'default.scan' };

const QUEUED_CALLS_PER_HANDLER = 10;
const NAMED_HANDLERS = 10;
const MIN_NAMED_QUEUE_LENGTH = 100;
/** An exclusive method runs two calls at once by default, so that a call that spins does not hold up the next. */
const EXCLUSIVE_CONCURRENCY = 2;

/** These executors have HBase's stock sizes, so a small default executor cannot starve them. */
const RESERVED = new Map([
  ['priority', { handlers: 20, handlerFactor: 0.5 }],
  ['replication', { handlers: 3, handlerFactor: 0.1 }],
  ['metaTransition', { handlers: 1, handlerFactor: 0.1 }],
]);

/** Tells whether an executor is the default one or a part of it, which `handlers` sizes. */
export function isDefaultExecutor(name: string): boolean {
  return name === 'default' || name.startsWith('default.');
}

export function isReservedExecutor(name: string): boolean {
  return RESERVED.has(name);
}

export function stockHandlers(executor: string): number {
  return RESERVED.get(executor)?.handlers ?? NAMED_HANDLERS;
}

/** Returns the executor that a method asks for. A method with a cap on its concurrency has an executor of its own. */
export function executorOf(
  method: string,
  { executor, maxConcurrency, exclusive }: MethodSettings,
): string | undefined {
  return maxConcurrency !== undefined || exclusive ? `method.${method}` : executor;
}

export function executorsOfCaps(methods: Readonly<Record<string, MethodSettings>>): NamedExecutors {
  return Object.fromEntries(
    Object.entries(methods)
      .filter(([, { maxConcurrency, exclusive }]) => maxConcurrency !== undefined || exclusive)
      .map(([name, method]) => [
        executorOf(name, method),
        { handlers: method.maxConcurrency ?? EXCLUSIVE_CONCURRENCY },
      ]),
  ) as NamedExecutors;
}

/**
 * Divides `handlers` as HBase does, except that every executor in the plan has at least one.
 * `declared` are the service's own executors, which the settings override.
 */
export function planExecutors(
  scheduler: SchedulerSettings,
  handlers: number,
  declared: NamedExecutors = {},
  tuned: Sizes['executors'] = {},
): ExecutorPlan[] {
  const isFifo = scheduler.type === 'Fifo';
  const others = [...new Set([...RESERVED.keys(), ...Object.keys({ ...declared, ...scheduler.executors })])]
    .filter((name) => !isDefaultExecutor(name) && !(isFifo && RESERVED.has(name)))
    .map((name) =>
      planOther(
        name,
        { ...declared[name], ...scheduler.executors?.[name] },
        new Map(Object.entries(tuned)).get(name),
      ),
    )
    .filter((plan) => plan.handlers > 0);
  const split = Object.entries(tuned).filter(([name]) => isDefaultExecutor(name));
  if (split.length === 0 || !maySplit(scheduler)) return [...planDefaults(scheduler, handlers), ...others];
  return [...split.map(([name, share]) => planTunedShare(scheduler, name, share)), ...others];
}

/** Returns the name of the part of the default executor that the tuner may keep for one method. */
export function shareOfMethod(method: string): string {
  return `default.method.${method}`;
}

/** Tells whether the settings let the tuner divide the default executor by access. */
export function maySplit({ type, readRatio }: Pick<SchedulerSettings, 'type' | 'readRatio'>): boolean {
  return type === 'Simple' && readRatio === 0;
}

/** A share that was idle has few handlers, so it gets a queue that can take a burst until the tuner adds more. */
function planTunedShare(scheduler: SchedulerSettings, name: string, handlers: number): ExecutorPlan {
  const plan = { ...planDefaults(scheduler, handlers)[0]!, name };
  const isShort = plan.queues * plan.maxQueueLength < MIN_NAMED_QUEUE_LENGTH;
  return isShort && scheduler.maxQueueLength === undefined
    ? { ...plan, queues: 1, maxQueueLength: MIN_NAMED_QUEUE_LENGTH }
    : plan;
}

function planDefaults(scheduler: SchedulerSettings, handlers: number): ExecutorPlan[] {
  if (scheduler.type === 'Fifo') return [planShared(scheduler, handlers, 1)];
  const queues = Math.round(times(handlers, scheduler.handlerFactor));
  return scheduler.readRatio > 0
    ? planSplit(scheduler, Math.max(2, handlers), Math.max(2, queues))
    : [planShared(scheduler, handlers, Math.max(1, queues))];
}

function planOther(name: string, given: ExecutorSettings, tuned: number | undefined): ExecutorPlan {
  const stock = RESERVED.get(name);
  const { handlers = tuned ?? stockHandlers(name), maxQueueLength } = given;
  const plan = { name, handlers, ...(given.handlers !== undefined && { isFixed: true }) };
  if (maxQueueLength !== undefined) return { ...plan, queues: 1, maxQueueLength };
  const queues = Math.max(1, Math.round(times(handlers, stock?.handlerFactor ?? 0)));
  const length = queueLimit({}, handlers, queues);
  return {
    ...plan,
    queues,
    maxQueueLength: stock ? length : Math.max(length, MIN_NAMED_QUEUE_LENGTH),
  };
}

function planShared(scheduler: SchedulerSettings, handlers: number, queues: number): ExecutorPlan {
  return { name: 'default', queues, handlers, maxQueueLength: queueLimit(scheduler, handlers, queues) };
}

function planSplit(scheduler: SchedulerSettings, handlers: number, queues: number): ExecutorPlan[] {
  const { readRatio, scanRatio } = scheduler;
  const writers = (total: number): number =>
    Math.max(1, total - Math.max(1, Math.round(times(total, readRatio))));
  const writeQueues = writers(queues);
  const readQueues = queues - writeQueues;
  const readHandlers = Math.max(readQueues, handlers - writers(handlers));
  // With a scan ratio of 1, HBase would leave reads with no handler.
  const scanHandlers = Math.min(readHandlers - 1, Math.floor(times(readHandlers, scanRatio)));
  const scanQueues = scanHandlers > 0 ? Math.max(1, Math.floor(times(readQueues, scanRatio))) : 0;

  const groups = [
    { name: 'default.write', queues: writeQueues, handlers: Math.max(writeQueues, writers(handlers)) },
    {
      name: 'default.read',
      queues: Math.max(1, readQueues - scanQueues),
      handlers: readHandlers - scanHandlers,
    },
    { name: 'default.scan', queues: scanQueues, handlers: scanHandlers },
  ] as const;
  const maxQueueLength = queueLimit(scheduler, handlers, queues);
  return groups
    .filter((group) => group.handlers > 0)
    .map((group) => ({ ...group, maxQueueLength, isFixed: true }));
}

function queueLimit(
  scheduler: Pick<SchedulerSettings, 'maxQueueLength'>,
  handlers: number,
  queues: number,
): number {
  return scheduler.maxQueueLength ?? QUEUED_CALLS_PER_HANDLER * Math.floor(handlers / queues);
}

/** HBase multiplies 32-bit floats, and doubles round some splits the other way. */
function times(count: number, ratio: number): number {
  return Math.fround(count * Math.fround(ratio));
}

/** Returns the path of the spec field that gives a setting of this executor. */
export function fieldOf(executor: string, setting: string): string {
  return `spec.scheduler.${isDefaultExecutor(executor) ? '' : `executors.${executor}.`}${setting}`;
}
