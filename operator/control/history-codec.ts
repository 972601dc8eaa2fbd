import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { type HistoryEntry, MAX_ENTRY_LENGTH } from '../../runtime/control/history.ts';
import { toProblem } from '../../runtime/control/report.ts';
import { kindOf } from '../tuning/finding.ts';
import { HistoryPoint } from './history-point.ts';

interface Detail {
  readonly rows: number;
  readonly findings: number;
  readonly events: number;
  readonly textLength: number;
}

export const MAX_POINT_EVENTS = 64;
/** A point is stored with the first of these that fits. Tables give way before causes and events do. */
const DETAILS: readonly Detail[] = [
  { rows: 10, findings: 10, events: MAX_POINT_EVENTS, textLength: 1000 },
  { rows: 3, findings: 5, events: 32, textLength: 600 },
  { rows: 1, findings: 3, events: 12, textLength: 300 },
  { rows: 0, findings: 1, events: 3, textLength: 120 },
  { rows: 0, findings: 0, events: 0, textLength: 40 },
];
const MAX_INFLATED_BYTES = 2 ** 20;

export function encodePoint(point: HistoryPoint): HistoryEntry {
  const { fromMs, toMs } = point;
  for (const detail of DETAILS) {
    const json = JSON.stringify(trim(point, detail), (_key, value: unknown) => shorten(value, detail));
    const data = deflateRawSync(json).toString('base64');
    if (data.length <= MAX_ENTRY_LENGTH) return { fromMs, toMs, data };
  }
  throw new Error(`a point of the history is over ${MAX_ENTRY_LENGTH} bytes even without its lists`);
}

/** Returns undefined for an entry that is damaged, or that a later release wrote in another form. */
export function decodePoint({ data }: HistoryEntry): HistoryPoint | undefined {
  try {
    const json = inflateRawSync(Buffer.from(data, 'base64'), { maxOutputLength: MAX_INFLATED_BYTES });
    return HistoryPoint.parse(JSON.parse(json.toString()));
  } catch {
    return undefined;
  }
}

function trim(point: HistoryPoint, { rows, findings, events }: Detail): HistoryPoint {
  const { tuning } = point;
  const firstOfKinds = Map.groupBy(point.findings, kindOf)
    .values()
    .map(([first]) => first!);
  const kinds = new Set(firstOfKinds);
  const keptEvents = select(point.events, events, (it) => it.type === 'Warning' || it.reason === 'Resized');
  return {
    ...point,
    methods: select(point.methods, rows, (it) => it.unserved + it.late + it.failed > 0),
    members: point.members.slice(0, rows),
    // One fault in many members must not crowd out another fault.
    findings: select(point.findings, findings, (it) => kinds.has(it)),
    doubts: point.doubts.slice(0, findings),
    troubles: point.troubles.slice(0, findings),
    replacements: point.replacements.slice(0, rows),
    lateQueues: point.lateQueues.slice(0, rows),
    slowCalls: point.slowCalls.slice(0, rows),
    tuning: rows > 0 ? tuning : { ...tuning, executors: undefined, pastKnee: undefined },
    events: keptEvents,
    omittedEvents: point.omittedEvents + point.events.length - keptEvents.length,
  };
}

/** Keeps `most` items in their order, and leaves out a preferred one only when no other is left. */
function select<Item>(items: readonly Item[], most: number, isPreferred: (item: Item) => boolean): Item[] {
  const ranked = items.toSorted((a, b) => Number(isPreferred(b)) - Number(isPreferred(a)));
  const kept = new Set(ranked.slice(0, most));
  return items.filter((item) => kept.has(item));
}

function shorten(value: unknown, { textLength }: Detail): unknown {
  if (typeof value === 'number') return value >= 1000 ? Math.round(value) : Number(value.toPrecision(3));
  if (typeof value !== 'string') return value;
  const text = value.length > textLength ? `${value.slice(0, textLength - 1).toWellFormed()}…` : value;
  // A line break in a module's text could pass for a line of the timeline.
  return toProblem('Text', text).message;
}
