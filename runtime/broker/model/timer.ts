import { compareDeferrals } from './message-record.ts';
import type { Deferral } from './message-record.ts';
import type { Extent } from './record.ts';

/** A timer says when a delayed message is due, and where its record is. */
export interface Timer extends Deferral, Extent {}

/** Of two copies of a timer, the newer comes first, because the older one's segment is about to be deleted. */
export function compareTimers(a: Timer, b: Timer): number {
  return compareDeferrals(a, b) || b.offset - a.offset;
}
