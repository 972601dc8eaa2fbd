import { z } from 'zod';
import { DECIMAL, Duration, parseDurationMs } from '../../runtime/control/duration.ts';
import { withRules } from './rules.ts';

const QUANTITY = new RegExp(String.raw`^\+?(${DECIMAL})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$`);
const MAX_SPELLING_LENGTH = 32;

const BINARY_SUFFIXES = ['Ki', 'Mi', 'Gi', 'Ti', 'Pi', 'Ei'];
const EXPONENTS: Record<string, number> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };

/** Returns the value of a Kubernetes quantity, such as `64Mi`, `500m` or `1e9`. */
export function parseQuantity(quantity: string | number): number {
  if (typeof quantity === 'number') return quantity;
  const [, digits, suffix = ''] = QUANTITY.exec(quantity) ?? [];
  const power = BINARY_SUFFIXES.indexOf(suffix) + 1;
  if (power > 0) return Number(digits) * 1024 ** power;
  return Number(suffix in EXPONENTS ? `${digits}e${EXPONENTS[suffix]}` : `${digits}${suffix}`);
}

export function parseBytes(quantity: string | number): number {
  return Math.ceil(parseQuantity(quantity));
}

const spelling = (error: string): z.ZodString => z.string().max(MAX_SPELLING_LENGTH).regex(QUANTITY, error);

const BYTES_HINT = 'write a size such as 64Mi, 10Gi or 1000000';
export const Bytes = z.union([z.int().min(0), spelling(BYTES_HINT)], BYTES_HINT);

const CPU_HINT = 'write a CPU amount such as 2, 0.5 or 500m';
export const Cpu = z.union([z.number().min(0), spelling(CPU_HINT)], CPU_HINT);

export function bytesBetween(min: string, max: string): typeof Bytes {
  return withRules(Bytes, {
    cel: `quantity(string(self)).compareTo(quantity('${min}')) >= 0 && quantity(string(self)).compareTo(quantity('${max}')) <= 0`,
    message: `must be from ${min} to ${max}`,
    holds: (size) => parseQuantity(size) >= parseQuantity(min) && parseQuantity(size) <= parseQuantity(max),
  });
}

/**
 * CEL's `duration()` has no days. Reading each `d` as an hour counts one of a day's 24 hours. Reading it
 * as a minute instead is 59 minutes a day shorter, and that difference gives the other 23 hours.
 */
const nanosWithDaysAs = (unit: string): string => `double(int(duration(self.replace('d', '${unit}'))))`;
const CEL_NANOS = `${nanosWithDaysAs('h')} + (${nanosWithDaysAs('h')} - ${nanosWithDaysAs('m')}) / 59.0 * 1380.0`;

const celNanos = (duration: string): string => `${parseDurationMs(duration)}e6`;

export function durationBetween(min: string, max: string): z.ZodString {
  return withRules(Duration, {
    cel: `[${CEL_NANOS}].all(ns, ns >= ${celNanos(min)} && ns <= ${celNanos(max)})`,
    message: `must be from ${min} to ${max}`,
    holds: (duration) =>
      parseDurationMs(duration) >= parseDurationMs(min) && parseDurationMs(duration) <= parseDurationMs(max),
  });
}
