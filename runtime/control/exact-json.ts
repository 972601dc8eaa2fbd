// This module reads and writes users' values as JSON without changing them. Both directions try the engine's fast code
// first, and take a slower way only for a value that it would change.

/** Integers are limited in length, because turning digits into a BigInt takes more than linear time. */
export const MAX_INTEGER_DIGITS = 4300;
const INTEGER = /^-?\d+$/;
const MAX_QUOTED_LENGTH = 100;

/**
 * This error says that a value cannot go to or from JSON unchanged. Its message continues a phrase such as "its result
 * has".
 */
export class InexactError extends TypeError {}

export interface WriteOptions {
  readonly indent?: number;
  /**
   * Set this if the reader is `parseExact`, which would take the digits of a number such as 1e20 for a BigInt. Such a
   * number is then written with its exponent. Other readers get the digits, since Go reads no exponent into an integer.
   */
  readonly isReadExactly?: boolean;
  /** This is called for each NaN or invalid Date. They stand for no value, and so are written as null. */
  readonly onNoValue?: (what: string) => void;
}

/** Works like JSON.parse, but an integer that a number cannot hold exactly becomes a BigInt. */
export function parseExact(text: string): unknown {
  const value: unknown = JSON.parse(text);
  return hasLargeNumber(value) ? JSON.parse(text, reviveLargeNumber) : value;
}

/** Works like JSON.stringify, but writes a BigInt as a number, a Map as an object, and a Set as an array. */
export function stringifyExact(value: unknown, options?: WriteOptions): string | undefined {
  try {
    const text = JSON.stringify(value, undefined, options?.indent) as string | undefined;
    if (!isChangedByJson(value, options?.isReadExactly ? Number.MAX_SAFE_INTEGER : Number.MAX_VALUE))
      return text;
  } catch {
    // The cause may be a BigInt, which the slower way can write. Any other cause throws again there.
  }
  return stringifyWithCare(value, options);
}

function hasLargeNumber(value: unknown): boolean {
  if (typeof value === 'number') return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return typeof value === 'object' && value !== null && hasLargePart(value);
}

function hasLargePart(value: object): boolean {
  if (Array.isArray(value)) {
    for (let at = 0; at < value.length; at++) if (hasLargeNumber(value[at])) return true;
    return false;
  }
  for (const key in value) if (hasLargeNumber((value as Record<string, unknown>)[key])) return true;
  return false;
}

function reviveLargeNumber(key: string, value: unknown, context?: { source?: string }): unknown {
  if (typeof value !== 'number' || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
  const source = context!.source!;
  const isInteger = INTEGER.test(source);
  if (isInteger && source.length - Number(value < 0) <= MAX_INTEGER_DIGITS) return BigInt(source);
  if (Number.isFinite(value)) return value;
  const what = isInteger
    ? `an integer of over ${MAX_INTEGER_DIGITS} digits`
    : `${source.slice(0, MAX_QUOTED_LENGTH)}, which is too large for a number,`;
  throw new InexactError(`${what} in the field "${key.slice(0, MAX_QUOTED_LENGTH)}"`);
}

/** This function is kept small, so that V8 inlines it and makes no call for a string or a number. */
function isChangedByJson(value: unknown, maxNumber: number): boolean {
  if (typeof value === 'number') return !(Math.abs(value) <= maxNumber);
  return (
    typeof value === 'object' && value !== null && hasChangedPart(value as Record<string, unknown>, maxNumber)
  );
}

function hasChangedPart(value: Record<string, unknown>, maxNumber: number): boolean {
  if (Array.isArray(value)) {
    for (let at = 0; at < value.length; at++) if (isChangedByJson(value[at], maxNumber)) return true;
    return false;
  }
  if (typeof value.toJSON === 'function') return isInvalidDate(value);
  if (value.constructor !== Object && (value instanceof Map || value instanceof Set || opaqueClassOf(value)))
    return true;
  for (const key in value) if (isChangedByJson(value[key], maxNumber)) return true;
  return false;
}

function stringifyWithCare(
  root: unknown,
  { indent, isReadExactly, onNoValue }: WriteOptions = {},
): string | undefined {
  /** These objects are being written, from the outermost in. Their keys name the field at fault. */
  const open: { readonly key: string; readonly given: unknown; readonly written: unknown }[] = [];
  function replace(this: Record<string, unknown>, key: string, given: unknown): unknown {
    if (typeof given === 'bigint') return JSON.rawJSON(String(given));
    while (open.length > 0 && open.at(-1)!.written !== this) open.pop();
    const inField = (): string => {
      const field = [...open.map((it) => it.key), key].slice(1).join('.').slice(-MAX_QUOTED_LENGTH);
      return field && ` in the field "${field}"`;
    };
    const fault = findFault(given);
    if (fault) throw new InexactError(`${fault}${inField()}, which JSON cannot carry`);
    if (Number.isNaN(given)) onNoValue?.(`NaN${inField()}`);
    // An invalid Date has turned itself into null by now.
    if (given === null && isInvalidDate(this[key])) onNoValue?.(`an invalid Date${inField()}`);
    if (typeof given !== 'object' || given === null) return isReadExactly ? withExponent(given) : given;
    // A Map or a Set that holds itself gets the same stand-in again, so that JSON.stringify notices the cycle.
    const written = open.find((it) => it.given === given)?.written ?? toPlain(given);
    open.push({ key, given, written });
    return written;
  }
  return JSON.stringify(root, replace, indent);
}

function withExponent(value: unknown): unknown {
  return hasLargeNumber(value) ? JSON.rawJSON((value as number).toExponential()) : value;
}

function toPlain(value: object): object {
  if (value instanceof Map) return Object.fromEntries(value) as object;
  return value instanceof Set ? [...value] : value;
}

function findFault(value: unknown): string | undefined {
  if (typeof value === 'number') return Math.abs(value) === Infinity ? String(value) : undefined;
  if (typeof value !== 'object' || value === null || value.constructor === Object) return undefined;
  if (value instanceof Map)
    return hasPlainKeys(value) ? undefined : 'a Map whose keys are not distinct strings or numbers';
  const opaque = value instanceof Set ? undefined : opaqueClassOf(value);
  return opaque && `an object of the class ${opaque}`;
}

function hasPlainKeys(map: Map<unknown, unknown>): boolean {
  const keys = [...map.keys()].filter((key) =>
    ['string', 'number', 'bigint', 'boolean'].includes(typeof key),
  );
  return new Set(keys.map(String)).size === map.size;
}

/** JSON.stringify writes a Promise, an iterator, a Response and the like as `{}`, whatever they hold. */
function opaqueClassOf(value: object): string | undefined {
  const tag =
    value instanceof RegExp ? 'RegExp' : (value as { [Symbol.toStringTag]?: string })[Symbol.toStringTag];
  return tag && !ArrayBuffer.isView(value) && Object.keys(value).length === 0 ? tag : undefined;
}

function isInvalidDate(value: unknown): boolean {
  return value instanceof Date && Number.isNaN(value.getTime());
}
