import { z } from 'zod';

export const DECIMAL = String.raw`[0-9]+\.?[0-9]*|\.[0-9]+`;
const DURATION_PART = `(${DECIMAL})(ns|us|µs|ms|s|m|h|d)`;
const UNIT_MS: Record<string, number> = {
  ns: 1e-6,
  us: 1e-3,
  µs: 1e-3,
  ms: 1,
  s: 1e3,
  m: 6e4,
  h: 36e5,
  d: 864e5,
};
const HINT = 'write a duration with its unit, such as 500ms, 2s, 1h30m or 7d';

export const Duration = z
  .string(HINT)
  .max(32)
  .regex(new RegExp(String.raw`^\+?(${DURATION_PART})+$`), HINT);

/** Returns a duration in whole milliseconds. A duration is written as in Go, and `d` is 24 hours. */
export function parseDurationMs(duration: string): number {
  let totalMs = 0;
  for (const [, digits, unit = ''] of duration.matchAll(new RegExp(DURATION_PART, 'g'))) {
    totalMs += Number(digits) * (UNIT_MS[unit] ?? NaN);
  }
  // Rounding to microseconds first keeps 1.001s from becoming 1000 ms.
  return Math.floor(Math.round(totalMs * 1000) / 1000);
}
