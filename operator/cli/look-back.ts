import { HISTORY_STEP_MS } from '../../runtime/control/history.ts';
import { cover } from '../control/history-timeline.ts';
import { UserError } from '../platform/errors.ts';
import { duration } from '../tuning/figures.ts';
import { drawExplanation } from './explanation-text.ts';
import { type ClusterHistory, readHistory } from './history.ts';
import type { Members } from './members.ts';
import { clockTime, describeSpan, zoneAt } from './moments.ts';
import { type OutputOptions, show, titleOf } from './output.ts';
import { drawCauses, drawEvents, drawFigures, drawGaps } from './timeline-text.ts';

const SHOWN_STRETCHES = 5;
/** A timeline that falls short of the range by less than this needs no remark. */
const SLACK_MS = 2 * HISTORY_STEP_MS;

export async function explainAt(members: Members, atMs: number, options: OutputOptions): Promise<void> {
  const history = await readHistory(members, { atMs });
  const [point] = history.points;
  if (!point) throw nothingKept(members, `of ${clockTime(atMs, Date.now())}`, history);
  show(options, point, () =>
    paragraphs([
      heading(members, history),
      drawExplanation(point, point.tuning, point.tuningMode, point.toMs),
      drawEvents(history),
    ]),
  );
}

export async function explainSince(
  members: Members,
  fromMs: number,
  toMs: number,
  options: OutputOptions,
): Promise<void> {
  const history = await readHistory(members, { fromMs, toMs });
  if (history.points.length === 0)
    throw nothingKept(members, describeSpan({ fromMs, toMs }, Date.now()), history);
  const shown = cover(history.points);
  const remarks = [
    shown.fromMs - fromMs > SLACK_MS &&
      `Gap: nothing is kept ${describeSpan({ fromMs, toMs: shown.fromMs })}.`,
    ...drawGaps(history),
    toMs - shown.toMs > SLACK_MS && `Gap: nothing is kept ${describeSpan({ fromMs: shown.toMs, toMs })}.`,
    ...history.troubles.map((trouble) => `Unsure: the history may lack some points: ${trouble}.`),
  ];
  show(options, history, () =>
    paragraphs([
      heading(members, history),
      ...[drawFigures, drawCauses, drawEvents].map((draw) => draw(history)),
      remarks.filter(Boolean).join('\n'),
    ]),
  );
}

function paragraphs(texts: readonly string[]): string {
  return texts.filter(Boolean).join('\n\n');
}

function heading({ resource }: Members, { points }: ClusterHistory): string {
  const span = cover(points);
  return `${titleOf(resource)}, ${describeSpan(span, Date.now())} ${zoneAt(span.toMs)}`;
}

function nothingKept({ resource }: Members, when: string, { kept, troubles }: ClusterHistory): UserError {
  const nowMs = Date.now();
  const stretches = kept.slice(-SHOWN_STRETCHES).map((span) => describeSpan(span, nowMs));
  if (kept.length > SHOWN_STRETCHES) stretches.unshift(`in parts from ${clockTime(kept[0]!.fromMs, nowMs)}`);
  const problem =
    kept.length > 0
      ? `has no history ${when}; it has ${new Intl.ListFormat('en').format(stretches)} ${zoneAt(nowMs)}. It keeps an hour at most, and nothing of a time when no operator ran`
      : `has no history that can be read. Its members keep it, unless they are of release 0.1.0, and get the first point ${duration(HISTORY_STEP_MS)} after an operator meets them`;
  return new UserError([`${titleOf(resource)} ${problem}`, ...troubles].join('\n'));
}
