import {
  type BusyCode,
  type CodePlace,
  type CpuSummary,
  describeSpot,
  joinHotSpots,
} from '../../runtime/control/profile.ts';
import { count, duration, percent, sum } from '../tuning/figures.ts';
import { table } from './output.ts';

const SHOWN_SPOTS = 12;
const NOTABLE_SHARE = 0.1;
/** A worker that is less busy than this is not what limits its pod. */
const BUSY_SHARE = 0.3;

export function joinSummaries(summaries: readonly CpuSummary[]): CpuSummary {
  return {
    durationMs: sum(summaries.map(({ durationMs }) => durationMs)),
    busyMs: sum(summaries.map(({ busyMs }) => busyMs)),
    hotSpots: joinHotSpots(summaries.flatMap(({ hotSpots }) => hotSpots)),
  };
}

export function drawHotSpots(
  title: string,
  workers: number,
  { durationMs, busyMs, hotSpots }: CpuSummary,
): string {
  const place = ({ file, line }: CodePlace): string | undefined => file && `${file}:${line}`;
  const rows = hotSpots
    .slice(0, SHOWN_SPOTS)
    .map(({ calledFrom, ...spot }) => [
      percent(spot.ms / busyMs),
      duration(spot.ms),
      spot.function,
      place(spot),
      calledFrom ? describeSpot(calledFrom) : '',
    ]);
  const heading = `${title}: ${count(workers, 'worker')}, ${percent(busyMs / durationMs)} busy over ${duration(durationMs / workers)}`;
  return `${heading}\n\n${table([['SHARE', 'TIME', 'FUNCTION', 'HOTTEST LINE', 'CALLED FROM'], ...rows])}`;
}

/** Returns a clause that says what a worker runs, or nothing if it is mostly idle. */
export function describeBusyCode({
  member,
  worker,
  blockedAt,
  summary,
}: BusyCode & { member: string }): string[] {
  if (blockedAt) return [`${worker} of ${member} is blocked in ${describeSpot(blockedAt)}`];
  if (!summary || summary.busyMs < BUSY_SHARE * summary.durationMs) return [];
  const spots = summary.hotSpots
    .filter(({ ms }, at) => at === 0 || ms > NOTABLE_SHARE * summary.busyMs)
    .slice(0, 3)
    .map((spot) => `${percent(spot.ms / summary.busyMs)} in ${describeSpot(spot)}`);
  return [`${worker} of ${member} spends its time ${spots.join('; ')}`];
}
