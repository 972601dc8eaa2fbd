// A result may give a well-known type as a JavaScript value, or as the message that requests have.
import protobuf, { type ReflectionObject, type Type } from 'protobufjs8';
import { isRecord, MisfitError, mustBe } from './misfit.ts';
import { integersFrom, jsonOf, textOf, toDouble, toText } from './scalars.ts';

/** Gives the fields of the message that a value stands for, or throws a `MisfitError`. */
export type Conversion = (value: unknown, context: ConversionContext) => unknown;

export interface ConversionContext {
  readonly type: Type;
  readonly encode: (type: Type, value: unknown) => Uint8Array;
}

/** protobuf's own libraries read no message that is nested deeper. */
const MAX_DEPTH = 100;

const RFC_3339 = /^(\d{4}-\d\d-\d\d)(T\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d)$/i;
const SECONDS = /^(-?)(\d+)(?:\.(\d{1,9}))?s$/;
const VALUE_KINDS = new Set<unknown>([
  'nullValue',
  'numberValue',
  'stringValue',
  'boolValue',
  'structValue',
  'listValue',
]);
const NULL = { nullValue: 'NULL_VALUE' };

/** Other languages refuse a timestamp outside the years 1 to 9999, and a duration of over 10,000 years either way. */
const TIMESTAMP_RANGES = {
  seconds: integersFrom(-62_135_596_800n, 253_402_300_799n),
  nanos: integersFrom(0n, 999_999_999n),
};
const DURATION_RANGES = {
  seconds: integersFrom(-315_576_000_000n, 315_576_000_000n),
  nanos: integersFrom(-999_999_999n, 999_999_999n),
};

/** google.protobuf.Value is the only type for which null is a value. */
export function isValueType(type: ReflectionObject | null): boolean {
  return type?.fullName === '.google.protobuf.Value';
}

export function checkDepth(depth: number): void {
  if (depth > MAX_DEPTH) throw new MisfitError(`is nested over ${MAX_DEPTH} deep, or contains itself`);
}

function toTimestamp(value: unknown): unknown {
  const text = value instanceof Date ? undefined : textOf(value);
  const time = value instanceof Date ? splitDate(value) : text === undefined ? value : parseTime(text);
  if (!isRecord(time)) throw mustBe('a Date, an RFC 3339 string or { seconds, nanos }', value);
  readTime(time, TIMESTAMP_RANGES);
  return time;
}

function splitDate(date: Date): object | undefined {
  const seconds = Math.floor(date.getTime() / 1000);
  return Number.isNaN(seconds) ? undefined : { seconds, nanos: (date.getTime() - seconds * 1000) * 1e6 };
}

function parseTime(text: string): object | undefined {
  const [, day, time, fraction = '', zone] = RFC_3339.exec(text) ?? [];
  const ms = Date.parse(`${day}${time}${zone}`);
  // Date.parse takes 30 February for a day in March.
  if (Number.isNaN(ms) || !new Date(day!).toISOString().startsWith(day!)) return undefined;
  return { seconds: ms / 1000, nanos: Number(fraction.padEnd(9, '0')) };
}

/** A bare number is refused, since it could be seconds or milliseconds. */
function toDuration(value: unknown): unknown {
  const [, sign, whole, fraction = ''] = (typeof value === 'string' && SECONDS.exec(value)) || [];
  const time = whole ? { seconds: sign + whole, nanos: sign + fraction.padEnd(9, '0') } : value;
  if (!isRecord(time)) throw mustBe('a string such as "1.5s", or { seconds, nanos }', value);
  const [seconds, nanos] = readTime(time, DURATION_RANGES);
  if (seconds! * nanos! < 0) throw new MisfitError('has seconds and nanos of opposite signs');
  return time;
}

function readTime(time: Record<string, unknown>, ranges: typeof TIMESTAMP_RANGES): number[] {
  return (['seconds', 'nanos'] as const).map((name) => {
    try {
      return Number(ranges[name](time[name] ?? 0));
    } catch (error) {
      throw MisfitError.inField(error, name);
    }
  });
}

/** A string is read as in protobuf's JSON, where paths are in camel case with commas between them. */
function toFieldMask(value: unknown): unknown {
  if (Array.isArray(value)) return { paths: value };
  if (typeof value !== 'string') return value;
  const paths = value.replaceAll(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  return { paths: paths ? paths.split(',') : [] };
}

function toWrapper(value: unknown): unknown {
  // Null would otherwise pass for a missing field, and arrive as zero.
  if (value === null || value === undefined) throw mustBe('a value', value);
  return isRecord(value) && textOf(value) === undefined ? value : { value };
}

function toAny(value: unknown, { type, encode }: ConversionContext): unknown {
  if (!isRecord(value)) return value;
  const { '@type': url, ...fields } = value;
  if (url === undefined) {
    // The library's own Any names this field as the .proto does, and so requests have that name.
    const { typeUrl, ...rest } = value;
    return typeUrl !== undefined && !rest.type_url ? { ...rest, type_url: typeUrl } : value;
  }
  const name = typeof url === 'string' ? url.slice(url.lastIndexOf('/') + 1).replace(/^\./, '') : '';
  const packed = name ? type.root.lookup(`.${name}`, [protobuf.Type]) : null;
  if (!(packed instanceof protobuf.Type))
    throw MisfitError.atKey(mustBe("a message of this service's .proto files", url), '@type');
  const isBoxed = CONVERSIONS.has(packed.fullName) && Object.keys(fields).join() === 'value';
  return {
    type_url: (url as string).includes('/') ? url : `type.googleapis.com/${name}`,
    value: encode(packed, isBoxed ? fields.value : fields),
  };
}

/** Tells whether the value is a message such as `{ stringValue: 'a' }`, rather than data. */
function isValueMessage(value: unknown): value is Record<string, unknown> {
  if (!isRecord(value)) return false;
  const names = Object.keys(value);
  if (!names.every((name) => name === 'kind' || VALUE_KINDS.has(name))) return false;
  return value.kind === undefined ? names.length > 0 : VALUE_KINDS.has(value.kind) && names.length > 1;
}

/** Tells whether the value is a message such as `{ fields: { a: { stringValue: 'a' } } }`, rather than data. */
function isStructMessage(value: unknown): boolean {
  if (!isRecord(value) || !isRecord(value.fields) || Object.keys(value).length > 1) return false;
  const values = Object.values(value.fields);
  return values.length === 0 || values.some(isValueMessage);
}

function toValue(value: unknown): unknown {
  if (!isValueMessage(value)) return dataToValue(value, 0);
  return value.nullValue === null ? { ...value, ...NULL } : value;
}

function toStruct(value: unknown): unknown {
  return isStructMessage(value) ? value : dataToStruct(jsonOf(value), 0);
}

function toListValue(value: unknown): unknown {
  return Array.isArray(value) ? dataToList(value, 0) : value;
}

function dataToValue(given: unknown, depth: number): object {
  checkDepth(depth);
  const data = typeof given === 'object' ? jsonOf(given) : given;
  if (data === null) return NULL;
  if (typeof data === 'string') return { stringValue: toText(data) };
  if (typeof data === 'boolean') return { boolValue: data };
  if (typeof data === 'bigint' || Number.isFinite(data)) return { numberValue: toDouble(data) };
  if (Array.isArray(data)) return { listValue: dataToList(data, depth) };
  if (isRecord(data) || data instanceof Map) return { structValue: dataToStruct(data, depth) };
  throw mustBe('a value that JSON has', data);
}

function dataToStruct(data: unknown, depth: number): object {
  if (!isRecord(data) && !(data instanceof Map)) throw mustBe('an object', data);
  // With no prototype, `__proto__` is a key like any other.
  const fields = Object.create(null) as Record<string, object>;
  for (const [key, item] of data instanceof Map ? (data as Map<unknown, unknown>) : Object.entries(data)) {
    try {
      const name = toText(key);
      if (name in fields) throw new MisfitError('has the same key twice');
      if (item !== undefined) fields[name] = dataToValue(item, depth + 1);
    } catch (error) {
      throw MisfitError.atKey(error, key);
    }
  }
  return { fields };
}

function dataToList(data: unknown[], depth: number): object {
  const values = Array.from(data, (item, index) => {
    try {
      return dataToValue(item, depth + 1);
    } catch (error) {
      throw MisfitError.atKey(error, index);
    }
  });
  return { values };
}

const WRAPPED = ['Double', 'Float', 'Int64', 'UInt64', 'Int32', 'UInt32', 'Bool', 'String', 'Bytes'];

/** Conversions are keyed by the type's full name. */
export const CONVERSIONS: ReadonlyMap<string, Conversion> = new Map(
  Object.entries<Conversion>({
    Timestamp: toTimestamp,
    Duration: toDuration,
    FieldMask: toFieldMask,
    Any: toAny,
    Struct: toStruct,
    Value: toValue,
    ListValue: toListValue,
    ...Object.fromEntries(WRAPPED.map((name) => [`${name}Value`, toWrapper])),
  }).map(([name, convert]) => [`.google.protobuf.${name}`, convert]),
);
