import { HISTORY_STEP_MS, type Span } from '../../runtime/control/history.ts';
import { maxBy } from '../tuning/figures.ts';
import { type Cause, kindOf } from '../tuning/finding.ts';
import type { HistoryEvent, HistoryPoint } from './history-point.ts';

/** A cause that returns this soon has not ended, which is also how the status judges a limit. */
const LULL_MS = 2.5 * HISTORY_STEP_MS;
/** A change of leader takes a moment, in which little can have been missed. */
const SHORTEST_GAP_MS = 1000;

/** An episode is a time during which one cause held. */
export interface Episode extends Span {
  readonly cause: Cause;
  readonly method?: string;
  readonly group?: string;
  readonly members: readonly string[];
  /** These are the fullest words that any point of the episode had for it. */
  readonly evidence: string;
  readonly remedy: string;
  /** This is true if the cause held in the first point, or in the first after a gap, and so may be older. */
  readonly mayBeOlder: boolean;
  /** This is false if the cause held in the last point, or in the last before a gap. */
  readonly hasEnded: boolean;
}

/** Every list has the oldest first. */
export interface Timeline {
  readonly points: readonly HistoryPoint[];
  readonly causes: readonly Episode[];
  /** The tuner's changes are among these, with the reason `Resized`. */
  readonly events: readonly HistoryEvent[];
  /** Nothing is kept of these times between the points. */
  readonly gaps: readonly Span[];
}

export function toTimeline(points: readonly HistoryPoint[]): Timeline {
  const runs = splitWhere(points, SHORTEST_GAP_MS);
  return {
    points,
    causes: runs.flatMap(findEpisodes).sort((a, b) => a.fromMs - b.fromMs),
    events: points.flatMap(({ events }) => events),
    gaps: runs.slice(1).map((run, at) => ({ fromMs: runs[at]!.at(-1)!.toMs, toMs: run[0]!.fromMs })),
  };
}

/** Joins spans that follow each other into the stretches that they cover. */
export function joinSpans(spans: readonly Span[]): Span[] {
  return splitWhere(spans, SHORTEST_GAP_MS).map(cover);
}

/** Returns the span that has a moment. The last stands for the step that is still open, and the next for a seam. */
export function spanAt(spans: readonly Span[], atMs: number, nowMs: number): Span | undefined {
  const next = spans.find(({ toMs }) => toMs >= atMs);
  if (next) return next.fromMs - atMs < SHORTEST_GAP_MS ? next : undefined;
  const last = spans.at(-1);
  return last && nowMs - last.toMs <= 2 * HISTORY_STEP_MS ? last : undefined;
}

export function cover(spans: readonly Span[]): Span {
  return { fromMs: spans[0]!.fromMs, toMs: spans.at(-1)!.toMs };
}

function splitWhere<Item extends Span>(spans: readonly Item[], pauseMs: number): Item[][] {
  const runs: Item[][] = [];
  for (const [at, span] of spans.entries()) {
    if (span.fromMs - (spans[at - 1]?.toMs ?? -Infinity) >= pauseMs) runs.push([]);
    runs.at(-1)!.push(span);
  }
  return runs;
}

function findEpisodes(run: readonly HistoryPoint[]): Episode[] {
  const whole = cover(run);
  const sightings = run.flatMap(({ fromMs, toMs, findings }) =>
    findings.map((finding) => ({ fromMs, toMs, finding })),
  );
  return [...Map.groupBy(sightings, ({ finding }) => kindOf(finding)).values()]
    .flatMap((ofKind) => splitWhere(ofKind, LULL_MS))
    .map((seen) => {
      const findings = seen.map(({ finding }) => finding);
      const { cause, method, group, evidence, remedy } = maxBy(findings, (it) => it.evidence.length)!;
      const span = cover(seen);
      return {
        ...span,
        cause,
        method,
        group,
        members: [...new Set(findings.flatMap(({ member }) => member ?? []))].sort(),
        evidence,
        remedy,
        mayBeOlder: span.fromMs === whole.fromMs,
        hasEnded: span.toMs < whole.toMs,
      };
    });
}
