import { HISTORY_STEP_MS } from '../../runtime/control/history.ts';
import { STAGES } from '../../runtime/control/report.ts';
import type { HistoryPoint, Totals } from '../control/history-point.ts';
import { cover, type Episode, type Timeline } from '../control/history-timeline.ts';
import { count, duration, mebibytes, perSecond, sum } from '../tuning/figures.ts';
import { clockTime, describeSpan } from './moments.ts';
import { type Cell, table } from './output.ts';

const MOST_ROWS = 30;
const POINTS_IN_ROW = [1, 2, 3, 6, 12, 24];
const SHOWN_LINES = 100;
const SHOWN_MEMBERS = 4;

/** Draws a row for every few points. WORST is the latency of the slowest of them, which a mean would hide. */
export function drawFigures({ points, gaps }: Timeline): string {
  const size = POINTS_IN_ROW.find((it) => points.length <= it * (MOST_ROWS + 1)) ?? POINTS_IN_ROW.at(-1)!;
  const stages = STAGES.filter((stage) => points.some((it) => it.stages.some((of) => of.stage === stage)));
  const hasWorkers = points.some(({ tuning }) => tuning.workers > 0);
  const runs = Map.groupBy(points, ({ fromMs }) => gaps.findLast(({ toMs }) => toMs <= fromMs));
  const rows = [...runs].flatMap(([gap, run]): Cell[][] => [
    ...(gap ? [[clockTime(gap.fromMs), '(gap)']] : []),
    ...Map.groupBy(run, (_, at) => Math.floor(at / size))
      .values()
      .map((row) => [
        clockTime(row[0]!.fromMs),
        ...RATES.map((field) => perSecond(meanOf(row, (it) => it.totals[field], lengthOf) ?? 0)),
        time(meanOf(row, (it) => it.totals.latencyMs, callsOf)),
        ...(size > 1 ? [time(Math.max(...row.map((it) => it.totals.latencyMs ?? 0)) || undefined)] : []),
        ...stages.map((stage) =>
          time(meanOf(row, (it) => it.stages.find((of) => of.stage === stage)?.ms, callsOf)),
        ),
        ...describeResources(row, hasWorkers),
        [...new Set(row.flatMap(({ findings }) => findings[0]?.cause ?? []))].join(', '),
      ]),
  ]);
  const heading = [
    ['TIME', 'CALLS/S', 'UNSERVED/S', 'LATE/S', 'FAILED/S', 'LATENCY'],
    size > 1 ? ['WORST'] : [],
    stages.map((stage) => stage.toUpperCase()),
    ['MEMBERS', 'CPU', 'MEMORY', hasWorkers ? 'HANDLERS/IO/WORKERS' : 'HANDLERS/IO', 'CAUSE'],
  ].flat();
  return `${table([heading, ...rows])}\nEach row covers ${duration(size * HISTORY_STEP_MS)}.`;
}

const RATES = [
  'callsPerSecond',
  'unservedPerSecond',
  'latePerSecond',
  'failedPerSecond',
] as const satisfies (keyof Totals)[];

function lengthOf({ fromMs, toMs }: HistoryPoint): number {
  return toMs - fromMs;
}

function callsOf({ totals, windowMs }: HistoryPoint): number {
  return Math.max(1, (totals.completedPerSecond * windowMs) / 1000);
}

function time(ms: number | undefined): Cell {
  return ms === undefined ? undefined : duration(ms);
}

function meanOf(
  points: readonly HistoryPoint[],
  read: (point: HistoryPoint) => number | undefined,
  weigh: (point: HistoryPoint) => number,
): number | undefined {
  const known = points.filter((it) => read(it) !== undefined);
  const weight = sum(known.map(weigh));
  return weight > 0 ? sum(known.map((it) => read(it)! * weigh(it))) / weight : undefined;
}

function describeResources(row: readonly HistoryPoint[], hasWorkers: boolean): Cell[] {
  const { handlers, ioThreads, workers } = row.at(-1)!.tuning;
  return [
    Math.min(...row.map(({ totals }) => totals.members)),
    meanOf(row, ({ totals }) => totals.usedCores, lengthOf)?.toFixed(2),
    mebibytes(Math.max(...row.map(({ totals }) => totals.residentBytes))),
    [handlers, ioThreads, ...(hasWorkers ? [workers] : [])].join('/'),
  ];
}

export function drawCauses({ causes, points }: Timeline): string {
  if (causes.length === 0) return 'No cause of slow or failed calls was found.';
  const endMs = cover(points).toMs;
  return latest(
    causes.map((episode) => {
      const { cause, evidence, remedy } = episode;
      return `Cause: ${cause}, ${describeCourse(episode, endMs)}\n       ${evidence}.\nTo do: ${remedy}.`;
    }),
    'cause',
  ).join('\n');
}

function describeCourse({ fromMs, toMs, mayBeOlder, hasEnded, members }: Episode, endMs: number): string {
  const start = `from ${clockTime(fromMs)}${mayBeOlder ? ' or earlier' : ''}`;
  const unended = toMs === endMs ? `and still at ${clockTime(toMs)}` : `until the gap at ${clockTime(toMs)}`;
  const where = members.length > SHOWN_MEMBERS ? count(members.length, 'member') : members.join(', ');
  return `${start} ${hasEnded ? `to ${clockTime(toMs)}` : unended}${where && `, on ${where}`}`;
}

export function drawEvents({ events, points }: Pick<Timeline, 'events' | 'points'>): string {
  const omitted = sum(points.map(({ omittedEvents }) => omittedEvents));
  const rows = events.map(({ atMs, reason, message }) => [clockTime(atMs), reason, message]);
  const [heading, ...lines] = table([['TIME', 'EVENT', ''], ...rows]).split('\n');
  return [
    ...(rows.length > 0 ? [heading, ...latest(lines, 'event')] : []),
    ...(omitted > 0 ? [`There was no room to keep ${count(omitted, 'more event')}.`] : []),
  ].join('\n');
}

export function drawGaps({ gaps }: Timeline): string[] {
  return gaps.map((gap) => `Gap: nothing is kept ${describeSpan(gap)}.`);
}

function latest(lines: readonly string[], noun: string): string[] {
  if (lines.length <= SHOWN_LINES) return [...lines];
  const earlier = count(lines.length - SHOWN_LINES, `earlier ${noun}`);
  return [`(${earlier}, which -o json or an earlier --at shows)`, ...lines.slice(-SHOWN_LINES)];
}
