// Which messages of a queue a group is given next.
import type { Verdict } from '../filter/selectors.ts';
import { Property, findProperty } from '../model/properties.ts';
import type { GroupSettings, Lease } from '../model/shard-state.ts';
import type { Bookmarks, Progress } from './cursors.ts';

/** With this many leases, or this many bookmarks, a group is given nothing new from the queue until it settles some. */
export const MAX_LEASES = 1024;

/** Longer message groups share a key, which keeps their order and bounds the size of a lease. */
const MAX_KEY_LENGTH = 64;

/**
 * A message behind another of its message group is parked: it gets a lease with no attempt, which saves searching for
 * it later. Parking stops early, so that most leases are left for other message groups.
 */
const PARKING = { anyBelow: 256, fewBelow: 768, few: 16 };

/** Returns the empty string for a message that has no message group. */
export function messageGroupOf(properties: string): string {
  return findProperty(properties, Property.messageGroup)?.slice(0, MAX_KEY_LENGTH) ?? '';
}

/** Messages with the same key are delivered one at a time. Those with none wait for no other. */
export function orderKeyOf(
  { isOrdered, isUnordered }: GroupSettings,
  messageGroup: string,
): string | undefined {
  return isUnordered || (messageGroup === '' && !isOrdered) ? undefined : messageGroup;
}

/** Returns the leases that may be delivered now. Of those with one key, only the oldest ever may. */
export function findDue(
  leases: readonly Lease[],
  isUnavailable: (lease: Lease) => boolean,
  maxCount: number,
): Lease[] {
  const due: Lease[] = [];
  const seenKeys = new Set<string>();
  for (const lease of leases) {
    if (lease.key !== undefined) {
      if (seenKeys.has(lease.key)) continue;
      seenKeys.add(lease.key);
    }
    if (!isUnavailable(lease) && due.push(lease) === maxCount) break;
  }
  return due;
}

/**
 * Returns the offsets to search for messages that have no lease. A bookmark whose message group has no lease left comes
 * before new messages, and may use leases past the limit, so that newer messages cannot keep it waiting for ever.
 */
export function planScan(
  { next, leases, bookmarks }: Progress,
  queueLength: number,
): { readonly from: number; readonly end: number } | undefined {
  if (bookmarks.size > 0 && leases.length < 2 * MAX_LEASES) {
    const busyKeys = new Set(leases.map(({ key }) => key));
    const from = Math.min(...[...bookmarks].map(([key, offset]) => (busyKeys.has(key) ? next : offset)));
    if (from < next) return { from, end: next };
  }
  const hasRoom = leases.length < MAX_LEASES && bookmarks.size < MAX_LEASES;
  return hasRoom && next < queueLength ? { from: next, end: queueLength } : undefined;
}

export interface Candidate {
  readonly verdict: Verdict;
  /** Bookmarks go by this, since the key changes with the consumer group's settings. */
  readonly messageGroup: string;
  readonly key: string | undefined;
}

export interface ScanLimits {
  /** How many messages the consumer still takes. */
  readonly maxCount: number;
  /** The most leases, and the most bookmarks, that the queue may have. */
  readonly maxLeases: number;
  readonly mayPark: boolean;
}

export interface Scanned {
  readonly next: number;
  readonly bookmarks: Bookmarks;
  /** The messages that get a lease. Those that are not delivered are parked. */
  readonly taken: readonly { offset: number; key: string | undefined; isDelivered: boolean }[];
}

/** Decides on the messages from the offset `from` on, which are either all new or all before `progress.next`. */
export function scan(
  progress: Progress,
  from: number,
  candidates: readonly Candidate[],
  limits: ScanLimits,
): Scanned {
  const bookmarks = new Map(progress.bookmarks);
  const taker = new LeaseTaker(progress.leases, limits);
  let offset = from;
  if (from >= progress.next) {
    for (const candidate of candidates) {
      if (taker.isFull || bookmarks.size >= limits.maxLeases) break;
      const { messageGroup } = candidate;
      if (!bookmarks.has(messageGroup) && !taker.take(candidate, offset)) bookmarks.set(messageGroup, offset);
      offset++;
    }
    return { next: offset, bookmarks, taken: taker.taken };
  }
  // A rescan serves each message group from its bookmark on, until one of its messages cannot be leased.
  const served = new Map([...bookmarks].filter(([, bookmark]) => bookmark >= from));
  for (const candidate of candidates) {
    const { messageGroup } = candidate;
    if ((served.get(messageGroup) ?? Infinity) <= offset && !taker.take(candidate, offset)) {
      bookmarks.set(messageGroup, offset);
      served.delete(messageGroup);
    }
    offset++;
  }
  for (const [messageGroup, bookmark] of served) {
    if (offset >= progress.next) bookmarks.delete(messageGroup);
    else bookmarks.set(messageGroup, Math.max(offset, bookmark));
  }
  return { next: progress.next, bookmarks, taken: taker.taken };
}

/** Gives leases to the messages of one scan, within its limits. */
class LeaseTaker {
  readonly taken: Scanned['taken'][number][] = [];
  readonly #known: readonly Lease[];
  readonly #limits: ScanLimits;
  #countsByKey: Map<string, number> | undefined;
  #delivered = 0;

  constructor(known: readonly Lease[], limits: ScanLimits) {
    this.#known = known;
    this.#limits = limits;
  }

  get isFull(): boolean {
    return this.#delivered === this.#limits.maxCount || this.#total >= this.#limits.maxLeases;
  }

  /** Returns false if the message needs a lease and there is no room for one. */
  take({ verdict, key }: Candidate, offset: number): boolean {
    if (verdict === 'Skip') return true;
    const { maxCount, maxLeases, mayPark } = this.#limits;
    const earlier = key === undefined ? 0 : ((this.#countsByKey ??= countByKey(this.#known)).get(key) ?? 0);
    const hasRoom =
      earlier === 0 ? this.#total < 2 * maxLeases : mayPark && hasRoomToPark(earlier, this.#total);
    if (!hasRoom) return false;
    const isDelivered = earlier === 0 && verdict === 'Deliver' && this.#delivered < maxCount;
    this.#delivered += Number(isDelivered);
    this.taken.push({ offset, key, isDelivered });
    if (key !== undefined) this.#countsByKey!.set(key, earlier + 1);
    return true;
  }

  get #total(): number {
    return this.#known.length + this.taken.length;
  }
}

function hasRoomToPark(withSameKey: number, total: number): boolean {
  return total < PARKING.anyBelow || (withSameKey < PARKING.few && total < PARKING.fewBelow);
}

function countByKey(leases: readonly Lease[]): Map<string, number> {
  const counts = new Map<string, number>();
  for (const { key } of leases) if (key !== undefined) counts.set(key, (counts.get(key) ?? 0) + 1);
  return counts;
}
