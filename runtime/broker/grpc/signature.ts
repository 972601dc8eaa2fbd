import type { IncomingHttpHeaders } from 'node:http2';
import type { BrokerSettings } from '../../control/settings.ts';
import { CLOCK_TOLERANCE_MS } from '../../control/wall-clock.ts';
import { Refusal } from '../model/failure.ts';
import { TRUSTED_USER, UNSIGNED_USER } from '../model/messages.ts';
import { quote } from '../model/names.ts';
import { NO_BODY } from '../remoting/frame.ts';
import type { Keyring } from '../remoting/keyring.ts';
import { isSameSignature } from '../remoting/signing-key.ts';
import { ApiRefusal } from './api.ts';

const HOUR_MS = 3_600_000;
const MAX_SKEW_MINUTES = 15;
const MAX_SKEW_MS = MAX_SKEW_MINUTES * 60_000;
/** Despite the Z, the Java, Go, Python and C# SDKs write their local time in this form. */
const LOCAL_DATE = /^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)Z$/;
const ZONE_HOURS = { westmost: 12, eastmost: 14 };
/** RFC 3339, as the Rust SDK and Sluice's own pods write it. */
const ZONED_DATE = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/;
/** Java and C# count years so under a Thai locale. */
const BUDDHIST_ERA = { firstYear: 2500, offset: 543 };
const RECHECK_MS = 1000;
const MAX_KEPT_LENGTH = 1024;

type AuthMode = BrokerSettings['auth']['mode'];

interface CheckedSignature {
  readonly authorization: string;
  readonly date: string;
  readonly mode: AuthMode;
  readonly keyring: Keyring;
  readonly user: string;
  readonly untilMs: number;
}

/** Keeps the time from before a step of the wall clock for a while, so that a wrong clock shuts no client out. */
export class FormerClock {
  #offsetMs = 0;
  #untilMs = -Infinity;

  /** Returns what the clock would say had it not stepped lately. */
  read(wallMs: number, monotonicMs: number): number {
    const formerMs = monotonicMs + this.#offsetMs;
    if (monotonicMs < this.#untilMs && Math.abs(wallMs - formerMs) > CLOCK_TOLERANCE_MS) return formerMs;
    this.#offsetMs = wallMs - monotonicMs;
    this.#untilMs = monotonicMs + MAX_SKEW_MS;
    return wallMs;
  }
}

/** Go signs a send again for each retry, and adds every header once more. Node keeps the first authorization. */
export function firstValue(header: string | string[] = ''): string {
  const values = String(header);
  const end = values.indexOf(', ');
  return end < 0 ? values : values.slice(0, end);
}

/** A signature covers only a date in whole seconds, so a busy connection repeats it. It is checked once a second. */
export class SignerCache {
  readonly #clock: FormerClock;
  #last: CheckedSignature | undefined;

  constructor(clock: FormerClock) {
    this.#clock = clock;
  }

  /** Works like `identifySigner`. */
  identify(headers: IncomingHttpHeaders, mode: AuthMode, keyring: Keyring): string {
    const { authorization = '' } = headers;
    const date = firstValue(headers['x-mq-date-time']);
    const last = this.#last;
    const monotonicMs = performance.now();
    const isValid = last?.keyring === keyring && last.mode === mode && monotonicMs < last.untilMs;
    if (isValid && last.date === date && isSameSignature(authorization, last.authorization)) return last.user;
    const nowMs = Date.now();
    const user = identifySigner(headers, mode, keyring, nowMs, this.#clock.read(nowMs, monotonicMs));
    const isKept = authorization.length + date.length <= MAX_KEPT_LENGTH;
    if (isKept) this.#last = { authorization, date, mode, keyring, user, untilMs: monotonicMs + RECHECK_MS };
    return user;
  }
}

/** The signature covers only the date, so whoever reads it can use it for any call until that date is too old. */
export function identifySigner(
  headers: IncomingHttpHeaders,
  mode: AuthMode,
  keyring: Keyring,
  nowMs: number,
  formerMs = nowMs,
): string {
  if (mode === 'None') return TRUSTED_USER;
  const { authorization = '' } = headers;
  const date = firstValue(headers['x-mq-date-time']);
  const accessKey = /Credential=([^,/]*)/.exec(authorization)?.[1];
  const signature = /Signature=(\w*)/.exec(authorization)?.[1]?.toLowerCase() ?? '';
  let user;
  try {
    user = keyring.identify(mode, accessKey, signature, (key) => key.sign(date, NO_BODY, 'hex'));
  } catch (error) {
    throw error instanceof Refusal ? new ApiRefusal('UNAUTHORIZED', error.message) : error;
  }
  if (user !== UNSIGNED_USER) checkDate(date, nowMs, formerMs);
  return user;
}

function checkDate(date: string, nowMs: number, formerMs: number): void {
  const isZoned = ZONED_DATE.test(date);
  const dateMs = isZoned ? Date.parse(date) : readAsUtc(date);
  const aheadMs = dateMs - nowMs;
  if (Number.isNaN(aheadMs))
    throw new ApiRefusal(
      'UNAUTHORIZED',
      `the signature's x-mq-date-time is ${quote(date)}, and must be a time such as 20300131T090000Z`,
    );
  if (isCloseEnough(aheadMs, isZoned) || isCloseEnough(dateMs - formerMs, isZoned)) return;
  const what = aheadMs < 0 ? 'has expired' : 'is dated in the future';
  const distance = `more than ${MAX_SKEW_MINUTES} minutes from the broker's clock${isZoned ? '' : ' in any time zone'}`;
  throw new ApiRefusal(
    'UNAUTHORIZED',
    `the signature ${what}: its x-mq-date-time ${date} is ${distance} (it is ${new Date(nowMs).toISOString()}); check the client's clock`,
  );
}

function isCloseEnough(aheadMs: number, isZoned: boolean): boolean {
  const zoneHours = isZoned ? 0 : ZONE_HOURS[aheadMs < 0 ? 'westmost' : 'eastmost'];
  return Math.abs(aheadMs) <= zoneHours * HOUR_MS + MAX_SKEW_MS;
}

function readAsUtc(date: string): number {
  const [, written, month, day, hour, minute, second] = LOCAL_DATE.exec(date) ?? [];
  const year = Number(written) - (Number(written) >= BUDDHIST_ERA.firstYear ? BUDDHIST_ERA.offset : 0);
  return Date.UTC(year, Number(month) - 1, Number(day), Number(hour), Number(minute), Number(second));
}
