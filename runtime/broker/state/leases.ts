import type { Lease, Reading } from '../model/shard-state.ts';

/** A pop, or what became of popped messages, in one queue. */
export interface PopChange {
  readonly kind: 'pop';
  readonly group: string;
  readonly topic: string;
  readonly queueId: number;
  readonly next?: number;
  /** New ones come in the order of their offsets. */
  readonly leases?: readonly Lease[];
  readonly done?: readonly number[];
}

/** The committed offset follows the oldest lease, so retention and tools need know nothing of pops. */
export function applyPop(reading: Reading, { queueId, next, leases = [], done = [] }: PopChange): void {
  const cursor = ((reading.popped ??= {})[queueId] ??= { next: 0, leases: [] });
  for (const lease of leases) {
    const at =
      lease.offset < cursor.next ? cursor.leases.findIndex(({ offset }) => offset === lease.offset) : -1;
    if (at < 0) cursor.leases.push(lease);
    else cursor.leases[at] = lease;
  }
  for (const gone of done) {
    const at = cursor.leases.findIndex(({ offset }) => offset === gone);
    if (at >= 0) cursor.leases.splice(at, 1);
  }
  cursor.next = next ?? cursor.next;
  reading.offsets[queueId] = cursor.leases[0]?.offset ?? cursor.next;
  delete reading.resets[queueId];
}
