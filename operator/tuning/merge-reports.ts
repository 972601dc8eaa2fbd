import { type Load, type Report, STAGES } from '../../runtime/control/report.ts';
import { sum } from './figures.ts';

const EXECUTOR_SUMS = [
  'arrived',
  'refused',
  'refusedForBytes',
  'expired',
  'completed',
  'late',
  'failed',
  'busyMs',
  'waitMs',
  'gatedMs',
] as const;
export const METHOD_SUMS = [
  'arrived',
  'unserved',
  'completed',
  'cancelled',
  'late',
  'lateOnThread',
  'lateHeldUp',
  'failed',
  'waitMs',
  'runMs',
  'threadMs',
] as const;

/**
 * Merges consecutive reports. Counts are added, shares are averaged, and the other fields come from the last report.
 */
export function mergeReports(reports: readonly Report[]): Report {
  const last = reports.at(-1)!;
  if (reports.length === 1) return last;
  const loads = reports.map(({ load }) => load);
  const windowMs = sum(reports.map((it) => it.windowMs));
  const average = (read: (load: Load) => number): number =>
    sum(reports.map((it) => read(it.load) * it.windowMs)) / windowMs;
  const threads = (pool: 'ioThreads' | 'workers'): number[] =>
    last.load[pool].map((latest, thread) => average((load) => load[pool][thread] ?? latest));
  const executors = loads.flatMap((it) => it.executors);
  const load: Load = {
    ...last.load,
    executors: addByName(executors, EXECUTOR_SUMS)
      .filter(({ name }) => last.load.executors.some((it) => it.name === name))
      .map((total) => ({
        ...total,
        peak: Math.max(...executors.filter((it) => it.name === total.name).map((it) => it.peak)),
      })),
    methods: addByName(
      loads.flatMap((it) => it.methods),
      METHOD_SUMS,
    ),
    replicas: addByName(
      loads.flatMap((it) => it.replicas),
      ['acks', 'ackMs'],
    ),
    subscriptions: last.load.subscriptions?.map(({ method }) =>
      add(
        loads.flatMap(({ subscriptions = [] }) => subscriptions.filter((it) => it.method === method)),
        ['handled', 'failed', 'fedMs'],
      ),
    ),
    stages: Object.fromEntries(
      STAGES.map((stage) => [
        stage,
        add(
          loads.map((it) => it.stages[stage]),
          ['calls', 'ms'],
        ),
      ]),
    ) as Load['stages'],
    network: add(
      loads.map((it) => it.network),
      ['wakeUps', 'events'],
    ),
    ioThreads: threads('ioThreads'),
    workers: threads('workers'),
    usedCores: average((it) => it.usedCores),
    workerCores: average((it) => it.workerCores),
    throttled: average((it) => it.throttled),
  };
  return { ...last, windowMs, sinceResizeMs: reports[0]!.sinceResizeMs, load };
}

export function addByName<Field extends string, Item extends { name: string } & Record<Field, number>>(
  items: readonly Item[],
  fields: readonly Field[],
): Item[] {
  return [...Map.groupBy(items, ({ name }) => name).values()].map((group) => add(group, fields));
}

function add<Field extends string, Item extends Record<Field, number>>(
  items: readonly Item[],
  fields: readonly Field[],
): Item {
  return {
    ...items.at(-1)!,
    ...Object.fromEntries(fields.map((field) => [field, sum(items.map((it) => it[field]))])),
  };
}
