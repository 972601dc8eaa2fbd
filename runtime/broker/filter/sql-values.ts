/** Undefined stands for SQL's NULL, which as a truth value means unknown. A property is always text. */
export type Value = string | number | bigint | boolean | undefined;
export type Truth = boolean | undefined;

const INTEGER = /^[-+]?\d{1,40}$/;
const DECIMAL = /^[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?$/i;

/** Ids are often above 2^53, so such whole numbers are kept exact as bigints. */
export function toNumber(text: string): number | bigint | undefined {
  if (INTEGER.test(text)) return BigInt(text);
  return DECIMAL.test(text) ? Number(text) : undefined;
}

export function toTruth(value: Value): Truth {
  if (typeof value !== 'string') return typeof value === 'boolean' ? value : undefined;
  return /^(true|false)$/i.test(value) ? value.length === 4 : undefined;
}

export function not(truth: Truth): Truth {
  return truth === undefined ? undefined : !truth;
}

export function equal(a: Value, b: Value): Truth {
  if (typeof a === 'string' && typeof b === 'string') return a === b;
  const order = typeof a === 'boolean' || typeof b === 'boolean' ? compareTruths(a, b) : compare(a, b);
  return order === undefined ? undefined : order === 0;
}

/** Compares two values as numbers. */
export function compare(a: Value, b: Value): number | undefined {
  const [x, y] = [a, b].map((value) => (typeof value === 'string' ? toNumber(value) : value));
  if (x === undefined || y === undefined || typeof x === 'boolean' || typeof y === 'boolean')
    return undefined;
  return Number(x > y) - Number(x < y);
}

function compareTruths(a: Value, b: Value): number | undefined {
  const [x, y] = [toTruth(a), toTruth(b)];
  return x === undefined || y === undefined ? undefined : Number(x) - Number(y);
}
