import type { Verdict } from '../filter/selectors.ts';
import { Property, findProperty } from '../model/properties.ts';
import type { Cursor, GroupSettings, Lease } from '../model/shard-state.ts';

/** Of one group in one queue. At this many, nothing new is delivered until some are acknowledged. */
export const MAX_LEASES = 1024;

/** Longer message groups share a key, which keeps their order and bounds a lease. */
const MAX_KEY_LENGTH = 64;

/** Messages with the same key are delivered one at a time. Those with none wait for no other. */
export function orderKeyOf(
  { isOrdered, isUnordered }: GroupSettings,
  properties: string,
): string | undefined {
  if (isUnordered) return undefined;
  const messageGroup = findProperty(properties, Property.messageGroup);
  if (messageGroup) return messageGroup.slice(0, MAX_KEY_LENGTH);
  return isOrdered ? '' : undefined;
}

/** The leases that may be delivered now. Of a message group, only the oldest ever is. */
export function findDue({ leases }: Cursor, isHeld: (lease: Lease) => boolean, maxCount: number): Lease[] {
  const due: Lease[] = [];
  const seenKeys = new Set<string>();
  for (const lease of leases) {
    if (lease.key !== undefined) {
      if (seenKeys.has(lease.key)) continue;
      seenKeys.add(lease.key);
    }
    if (!isHeld(lease) && due.push(lease) === maxCount) break;
  }
  return due;
}

export interface Candidate {
  readonly verdict: Verdict;
  readonly key: string | undefined;
}

/**
 * Leases for the messages from the cursor on, and how many of them that took. One behind another of its message
 * group, or held for another member, gets a lease with no attempt, so that later messages can pass it. Without
 * `mayOvertake`, it stops at one that is behind another.
 */
export function leaseNew(
  { next, leases: known }: Cursor,
  candidates: readonly Candidate[],
  maxCount: number,
  untilMs: number,
  mayOvertake = true,
): { leases: Lease[]; scanned: number; isBlocked: boolean } {
  const busyKeys = new Set(known.map(({ key }) => key));
  const leases: Lease[] = [];
  let [scanned, delivered] = [0, 0];
  for (const { verdict, key } of candidates) {
    if (delivered === maxCount || known.length + leases.length >= MAX_LEASES) break;
    const isBehind = verdict !== 'Skip' && key !== undefined && busyKeys.has(key);
    if (isBehind && !mayOvertake) return { leases, scanned, isBlocked: true };
    const offset = next + scanned++;
    if (verdict === 'Skip') continue;
    const isParked = verdict === 'ForOther' || isBehind;
    busyKeys.add(key);
    delivered += Number(!isParked);
    leases.push(isParked ? { offset, untilMs: 0, attempts: 0, key } : { offset, untilMs, attempts: 1, key });
  }
  return { leases, scanned, isBlocked: false };
}
