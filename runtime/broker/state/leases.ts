import type { LookaheadChange, PopChange } from '../model/changes.ts';
import type { Cursor, Lease, Lookahead, Subscription } from '../model/shard-state.ts';

/** The committed offset follows the oldest lease, so retention and tools need to know nothing of pops. */
export function applyPop(subscription: Subscription, change: PopChange): void {
  const { queueId, next, leases = [], done = [] } = change;
  const cursor = ((subscription.popped ??= {})[queueId] ??= { next: 0, leases: [] });
  putLeases(cursor.leases, leases);
  if (next !== undefined) {
    cursor.lookahead = change.lookahead && changeLookahead(lookaheadOf(cursor), change.lookahead, next);
    cursor.next = next;
  }
  removeLeases(cursor.leases, done);
  if (cursor.lookahead) removeLeases(cursor.lookahead.leases, done);
  subscription.offsets[queueId] = cursor.leases[0]?.offset ?? cursor.next;
  delete subscription.resets[queueId];
}

/** A member of release 0.1 keeps a lookahead that it found in a snapshot, while it moves the cursor away from it. */
export function lookaheadOf({ lookahead, next }: Cursor): Lookahead | undefined {
  return lookahead?.from === next ? lookahead : undefined;
}

export function findLease(cursor: Cursor, offset: number): Lease | undefined {
  const leases = offset < cursor.next ? cursor.leases : (lookaheadOf(cursor)?.leases ?? []);
  const lease = leases[indexFrom(leases, offset)];
  return lease?.offset === offset ? lease : undefined;
}

/** A member that ran release 0.1 for a while has missed changes. It drops the lookahead, which loses no message. */
function changeLookahead(
  known: Lookahead | undefined,
  { after, version, next, leases, bookmarks }: LookaheadChange,
  from: number,
): Lookahead | undefined {
  if (after !== undefined && after !== known?.version) return undefined;
  const base = after === undefined ? undefined : known;
  const kept = base?.leases.slice(indexFrom(base.leases, from)) ?? [];
  putLeases(kept, leases);
  const marks = [...new Map([...(base?.bookmarks ?? []), ...bookmarks])];
  const open = marks.filter((mark): mark is [string, number] => mark[1] !== null);
  return { version, from, next, leases: kept, bookmarks: open };
}

function putLeases(known: Lease[], leases: readonly Lease[]): void {
  for (const lease of leases) {
    const at = indexFrom(known, lease.offset);
    if (at === known.length) known.push(lease);
    else if (known[at]!.offset === lease.offset) known[at] = lease;
    else known.splice(at, 0, lease);
  }
}

function removeLeases(known: Lease[], offsets: readonly number[]): void {
  if (offsets.length === 0) return;
  const gone = new Set(offsets);
  let kept = indexFrom(known, Math.min(...offsets));
  for (let at = kept; at < known.length; at++) if (!gone.has(known[at]!.offset)) known[kept++] = known[at]!;
  known.length = kept;
}

/** Returns the index of the first lease at or after the offset. */
function indexFrom(leases: readonly Lease[], offset: number): number {
  let low = 0;
  for (let high = leases.length; low < high;) {
    const middle = (low + high) >> 1;
    if (leases[middle]!.offset < offset) low = middle + 1;
    else high = middle;
  }
  return low;
}
