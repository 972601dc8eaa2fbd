// RocketMQ reads JSON with fastjson, which converts freely between types, and clients rely on that.
import JSON5 from 'json5';
import { z } from 'zod';

/** The lenient parser's input is bounded, because it is slow and reads a header before anyone is identified. */
const MAX_LENIENT_LENGTH = 128 * 1024;
const BOOLEANS = new Map([
  ...['true', '1', 't', 'y'].map((word) => [word, true] as const),
  ...['false', '0', 'f', 'n'].map((word) => [word, false] as const),
]);

/** Parses JSON, and also accepts a closing NUL, bare keys, single quotes, comments and raw control characters. */
export function parse(source: string): unknown {
  try {
    return JSON.parse(source);
  } catch (error) {
    let end = source.length;
    while (end > 0 && source.charCodeAt(end - 1) <= 0x20) end--;
    if (end > MAX_LENIENT_LENGTH) {
      if (end === source.length) throw error;
      return JSON.parse(source.slice(0, end));
    }
    // JSON5 prints a warning for each of these two characters unless it is escaped.
    return JSON5.parse(source.slice(0, end).replaceAll('\u2028', '\\u2028').replaceAll('\u2029', '\\u2029'));
  }
}

export function toBoolean(word: string): boolean | undefined {
  return BOOLEANS.get(word.toLowerCase());
}

/** Keys match whatever their case, underscores and hyphens. A null is a missing field, and unknown fields are dropped. */
export function object<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<z.output<z.ZodObject<Shape>>> {
  const names = new Map(Object.keys(shape).map((name) => [fold(name), name]));
  return z.preprocess((given) => {
    if (typeof given !== 'object' || given === null || Array.isArray(given)) return given;
    const known: Record<string, unknown> = {};
    for (const [key, value] of Object.entries(given)) {
      const name = names.get(fold(key));
      if (name !== undefined && value !== null && (key === name || !(name in known))) known[name] = value;
    }
    return known;
  }, z.object(shape));
}

/** A missing list is empty, and a lone item is a list of one. */
export function list<Item>(item: z.ZodType<Item>): z.ZodType<Item[]> {
  return z.preprocess((given) => [given ?? []].flat().filter((it) => it !== null), z.array(item));
}

export function string<Value>(schema: z.ZodType<Value>): z.ZodType<Value> {
  return z.preprocess(
    (given) => (typeof given === 'number' || typeof given === 'boolean' ? String(given) : given),
    schema,
  );
}

export function number<Value>(schema: z.ZodType<Value>): z.ZodType<Value> {
  return z.preprocess((given) => {
    if (isBlank(given)) return undefined;
    const value = typeof given === 'object' ? NaN : Number(given);
    return Number.isFinite(value) ? Math.trunc(value) : given;
  }, schema);
}

export function boolean(fallback: boolean): z.ZodType<boolean> {
  return z.preprocess((given) => {
    if (isBlank(given)) return fallback;
    if (typeof given === 'number') return given !== 0;
    return typeof given === 'string' ? (toBoolean(given) ?? given) : given;
  }, z.boolean());
}

/** `names` are in the order of Java's ordinals. A name or an ordinal that is not among them counts as missing. */
export function enumeration<const Name extends string>(names: readonly Name[]): z.ZodType<Name | undefined> {
  const spellings = new Map(
    names.flatMap((name, at) => [[fold(name), name] as const, [`${at}`, name] as const]),
  );
  return string(z.string().optional()).transform((given) => spellings.get(fold(given ?? '')));
}

function isBlank(given: unknown): boolean {
  return given === undefined || given === '' || given === 'null';
}

function fold(name: string): string {
  return name.toLowerCase().replaceAll(/[_-]/g, '');
}
