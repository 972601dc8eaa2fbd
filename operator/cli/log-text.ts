import { styleText } from 'node:util';
import { type Fields, LEVELS, type LogEntry } from './log-entry.ts';
import { encodeItem, type OutputOptions, printable } from './output.ts';

const INDENT = '    ';
const MAX_CAUSES = 8;
const LEVELS_DOWNWARD = Object.entries(LEVELS).toReversed();
const BARE_VALUE = /^[^\s"=\\]+$/;

type Style = Parameters<typeof styleText>[0];
type Paint = (style: Style, text: string) => string;

export interface TextOptions {
  /** A line of another day shows its date. */
  readonly nowMs: number;
  /** The text has colours if this is a terminal that takes them. */
  readonly stream?: NodeJS.WriteStream;
}

/** Returns lines that are safe to print. Each begins with the member, so no text can pass for another member's. */
export function entryText(entry: LogEntry, { nowMs, stream }: TextOptions): string {
  const paint: Paint = (style, text) => (stream && text ? styleText(style, text, { stream }) : text);
  const start = `${printable(entry.member)} | `;
  const [first, ...more] = unlessTooDeep(() => describe(entry, paint)) ?? [printable(entry.text)];
  return [
    `${start}${paint('dim', timeText(entry.timeMs, nowMs))} ${first}`,
    ...more.map((line) => `${start}${INDENT}${line}`),
  ].join('\n');
}

/** Encodes a line as its own fields, with the member that printed it. Any other line becomes the `msg`. */
export function entryItem({ member, timeMs, text, fields }: LogEntry, options: OutputOptions): string {
  const encode = (content: Fields): string => {
    const item = { ...content, time: content.time ?? timeMs, member };
    return printable(options.output === 'json' ? toJson(item) : encodeItem(options, item));
  };
  return (fields && unlessTooDeep(() => encode(fields))) ?? encode({ msg: text });
}

function describe({ fields, level, text }: LogEntry, paint: Paint): string[] {
  if (!fields || level === undefined) return [printable(text)];
  const { level: _level, time: _time, member: _member, thread, err, ...others } = fields;
  const rest: Record<string, unknown> = others;
  const take = (key: string): string | undefined => {
    const value = rest[key];
    if (typeof value !== 'string') return undefined;
    delete rest[key];
    return value;
  };
  const name = take('name');
  const message = take('msg') ?? take('message');
  const error = errorLines(err, 0);
  const stack = take('stack')?.split('\n') ?? [];
  // Pino's defaults say only what the member's name does.
  if (take('hostname') !== undefined) delete rest.pid;
  const [headline = '', ...more] = [...new Set([name, message])].filter(Boolean).join(': ').split('\n');
  const pairs = pairsOf({ ...rest, ...(error ? {} : { err }), thread });
  const first = [levelText(level, paint), printable(headline), paint('dim', printable(pairs))];
  return [first.filter(Boolean).join(' '), ...[...more, ...(error ?? []), ...stack].map(printable)];
}

/** Returns the lines of a serialized error and its causes, or undefined if the value is none. */
function errorLines(error: unknown, depth: number): string[] | undefined {
  const { type, message, stack, cause, aggregateErrors, ...rest } = Object(error) as Fields;
  if (typeof message !== 'string' || typeof stack !== 'string' || depth > MAX_CAUSES) return undefined;
  const title = `${typeof type === 'string' ? type : 'Error'}: ${message}`;
  const lines = (stack && stack.includes(message) ? stack : `${title}\n${stack}`).trimEnd().split('\n');
  const inner = (label: string, value: unknown): string[] => {
    const [head, ...tail] = errorLines(value, depth + 1) ?? [valueText(value)];
    return [`${label} ${head}`, ...tail];
  };
  const pairs = pairsOf(rest);
  return [
    ...lines,
    ...(pairs ? [INDENT + pairs] : []),
    ...(Array.isArray(aggregateErrors) ? aggregateErrors.flatMap((it) => inner('including', it)) : []),
    ...(cause === undefined ? [] : inner('caused by', cause)),
  ];
}

function pairsOf(fields: Fields): string {
  return Object.entries(fields)
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => `${valueText(key)}=${valueText(value)}`)
    .join(' ');
}

function valueText(value: unknown): string {
  return typeof value === 'string' && BARE_VALUE.test(value) ? value : toJson(value);
}

function toJson(value: unknown): string {
  return JSON.stringify(value, (_, it: unknown) => (typeof it === 'bigint' ? JSON.rawJSON(`${it}`) : it));
}

function levelText(level: number, paint: Paint): string {
  const [name] = LEVELS_DOWNWARD.find(([, least]) => level >= least) ?? ['trace'];
  const style = level >= LEVELS.error ? 'red' : level >= LEVELS.warn ? 'yellow' : 'green';
  return paint(style, name.toUpperCase().padEnd(5));
}

function timeText(timeMs: number, nowMs: number): string {
  const local = (ms: number): string =>
    new Date(ms - new Date(ms).getTimezoneOffset() * 60_000).toISOString();
  const [day, time] = local(timeMs).slice(0, -1).split('T') as [string, string];
  return local(nowMs).startsWith(day) ? time : `${day} ${time}`;
}

/** A line can nest its values more deeply than the stack lets them be written again. */
function unlessTooDeep<T>(write: () => T): T | undefined {
  try {
    return write();
  } catch (error) {
    if (error instanceof RangeError) return undefined;
    throw error;
  }
}
