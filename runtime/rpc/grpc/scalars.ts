// protobufjs casts whatever it is given. These writers let through only the values that a field holds unchanged.
import type { Enum, Long, Writer } from 'protobufjs8';
import { MisfitError, mustBe } from './misfit.ts';

/** Writes a value with no tag, or throws a `MisfitError`. */
export type WriteScalar = (writer: Writer, value: unknown) => unknown;

/** SQL gives a sum of decimals as "5.00". */
const INTEGER = /^(-?\d{1,20})(?:\.0+)?$/;
const DECIMAL = /^-?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;
const NOT_FINITE = new Set<unknown>(['NaN', 'Infinity', '-Infinity']);

/**
 * The returned function gives a number where that is exact. It takes a number, or anything whose text is an integer.
 */
export function integersFrom(min: bigint, max: bigint): (value: unknown) => number | bigint {
  const [lowest, highest] = [Number(min), Number(max)];
  return (value) => {
    const integer = typeof value === 'number' ? value : parseInteger(value);
    if (typeof integer === 'bigint') {
      if (integer >= min && integer <= max) return integer;
    } else if (integer >= lowest && integer <= highest) {
      if (Number.isSafeInteger(integer)) return integer;
      if (Number.isInteger(integer))
        throw new MisfitError('is a number past 2^53, which may have been rounded; use a BigInt or a string');
    }
    throw mustBe(`an integer from ${min} to ${max}`, value);
  };
}

/** Returns NaN for a value that is not an integer. */
function parseInteger(value: unknown): number | bigint {
  const digits = INTEGER.exec(textOf(value) ?? '')?.[1];
  const number = Number(digits);
  return digits === undefined || Number.isSafeInteger(number) ? number : BigInt(digits);
}

/** The package `long` marks its values in this way, whichever copy of it made them. */
function isLong(value: unknown): boolean {
  return (value as { __isLong__?: boolean } | null | undefined)?.__isLong__ === true;
}

const toInt32 = integersFrom(-(2n ** 31n), 2n ** 31n - 1n) as (value: unknown) => number;
const toUint32 = integersFrom(0n, 2n ** 32n - 1n) as (value: unknown) => number;
const toInt64 = integersFrom(-(2n ** 63n), 2n ** 63n - 1n);
const toUint64 = integersFrom(0n, 2n ** 64n - 1n);

function toHalves(integer: number | bigint): number | Long {
  if (typeof integer === 'number') return integer;
  return { low: Number(BigInt.asIntN(32, integer)), high: Number(integer >> 32n), unsigned: false };
}

/** Strings are taken as protobuf's JSON takes them, and database drivers give decimals that way. */
export function toDouble(value: unknown): number {
  if (typeof value === 'number') return value;
  if (NOT_FINITE.has(value)) return Number(value);
  const text = textOf(value) ?? '';
  const number = DECIMAL.test(text) ? Number(text) : NaN;
  const exact = typeof value === 'bigint' ? value : parseInteger(text);
  if (!Number.isFinite(number)) throw mustBe('a number', value);
  if (typeof exact === 'bigint' && BigInt(number) !== exact)
    throw mustBe('a number that a double holds exactly', value);
  return number;
}

function toFloat(value: unknown): number {
  const number = toDouble(value);
  if (Number.isFinite(number) && !Number.isFinite(Math.fround(number)))
    throw mustBe("a number within a float's range", value);
  return number;
}

/** MySQL and SQLite give booleans as 0 and 1. */
function toBool(value: unknown): boolean {
  if (typeof value === 'boolean') return value;
  if (value !== 0 && value !== 1) throw mustBe('true or false', value);
  return value === 1;
}

export function toText(value: unknown): string {
  const text = textOf(value);
  if (text === undefined) throw mustBe('a string', value);
  if (!text.isWellFormed()) throw new MisfitError('has half of a surrogate pair, which UTF-8 cannot hold');
  return text;
}

/** Returns a string as it is, or the text of a number or of an object such as a URL, a decimal or a database's id. */
export function textOf(value: unknown): string | undefined {
  if (typeof value === 'string') return value;
  if (typeof value === 'number')
    return Math.abs(value) <= Number.MAX_SAFE_INTEGER ? String(value) : undefined;
  if (typeof value === 'bigint' || isLong(value)) return String(value as bigint);
  const json = jsonOf(value);
  return typeof json === 'string' ? json : undefined;
}

/**
 * Returns what an object's `toJSON` gives. Bytes and invalid Dates stay as they are, since `toJSON` would hide their
 * kind.
 */
export function jsonOf(data: unknown): unknown {
  const { toJSON } = Object(data) as { toJSON?: unknown };
  if (typeof toJSON !== 'function' || ArrayBuffer.isView(data)) return data;
  return (toJSON.call(data) as unknown) ?? (data instanceof Date ? data : null);
}

/**
 * A string is Base64, as in protobuf's JSON. Node's decoder skips what it cannot read, so the bytes are encoded again
 * as a check.
 */
function toBytes(value: unknown): Uint8Array {
  if (value instanceof Uint8Array) return value;
  if (typeof value === 'string') {
    const bytes = Buffer.from(value, 'base64');
    if (bytes.toString('base64') === value) return bytes;
  }
  if (value instanceof ArrayBuffer) return new Uint8Array(value);
  if (Array.isArray(value) && Array.from(value).every(isByte)) return Uint8Array.from(value as number[]);
  throw mustBe('a Buffer, a Uint8Array or padded Base64', value);
}

function isByte(value: unknown): boolean {
  return typeof value === 'number' && (value & 255) === value;
}

export const SCALARS: Readonly<Record<string, WriteScalar>> = {
  double: (writer, value) => writer.double(toDouble(value)),
  float: (writer, value) => writer.float(toFloat(value)),
  int32: (writer, value) => writer.int32(toInt32(value)),
  sint32: (writer, value) => writer.sint32(toInt32(value)),
  sfixed32: (writer, value) => writer.sfixed32(toInt32(value)),
  uint32: (writer, value) => writer.uint32(toUint32(value)),
  fixed32: (writer, value) => writer.fixed32(toUint32(value)),
  int64: (writer, value) => writer.int64(toHalves(toInt64(value))),
  sint64: (writer, value) => writer.sint64(toHalves(toInt64(value))),
  sfixed64: (writer, value) => writer.sfixed64(toHalves(toInt64(value))),
  uint64: (writer, value) => writer.uint64(toHalves(toUint64(value))),
  fixed64: (writer, value) => writer.fixed64(toHalves(toUint64(value))),
  bool: (writer, value) => writer.bool(toBool(value)),
  string: (writer, value) => writer.string(toText(value)),
  bytes: (writer, value) => writer.bytes(toBytes(value)),
};

/** An open enum, as in proto3, holds any int32, so a number from a newer .proto passes through. */
export function enumWriter(type: Enum): WriteScalar {
  const isOpen = (type as { _features?: { enum_type?: string } })._features?.enum_type !== 'CLOSED';
  const numbers = new Map<unknown, number>(Object.entries(type.values));
  for (const number of Object.values(type.values)) numbers.set(number, number);
  return (writer, value) => {
    const number = numbers.get(value) ?? (isOpen && typeof value === 'number' ? toInt32(value) : undefined);
    if (number === undefined) throw mustBe(`a value of the enum ${type.fullName.slice(1)}`, value);
    return writer.int32(number);
  };
}
