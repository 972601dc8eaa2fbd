import { Duration, parseDurationMs } from '../../runtime/control/duration.ts';
import type { Span } from '../../runtime/control/history.ts';
import { UserError } from '../platform/errors.ts';

const TIME_OF_DAY = /^([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?$/;
const DATE = /^\d{4}-\d\d-\d\d/;
const HALF_DAY_MS = 12 * 3_600_000;

/** Reads a duration ago, a local time of day, or a date and time. The moment must not be in the future. */
export function readMomentMs(option: string, text: string, nowMs: number): number {
  const atMs = parseMomentMs(text, nowMs);
  if (Number.isNaN(new Date(atMs).getTime()))
    throw new UserError(
      `${option}: write a duration ago such as 10m, or a time such as 14:05 or 2030-01-31T09:00:00Z`,
    );
  checkPast(option, atMs, nowMs, ', and the history covers the hour before');
  return atMs;
}

/** A time of day that is still to come was probably meant as yesterday's. */
export function checkPast(
  option: string,
  atMs: number,
  nowMs: number,
  hint = '; for an earlier day, give its date too',
): void {
  if (atMs > nowMs)
    throw new UserError(
      `${option}: ${clockTime(atMs, nowMs)} is in the future; it is ${clockTime(nowMs, nowMs)} ${zoneAt(nowMs)} now${hint}`,
    );
}

/** Returns NaN for any other text than a duration ago, a local time of day, or a date. */
export function parseMomentMs(text: string, nowMs: number): number {
  if (Duration.safeParse(text).success) return nowMs - parseDurationMs(text);
  if (DATE.test(text)) return Date.parse(text);
  const [, hours, minutes, seconds = 0] = TIME_OF_DAY.exec(text) ?? [];
  const date = new Date(nowMs);
  const todayMs = date.setHours(Number(hours), Number(minutes), Number(seconds), 0);
  // Just after midnight, 23:50 means yesterday.
  return todayMs - nowMs > HALF_DAY_MS ? date.setDate(date.getDate() - 1) : todayMs;
}

/** Writes a local time as `--at` takes it, with the date if it is far from `nowMs`. */
export function clockTime(atMs: number, nowMs = atMs): string {
  // Swedish is the locale that writes dates and times as ISO 8601 does.
  return Math.abs(nowMs - atMs) < HALF_DAY_MS
    ? new Date(atMs).toTimeString().slice(0, 8)
    : new Date(atMs).toLocaleString('sv');
}

export function describeSpan({ fromMs, toMs }: Span, nowMs = toMs): string {
  return `from ${clockTime(fromMs, nowMs)} to ${clockTime(toMs, nowMs)}`;
}

export function zoneAt(atMs: number): string {
  const parts = new Intl.DateTimeFormat('en', { timeZoneName: 'short' }).formatToParts(atMs);
  return parts.find(({ type }) => type === 'timeZoneName')!.value;
}
