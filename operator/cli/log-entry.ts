import type { LogLine } from '../platform/logs.ts';

/** These are pino's levels. */
export const LEVELS = { trace: 10, debug: 20, info: 30, warn: 40, error: 50, fatal: 60 } as const;
export type Level = keyof typeof LEVELS;

/** Other loggers write these names. */
const LEVEL_NAMES = new Map<string, number>([
  ...Object.entries(LEVELS),
  ['verbose', LEVELS.debug],
  ['warning', LEVELS.warn],
  ['critical', LEVELS.fatal],
]);
/** Pino writes the level and a logger's own fields first, so a line that was cut still has them. */
const HEAD_OF_CUT_LINE = /^\{"level":\d+,(?:"\w+":(?:\d+|"[^"\\]{0,512}"),){0,32}/;
const SLUICE_THREAD = /^(supervisor|io-\d+)$/;

export type Fields = Readonly<Record<string, unknown>>;

export interface LogEntry extends LogLine {
  /** A line has fields if it is a JSON object. */
  readonly fields?: Fields;
  readonly level?: number;
}

export function parseEntry(line: LogLine): LogEntry {
  const fields = parseFields(line.text) ?? parseCutLine(line.text);
  const { level } = fields ?? {};
  if (typeof level === 'string') return { ...line, fields, level: LEVEL_NAMES.get(level.toLowerCase()) };
  return { ...line, fields, level: typeof level === 'number' ? level : undefined };
}

/** Tells whether Sluice itself wrote the line, below the warning level. A worker's lines at that level are the user's. */
export function isRoutine({ fields, level = Infinity }: LogEntry): boolean {
  const { thread, name } = fields ?? {};
  return level < LEVELS.warn && typeof thread === 'string' && SLUICE_THREAD.test(thread) && name !== 'access';
}

function parseFields(text: string): Fields | undefined {
  if (!text.startsWith('{')) return undefined;
  try {
    return JSON.parse(text, /[:,[]-?\d{16}/.test(text) ? keepLargeIntegers : undefined) as Fields;
  } catch {
    return undefined;
  }
}

/** Pino writes a bigint as a number, and an id must not be rounded on its way to the reader. */
function keepLargeIntegers(_: string, value: unknown, { source = '' }: { source?: string } = {}): unknown {
  return /^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? BigInt(source) : value;
}

function parseCutLine(text: string): Fields | undefined {
  const [head] = HEAD_OF_CUT_LINE.exec(text) ?? [];
  const fields = head && parseFields(`${head.slice(0, -1)}}`);
  return fields ? { ...fields, msg: text.slice(head.length) } : undefined;
}
