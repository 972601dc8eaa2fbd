import type { IncomingHttpHeaders } from 'node:http2';
import type { BrokerSettings } from '../../control/settings.ts';
import { Refusal } from '../model/failure.ts';
import { TRUSTED_USER, UNSIGNED_USER } from '../model/messages.ts';
import { quote } from '../model/names.ts';
import { NO_BODY } from '../remoting/frame.ts';
import type { Keyring } from '../remoting/keyring.ts';
import { ApiRefusal } from './api.ts';

const HOUR_MS = 3_600_000;
const MAX_SKEW_MINUTES = 15;
/** Despite the Z, the Java, Go, Python and C# SDKs write their local time in this form. */
const LOCAL_DATE = /^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)Z$/;
const ZONE_HOURS = { westmost: 12, eastmost: 14 };
/** RFC 3339, as the Rust SDK and Sluice's own pods write it. */
const ZONED_DATE = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/;
/** Java and C# count years so under a Thai locale. */
const BUDDHIST_ERA = { firstYear: 2500, offset: 543 };

/** Go signs a send again for each retry, and adds every header once more. Node keeps the first authorization. */
export function firstValue(header: string | string[] | undefined): string {
  return String(header ?? '').split(', ', 1)[0]!;
}

/** The signature covers only the date, so whoever reads it can use it for any call until that date is too old. */
export function identifySigner(
  headers: IncomingHttpHeaders,
  mode: BrokerSettings['auth']['mode'],
  keyring: Keyring,
  nowMs: number,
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
  if (user !== UNSIGNED_USER) checkDate(date, nowMs);
  return user;
}

function checkDate(date: string, nowMs: number): void {
  const isZoned = ZONED_DATE.test(date);
  const aheadMs = (isZoned ? Date.parse(date) : readAsUtc(date)) - nowMs;
  if (Number.isNaN(aheadMs))
    throw new ApiRefusal(
      'UNAUTHORIZED',
      `the signature's x-mq-date-time is ${quote(date)}, and must be a time such as 20300131T090000Z`,
    );
  const zoneHours = isZoned ? 0 : ZONE_HOURS[aheadMs < 0 ? 'westmost' : 'eastmost'];
  if (Math.abs(aheadMs) <= zoneHours * HOUR_MS + MAX_SKEW_MINUTES * 60_000) return;
  const what = aheadMs < 0 ? 'has expired' : 'is dated in the future';
  const distance = `more than ${MAX_SKEW_MINUTES} minutes from the broker's clock${isZoned ? '' : ' in any time zone'}`;
  throw new ApiRefusal(
    'UNAUTHORIZED',
    `the signature ${what}: its x-mq-date-time ${date} is ${distance} (it is ${new Date(nowMs).toISOString()}); check the client's clock`,
  );
}

function readAsUtc(date: string): number {
  const [, written, month, day, hour, minute, second] = LOCAL_DATE.exec(date) ?? [];
  const year = Number(written) - (Number(written) >= BUDDHIST_ERA.firstYear ? BUDDHIST_ERA.offset : 0);
  return Date.UTC(year, Number(month) - 1, Number(day), Number(hour), Number(minute), Number(second));
}
