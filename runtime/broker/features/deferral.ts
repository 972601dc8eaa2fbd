import { Refusal, unsupported } from '../model/failure.ts';
import { delayOfLevel } from '../model/delay-levels.ts';
import { quote } from '../model/names.ts';
import { Property, findProperty } from '../model/properties.ts';

const [SECOND, MINUTE, HOUR] = [1000, 60_000, 3_600_000];
const MAX_DELAY_DAYS = 30;
/** A producer's clock may be a little ahead. */
const MAX_DELAY_MS = MAX_DELAY_DAYS * 24 * HOUR + MINUTE;
const FIRST_CHECK_MS = 6000;
/** A check counts only when a producer is there to be asked, so this bounds the wait for one. */
export const MAX_TRANSACTION_AGE_MS = 7 * 24 * HOUR;

const MAY_DEFER = /DELAY|TIMER_|TRAN_MSG/;

/** Why a message does not go to its queue at once. A transaction's `dueMs` is its first check. */
export interface RequestedDeferral {
  readonly kind: 'Timer' | 'Transaction';
  readonly dueMs: number;
}

export function readRequestedDeferral(properties: string, nowMs: number): RequestedDeferral | undefined {
  if (!MAY_DEFER.test(properties)) return undefined;
  const dueMs = readDueMs(properties, nowMs);
  // A consumer that sends a message back to its retry topic may leave the mark of the committed transaction on it.
  const isRetry = findProperty(properties, Property.retryTopic) !== undefined && dueMs !== undefined;
  if (!isRetry && findProperty(properties, Property.isTransactional) === 'true') {
    if (dueMs !== undefined) throw unsupported('a delay on a transactional message');
    const seconds = readInteger(properties, Property.firstCheckSeconds) ?? -1;
    return {
      kind: 'Transaction',
      dueMs: nowMs + (seconds < 0 ? FIRST_CHECK_MS : Math.min(seconds * SECOND, MAX_TRANSACTION_AGE_MS)),
    };
  }
  if (dueMs === undefined || dueMs <= nowMs) return undefined;
  if (dueMs - nowMs > MAX_DELAY_MS)
    throw new Refusal('IllegalMessage', `a timer may be at most ${MAX_DELAY_DAYS} days ahead`);
  return { kind: 'Timer', dueMs };
}

/** The time that a message asks to be delivered at. Its delay counts from `nowMs`. */
export function readDueMs(properties: string, nowMs: number): number | undefined {
  const level = readInteger(properties, Property.delayLevel) ?? 0;
  if (level > 0) return nowMs + delayOfLevel(level);
  const seconds = readInteger(properties, Property.delaySeconds);
  const delayMs = seconds === undefined ? readInteger(properties, Property.delayMs) : seconds * SECOND;
  return delayMs === undefined ? readInteger(properties, Property.deliverAtMs) : nowMs + delayMs;
}

function readInteger(properties: string, name: string): number | undefined {
  const text = findProperty(properties, name);
  if (text === undefined) return undefined;
  if (/^-?\d{1,15}$/.test(text)) return Number(text);
  throw new Refusal('IllegalMessage', `the property ${name} must be an integer, not ${quote(text)}`);
}
