// One queue and one group that pops from it, by the broker's own rules. Every lease has run out by the next pop.
import { findDue, leaseNew } from '../../../runtime/broker/features/pop-policy.ts';
import type { PopChange } from '../../../runtime/broker/model/changes.ts';
import { applyPop } from '../../../runtime/broker/state/leases.ts';
import type { Cursor, Lease } from '../../../runtime/broker/model/shard-state.ts';

/** Each entry carries the state after it, so a cut or a trim needs no replay. */
export interface Queue {
  readonly length: number;
  readonly cursor: Cursor;
}

export interface QueueStep {
  readonly queue: Queue;
  readonly delivers?: readonly Lease[];
  readonly settles?: number;
}

export const EMPTY_QUEUE: Queue = { length: 0, cursor: { next: 0, leases: [] } };

function after({ length, cursor }: Queue, change: Partial<PopChange>): Queue {
  const popped = { 0: { ...cursor, leases: [...cursor.leases] } };
  const name = { kind: 'pop', group: 'group', topic: 'topic', queueId: 0 } as const;
  applyPop({ offsets: {}, resets: {}, locks: {}, popped }, { ...name, ...change });
  return { length, cursor: popped[0] };
}

export function pop(queue: Queue): QueueStep {
  const { length, cursor } = queue;
  const again = findDue(cursor, () => false, 1).map((lease) => ({ ...lease, attempts: lease.attempts + 1 }));
  const candidates = Array.from({ length: length - cursor.next }, () => ({
    verdict: 'Deliver' as const,
    key: undefined,
  }));
  const { leases, scanned } = leaseNew(cursor, candidates, 2, 0);
  const delivers = [...again, ...leases];
  return { queue: after(queue, { next: cursor.next + scanned, leases: delivers }), delivers };
}

/** `held` is a delivery that a consumer got, perhaps from another master. */
export function ack(queue: Queue, held: Lease | undefined): QueueStep {
  const lease = queue.cursor.leases.find(({ offset }) => offset === held?.offset);
  if (!held || (lease && lease.attempts !== held.attempts)) return { queue };
  return { queue: after(queue, { done: [held.offset] }), settles: held.offset };
}
