import { compareDeferrals } from './message-record.ts';
import type { Deferral } from './message-record.ts';
import type { Extent } from './record.ts';

/** A delayed message: when it is due, and where its record is. */
export interface Timer extends Deferral, Extent {}

/** Of two copies of a timer, the newer comes first: the older one's segment is about to go. */
export function compareTimers(a: Timer, b: Timer): number {
  return compareDeferrals(a, b) || b.offset - a.offset;
}
