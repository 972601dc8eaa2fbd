import type { PopChange } from '../model/changes.ts';
import type { Subscription } from '../model/shard-state.ts';

/** The committed offset follows the oldest lease, so retention and tools need know nothing of pops. */
export function applyPop(
  subscription: Subscription,
  { queueId, next, leases = [], done = [] }: PopChange,
): void {
  const cursor = ((subscription.popped ??= {})[queueId] ??= { next: 0, leases: [] });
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
  subscription.offsets[queueId] = cursor.leases[0]?.offset ?? cursor.next;
  delete subscription.resets[queueId];
}
