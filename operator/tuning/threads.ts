import type { Report } from '../../runtime/control/report.ts';
import { MEMORY_PER_THREAD_BYTES } from './bounds.ts';
import { maxBy, mean, percent, sum } from './figures.ts';
import { mergeReports } from './merge-reports.ts';
import {
  busyness,
  freeMemoryBytes,
  isOutOfCpu,
  isSaturated,
  onCpuShare,
  overloadOf,
  SATURATED,
  TARGET_UTILIZATION,
  threadsFor,
  usableIoThreads,
} from './pressure.ts';
import { latestWhere, type MemberReports, type Proposal, type Situation } from './situation.ts';

/**
 * Threads are judged over this many windows, since one busy window may be a burst and a new thread spends its first
 * compiling.
 */
const WINDOWS = 2;
/** Threads that are all saturated cannot show how many are needed, so they grow by this factor. */
const BLIND_GROWTH = 4;
/** A smaller gain than this may be noise, unless the pod also used this much more CPU. */
const CLEAR_GAIN = 1.12;
/** Workers that get less of a core than this are in blocking calls. Workers on a crowded node still get more. */
const BLOCKED_SHARE = 1 / 8;
const CEILING_LASTS_MS = 600_000;
/** The tuner stops waiting for a new thread that has not started after this long. */
const START_LIMIT_MS = 30_000;
const NAMES = { workers: 'workers', ioThreads: 'IO threads' };

type ThreadPool = keyof typeof NAMES;

export interface ThreadMemory {
  /** This is the last increase in threads, kept until its effect has been judged. */
  readonly step?: {
    readonly pool: ThreadPool;
    readonly from: number;
    readonly member: string;
    readonly rate: number;
    readonly usedCores: number;
    readonly at: number;
  };
  /** A ceiling records that more threads did not help while this method was the busiest. */
  readonly ceilings?: Partial<
    Record<ThreadPool, { readonly method: string | undefined; readonly until: number }>
  >;
}

/** Adds workers or IO threads where they are saturated, and takes them back if nothing came of it. */
export function sizeThreads(situation: Situation, memory: ThreadMemory): Proposal<ThreadMemory> {
  if (memory.step) return judge(situation, memory, memory.step);
  const { sizes, members, now } = situation;
  const needs = members.flatMap((member) =>
    (['workers', 'ioThreads'] as const).flatMap((pool) => findNeed(situation, member, pool, memory) ?? []),
  );
  const need = maxBy(needs, ({ pool, size }) => size / sizes[pool]);
  if (!need) return { memory };
  const { pool, size, member, report } = need;
  const subject = pool === 'workers' ? `the workers of ${member} are` : `an IO thread of ${member} is`;
  return {
    memory: {
      ...memory,
      step: {
        pool,
        from: sizes[pool],
        member,
        rate: rateOf(pool, report),
        usedCores: report.load.usedCores,
        at: now,
      },
    },
    change: {
      sizes: { ...sizes, [pool]: size },
      why: `${subject} ${percent(busyness(report.load, pool))} busy`,
    },
  };
}

function findNeed(
  { sizes, bounds, maxWorkers, now }: Situation,
  member: MemberReports,
  pool: ThreadPool,
  { ceilings }: ThreadMemory,
): { pool: ThreadPool; size: number; member: string; report: Report } | undefined {
  const reports = withThreads(member, pool, sizes[pool]).slice(-WINDOWS);
  if (reports.length < WINDOWS || !reports.every((report) => isSaturated(report, pool))) return undefined;
  const report = mergeReports(reports);
  const { load } = report;
  const ceiling = ceilings?.[pool];
  if (isOutOfCpu(load) || (ceiling && now < ceiling.until && ceiling.method === busiestMethod(report)))
    return undefined;
  const unseen = mean(load[pool]) > SATURATED ? BLIND_GROWTH * TARGET_UTILIZATION : 1;
  const wanted = Math.ceil(threadsFor(load[pool]) * (pool === 'workers' ? overloadOf(load) : unseen));
  const byMemory = sizes[pool] + Math.floor(freeMemoryBytes(load) / MEMORY_PER_THREAD_BYTES);
  const most =
    pool === 'workers' && onCpuShare(load) < BLOCKED_SHARE
      ? Math.min(maxWorkers, BLIND_GROWTH * sizes.workers)
      : bounds[pool].max;
  const size = Math.min(wanted, byMemory, most, pool === 'ioThreads' ? usableIoThreads(load) : Infinity);
  return size > sizes[pool] ? { pool, size, member: member.name, report } : undefined;
}

function judge(
  { members, sizes, now }: Situation,
  { ceilings }: ThreadMemory,
  step: NonNullable<ThreadMemory['step']>,
): Proposal<ThreadMemory> {
  const { pool, from } = step;
  const member = members.find(({ name }) => name === step.member);
  if (!member || sizes[pool] <= from || now - step.at > START_LIMIT_MS) return { memory: { ceilings } };
  const reports = withThreads(member, pool, sizes[pool]);
  if (reports.some((it) => rateOf(pool, it) > CLEAR_GAIN * step.rate)) return { memory: { ceilings } };
  if (reports.length <= WINDOWS) return { memory: { ceilings, step }, isWaiting: true };
  const report = mergeReports(reports.slice(-WINDOWS));
  const rate = rateOf(pool, report);
  if (rate > step.rate && report.load.usedCores > CLEAR_GAIN * step.usedCores)
    return { memory: { ceilings } };
  // Threads with time to spare have relieved the others, or are waiting for connections.
  if (!isSaturated(report, pool) || mean(report.load[pool]) < TARGET_UTILIZATION)
    return { memory: { ceilings } };
  const why = `${sizes[pool]} ${NAMES[pool]} handled ${Math.round(rate)} calls/s and ${from} handled ${Math.round(step.rate)}, so the node has no CPU to spare`;
  return {
    memory: {
      ceilings: { ...ceilings, [pool]: { method: busiestMethod(report), until: now + CEILING_LASTS_MS } },
    },
    change: { sizes: { ...sizes, [pool]: from }, why },
  };
}

/** An IO thread has done its part by reading a call, whether or not there is a handler for it. */
function rateOf(pool: ThreadPool, { load, windowMs }: Report): number {
  return (
    (sum(load.executors.map((it) => (pool === 'workers' ? it.completed : it.arrived))) * 1000) / windowMs
  );
}

function withThreads({ reports }: MemberReports, pool: ThreadPool, count: number): Report[] {
  return latestWhere(reports, ({ sizes, load }) => sizes[pool] === count && load[pool].length === count);
}

function busiestMethod({ load }: Report): string | undefined {
  return maxBy(load.methods, ({ threadMs }) => threadMs)?.name;
}
