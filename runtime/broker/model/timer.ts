import { compareDeferrals } from './message-record.ts';
import type { Deferral } from './message-record.ts';
import type { Extent } from './record.ts';

/** A timer says when a delayed message is due, and where its record is. */
export interface Timer extends Deferral, Extent {
  readonly topicId: number;
}

/** Format 1 copied a timer forward before it deleted its segment. Of two copies, the newer comes first. */
export function compareTimers(a: Timer, b: Timer): number {
  return compareDeferrals(a, b) || b.offset - a.offset;
}
