// A receipt names one delivery by a number of at most nine digits, which is what members of release 0.1 can pass on.
import type { Lease } from '../model/shard-state.ts';

/** The last two digits repeat the attempt. */
const ATTEMPTS = 100;
/** The digits before them start here, so that no receipt number can be taken for a plain attempt number. */
const FIRST_SERIAL = 10_000;
const SERIALS = 10_000_000 - FIRST_SERIAL;

/**
 * The offset at which a lease is logged tells it from every other lease at the same queue offset: one in a deleted topic
 * or group of the same name, one from before an offset reset, and one whose attempt was given back.
 */
export function receiptNumber(logOffset: number, attempt: number): number {
  return (FIRST_SERIAL + (logOffset % SERIALS)) * ATTEMPTS + (attempt % ATTEMPTS);
}

/**
 * A delivery through a member of release 0.1 has its attempt number for a receipt. A master of that release also copies
 * the old receipt number when it delivers a message again, which the last two digits give away.
 */
export function isReceiptOf({ receipt, attempts }: Lease, number: number): boolean {
  const isNumbered = receipt !== undefined && receipt % ATTEMPTS === attempts % ATTEMPTS;
  return attempts > 0 && number === (isNumbered ? receipt : attempts);
}
