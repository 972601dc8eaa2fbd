import type { Span } from '../../runtime/control/history.ts';
import { decodePoint } from '../control/history-codec.ts';
import { type Copy, listCopy, readPage, spansOf, toPages } from '../control/history-copies.ts';
import type { HistoryPoint } from '../control/history-point.ts';
import { joinSpans, spanAt, type Timeline, toTimeline } from '../control/history-timeline.ts';
import { messageOf } from '../platform/errors.ts';
import { count } from '../tuning/figures.ts';
import type { Members } from './members.ts';

const ANSWER_TIMEOUT_MS = 5000;

/** Times are those of `Date.now()`. A range may leave out either end, and a moment selects the one point that has it. */
export type HistoryQuery = Partial<Span> | { readonly atMs: number };

export interface ClusterHistory extends Timeline {
  /** These are the stretches of time that the members have, whatever was asked for. */
  readonly kept: readonly Span[];
  /** These say which members gave no history, and whether any point could not be read. */
  readonly troubles: readonly string[];
}

/**
 * Reads a cluster's history from its members. It has no points if nothing is kept of that time, and it does not fail
 * because a member does.
 *
 * @example await readHistory(await Members.find('shop', options), { fromMs: Date.now() - 600_000 })
 */
export async function readHistory(members: Members, query: HistoryQuery = {}): Promise<ClusterHistory> {
  using channels = new DisposableStack();
  const troubles: string[] = [];
  const listed = await Promise.all(
    (members.status.members ?? []).map(async (member): Promise<Copy[]> => {
      try {
        if (member.pid === undefined) throw new Error(`${member.name}: the operator cannot reach it`);
        const channel = channels.use(await members.connect(member));
        return [await listCopy({ command: (command) => channel.command(command, ANSWER_TIMEOUT_MS) })];
      } catch (error) {
        troubles.push(messageOf(error));
        return [];
      }
    }),
  );
  const copies = new Set(listed.flat().sort((a, b) => b.spans.size - a.spans.size));
  const spans = spansOf([...copies]);
  const failed = (copy: Copy, error: unknown): void => {
    if (copies.delete(copy)) troubles.push(messageOf(error));
  };
  const wanted = select(spans, query);
  const points: HistoryPoint[] = [];
  for (const page of toPages(wanted)) {
    const entries = await readPage([...copies], page, failed);
    points.push(...entries.flatMap((entry) => decodePoint(entry) ?? []));
  }
  if (points.length < wanted.length)
    troubles.push(`${count(wanted.length - points.length, 'point')} could not be read`);
  return { ...toTimeline(points), kept: joinSpans(spans), troubles };
}

function select(spans: readonly Span[], query: HistoryQuery): Span[] {
  if ('atMs' in query) return [spanAt(spans, query.atMs, Date.now()) ?? []].flat();
  const { fromMs = -Infinity, toMs = Infinity } = query;
  return spans.filter((span) => span.toMs > fromMs && span.fromMs < toMs);
}
