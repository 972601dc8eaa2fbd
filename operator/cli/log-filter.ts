import { UserError } from '../platform/errors.ts';
import { type Level, LEVELS, type LogEntry } from './log-entry.ts';
import { parseMomentMs } from './moments.ts';

const TRACE_ID = /^[\da-f]{32}$/;
const TRACEPARENT = /^[\da-f]{2}-([\da-f]{32})-[\da-f]{16}-[\da-f]{2}(?:-|$)/;

export interface FilterOptions {
  readonly member?: readonly string[];
  readonly level?: Level;
  readonly method?: readonly string[];
  readonly trace?: string;
  readonly since?: string;
}

/** A line must pass each part that is given. */
export interface LogFilter {
  readonly members?: readonly string[];
  readonly minLevel?: number;
  readonly methods?: readonly string[];
  readonly traceId?: string;
  readonly sinceMs?: number;
}

export function readFilter({ member, level, method, trace, since }: FilterOptions, nowMs: number): LogFilter {
  return {
    members: member,
    minLevel: level && LEVELS[level],
    methods: method,
    traceId: trace === undefined ? undefined : readTraceId(trace),
    sinceMs: since === undefined ? undefined : readSince(since, nowMs),
  };
}

/** A line with no level, such as one of `console.log`, counts as info. */
export function matches(filter: LogFilter, { member, timeMs, level, fields, text }: LogEntry): boolean {
  const { members, minLevel = 0, methods, traceId, sinceMs = 0 } = filter;
  if (timeMs < sinceMs || (level ?? LEVELS.info) < minLevel) return false;
  if (members && !members.includes(member)) return false;
  if (methods && !methods.includes(fields?.method as string)) return false;
  if (traceId === undefined) return true;
  // OpenTelemetry's instrumentations of loggers write `trace_id`.
  return fields ? fields.traceId === traceId || fields.trace_id === traceId : text.includes(traceId);
}

/** Tells whether the filter looks into lines, so that any number of them may have to be read to find a few. */
export function readsContent({ minLevel, methods, traceId }: LogFilter): boolean {
  return (minLevel ?? methods ?? traceId) !== undefined;
}

function readTraceId(given: string): string {
  const text = given.trim().toLowerCase();
  const traceId = TRACE_ID.test(text) ? text : TRACEPARENT.exec(text)?.[1];
  if (!traceId) throw new UserError('--trace: write a trace id of 32 hex digits, or a whole traceparent');
  return traceId;
}

function readSince(text: string, nowMs: number): number {
  const sinceMs = parseMomentMs(text, nowMs);
  if (!Number.isNaN(sinceMs)) return sinceMs;
  throw new UserError('--since: write a duration such as 10m, or a time such as 2030-01-31T09:00:00Z');
}
