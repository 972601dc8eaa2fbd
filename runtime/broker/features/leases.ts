import type { TryFailure } from '../../control/dead-letters.ts';
import { getOrInsert } from '../../control/maps.ts';
import type { Deliveries, LeaseReceipt, Settlement } from '../model/client-calls.ts';
import type { Now } from '../model/clock.ts';
import { retryDelayMs } from '../model/delay-levels.ts';
import { copyMessage } from '../model/message-record.ts';
import { deadLetterTopic } from '../model/names.ts';
import { Property, findProperty, withProperties } from '../model/properties.ts';
import type { LoggedRecord } from '../model/record.ts';
import { DEFAULT_GROUP_SETTINGS } from '../model/shard-state.ts';
import type { Cursor, GroupSettings, Lease } from '../model/shard-state.ts';
import { findLease } from '../state/leases.ts';
import { findCursor, isCurrent, leasesOf, logProgress } from './cursors.ts';
import type { NamedCursor, ProgressChange } from './cursors.ts';
import { checkRoomToMove, checkTenantRoom, deadLetter, sourceOf } from './dead-letters.ts';
import type { TenantRoom } from './dead-letters.ts';
import type { Journal } from './journal.ts';
import { AnnouncedMoves, doubtArrival, inheritedEndMs, isRenewed } from './lease-times.ts';
import type { Renewal } from './lease-times.ts';
import { MAX_LEASES } from './pop-policy.ts';
import { isReceiptOf } from './receipt-numbers.ts';

/** What a master remembers of a lease outside the log. Its times are monotonic. */
interface LeaseMemory {
  endsAtMs: number;
  /** The consumer was given the message, which the log may not say yet. */
  isConfirmed?: boolean;
  /** The message is out of tries for this reason, and has yet to be moved to the dead letters. */
  failure?: TryFailure;
  renewal?: Renewal;
}

/** A lease, and where it is. */
export interface PlacedLease {
  readonly place: NamedCursor;
  readonly lease: Lease;
}

export interface SettlementOutcome {
  /** The indexes of the receipts that were refused. */
  readonly stale: number[];
  /** These messages have to be read, and then passed to `deadLetter`. */
  readonly spent: PlacedLease[];
  /** Whether a consumer that waits may now find a message. */
  readonly mayFreeOthers: boolean;
}

/**
 * What becomes of popped messages. One that is not settled in time comes again from its own place in the queue.
 * A delivery counts against `maxRetries` only once it is confirmed, so no failure of the broker can spend a try.
 */
export class Leases {
  readonly #journal: Journal;
  readonly #room: TenantRoom;
  readonly #electedAt: Now;
  readonly #memories = new WeakMap<Cursor, Map<number, LeaseMemory>>();
  /** Most messages are acknowledged at once, so confirmations wait for the next tick, and few are ever logged. */
  readonly #withUnlogged = new Map<Cursor, NamedCursor>();
  readonly #moves = new AnnouncedMoves();

  constructor(journal: Journal, room: TenantRoom, electedAt: Now) {
    this.#journal = journal;
    this.#room = room;
    this.#electedAt = electedAt;
  }

  settingsOf(group: string): GroupSettings {
    return this.#journal.state.groups.get(group)?.settings ?? DEFAULT_GROUP_SETTINGS;
  }

  /** Makes a function that tells whether a lease of the cursor is still running. */
  runningIn({ group, cursor }: NamedCursor, nowMs: number): (lease: Lease) => boolean {
    const members = this.#journal.state.groups.get(group)?.members;
    const memories = this.#memories.get(cursor);
    return (lease) => {
      const memory = memories?.get(lease.offset);
      if (!memory) return inheritedEndMs(lease, this.#electedAt) > nowMs;
      return memory.endsAtMs > nowMs || isRenewed(memory.renewal, members, nowMs);
    };
  }

  /** Counts the deliveries that a consumer is known to have been given. */
  triesOf({ cursor }: NamedCursor, { offset, attempts, unseen = 0, isUnconfirmed }: Lease): number {
    const isInDoubt = isUnconfirmed && !this.#memories.get(cursor)?.get(offset)?.isConfirmed;
    return attempts - unseen - (isInDoubt ? 1 : 0);
  }

  isSpent(place: NamedCursor, lease: Lease): boolean {
    return this.triesOf(place, lease) > this.settingsOf(place.group).maxRetries;
  }

  /** Tells whether the message has one try left, and its consumer may have crashed during the one before. */
  isSuspect(place: NamedCursor, lease: Lease): boolean {
    const tries = lease.attempts > 0 ? this.triesOf(place, lease) : 0;
    if (tries === 0 || tries !== this.settingsOf(place.group).maxRetries) return false;
    return !lease.hasFailed;
  }

  /** Returns the lease as it is now, unless it has ended or changed hands since it was looked up. */
  refresh({ place, lease }: PlacedLease): Lease | undefined {
    const found = isCurrent(this.#journal.state, place) ? findLease(place.cursor, lease.offset) : undefined;
    const isSame = found?.attempts === lease.attempts && found.untilMs === lease.untilMs;
    return isSame && found.receipt === lease.receipt ? found : undefined;
  }

  /** A new delivery's lease does not run out before `start`, however long the replicas take over it. */
  log(place: NamedCursor, change: ProgressChange, nowMs: number): void {
    logProgress(this.#journal, place, change);
    const memories = this.#memoriesOf(place);
    for (const { offset, forMs, isUnconfirmed } of change.leases ?? []) {
      if (forMs === undefined) memories.delete(offset);
      else memories.set(offset, { endsAtMs: isUnconfirmed ? Infinity : nowMs + forMs });
    }
    for (const offset of change.done ?? []) memories.delete(offset);
  }

  /** Starts the time of leases whose messages are about to be answered. `renewFor` names a push consumer. */
  start(leases: readonly PlacedLease[], renewFor: string | undefined, nowMs: number): void {
    for (const { place, lease } of leases) {
      const memory = this.#memoriesOf(place).get(lease.offset);
      if (!memory) continue;
      memory.endsAtMs = nowMs + lease.forMs!;
      if (renewFor) memory.renewal = { clientId: renewFor, sinceMs: nowMs, hasArrived: false };
    }
  }

  /** Undoes deliveries that will not be answered. With no room to log that, they end as unconfirmed ones. */
  giveBack(leases: readonly PlacedLease[], nowMs: number): void {
    const current = leases.filter((it) => this.refresh(it));
    for (const { place, lease } of current) this.#memoriesOf(place).set(lease.offset, { endsAtMs: nowMs });
    if (this.#journal.findNoRoom('bookkeeping')) return;
    for (const [place, known] of byQueue(current)) this.log(place, { leases: known.map(undelivered) }, nowMs);
  }

  /** Returns the leases that the receipts are good for. */
  find({ group, topic, messages }: Deliveries): PlacedLease[] {
    return messages.flatMap(({ queueId, offset, attempt }) => {
      const place = findCursor(this.#journal.state, { group, topic, queueId });
      const lease = place && findLease(place.cursor, offset);
      return lease && isReceiptOf(lease, attempt) ? { place, lease } : [];
    });
  }

  confirmDelivery(leases: readonly PlacedLease[]): void {
    for (const { place, lease } of leases) {
      if (!lease.isUnconfirmed) continue;
      this.#memoryOf({ place, lease }).isConfirmed = true;
      this.#withUnlogged.set(place.cursor, place);
    }
  }

  logConfirmations(): void {
    if (this.#withUnlogged.size === 0 || this.#journal.findNoRoom('bookkeeping')) return;
    for (const place of this.#withUnlogged.values()) {
      if (!isCurrent(this.#journal.state, place)) continue;
      const memories = this.#memoriesOf(place);
      const leases = leasesOf(place.cursor)
        .filter(({ offset, isUnconfirmed }) => isUnconfirmed && memories.get(offset)?.isConfirmed)
        .map((lease) => ({ ...lease, isUnconfirmed: undefined }));
      if (leases.length > 0) logProgress(this.#journal, place, { leases });
    }
    this.#withUnlogged.clear();
  }

  confirmArrival(leases: readonly PlacedLease[], clientId: string): void {
    for (const { place, lease } of leases) {
      const renewal = this.#memoriesOf(place).get(lease.offset)?.renewal;
      if (renewal?.clientId === clientId) renewal.hasArrived = true;
    }
  }

  announceMove(group: string, clientId: string, nowMs: number): void {
    this.#moves.add(`${group} ${clientId}`, nowMs);
  }

  doubtArrivals(group: string, clientId: string, nowMs: number): void {
    if (this.#moves.take(`${group} ${clientId}`, nowMs)) return;
    for (const { popped = {} } of this.#journal.state.groups.get(group)?.subscriptions.values() ?? [])
      for (const cursor of Object.values(popped))
        for (const { renewal } of this.#memories.get(cursor)?.values() ?? [])
          doubtArrival(renewal, clientId, nowMs);
  }

  /** Logs one record for each queue that the receipts are from. */
  settle(request: Settlement, now: Now): SettlementOutcome {
    const { group, topic, outcome } = request;
    const receipts: LeaseReceipt[] = [request, ...(request.also ?? [])];
    const stale: number[] = [];
    const valid: PlacedLease[] = [];
    this.#journal.checkRoom('bookkeeping');
    for (const [at, { queueId, offset, attempt }] of receipts.entries()) {
      const place = findCursor(this.#journal.state, { group, topic, queueId });
      const lease = place && findLease(place.cursor, offset);
      if (lease && isReceiptOf(lease, attempt)) valid.push({ place, lease });
      // Settling a message twice is no error, but a consumer must hear that it has no lease to extend.
      else if (lease || outcome === 'Extend') stale.push(at);
    }
    const spent: PlacedLease[] = [];
    let mayFreeOthers = outcome !== 'Ack' || valid.some(({ lease }) => lease.key !== undefined);
    for (const [place, known] of byQueue(valid)) {
      mayFreeOthers ||= leasesOf(place.cursor).length >= MAX_LEASES;
      if (outcome === 'Ack') this.log(place, { done: known.map(({ offset }) => offset) }, now.monotonicMs);
      else spent.push(...this.#postpone(place, known, request, now));
    }
    return { stale, spent, mayFreeOthers };
  }

  /** Moves a message to its group's dead letters, and tells whether it did. With no record, retention has deleted it. */
  deadLetter(placed: PlacedLease, record: LoggedRecord | undefined, now: Now): boolean {
    const { place } = placed;
    const lease = this.refresh(placed);
    if (!lease) return false;
    if (record) {
      checkTenantRoom(this.#room, deadLetterTopic(place.group));
      checkRoomToMove(this.#journal, place.topic, record.bytes);
      const { properties, ...original } = copyMessage(record.bytes);
      const first = { [Property.retryTopic]: findProperty(properties, Property.retryTopic) ?? place.topic };
      const reconsumeTimes = this.triesOf(place, lease);
      const message = { ...original, reconsumeTimes, properties: withProperties(properties, first) };
      const source = sourceOf(this.#journal.state, place.topic, properties);
      const failure = this.#memoriesOf(place).get(lease.offset)?.failure ?? {
        reason: lease.hasFailed ? 'GaveUp' : 'LeaseExpired',
      };
      deadLetter(this.#journal, place.group, { message, source, failure }, now.wallMs);
      this.#room.noteStored(deadLetterTopic(place.group), record.bytes.length);
    }
    this.log(place, { done: [lease.offset] }, now.monotonicMs);
    return record !== undefined;
  }

  /** Logs when the messages come again, and returns those that go to the dead letters instead. */
  #postpone(place: NamedCursor, known: readonly Lease[], request: Settlement, now: Now): PlacedLease[] {
    const decisions = known.map((lease) => this.#decide({ place, lease }, request, now.wallMs));
    const leases = decisions.filter((it) => it !== 'Spent');
    if (leases.length > 0) this.log(place, { leases }, now.monotonicMs);
    const spent = known.filter((_, at) => decisions[at] === 'Spent').map((lease) => ({ place, lease }));
    this.confirmDelivery(spent);
    const failure = request.failure ?? { reason: request.outcome === 'DeadLetter' ? 'Requested' : 'GaveUp' };
    for (const placed of spent) this.#memoryOf(placed).failure = failure;
    return spent;
  }

  /** Any outcome but `Undelivered` shows that the consumer was given the message. */
  #decide({ place, lease }: PlacedLease, request: Settlement, wallMs: number): Lease | 'Spent' {
    const { outcome, invisibleMs = 0 } = request;
    const { maxRetries, isOrdered } = this.settingsOf(place.group);
    const tries = lease.attempts - (lease.unseen ?? 0);
    const waiting = (forMs: number): Partial<Lease> => ({ untilMs: wallMs + forMs, forMs });
    if (outcome === 'Undelivered')
      return { ...undelivered(lease), ...(invisibleMs > 0 && waiting(invisibleMs)) };
    if (outcome !== 'Extend' && tries > maxRetries) return 'Spent';
    // An ordered group's consumer gives up by the attempt number, in which deliveries that nobody saw have a part.
    if (outcome === 'DeadLetter')
      return isOrdered && lease.unseen
        ? { offset: lease.offset, key: lease.key, attempts: tries, untilMs: 0 }
        : 'Spent';
    const forMs = outcome === 'Fail' ? Math.max(invisibleMs, retryDelayMs(tries - 1)) : invisibleMs;
    return {
      ...lease,
      ...waiting(forMs),
      isUnconfirmed: undefined,
      hasFailed: outcome === 'Fail' || undefined,
    };
  }

  #memoryOf({ place, lease }: PlacedLease): LeaseMemory {
    const inherited = (): LeaseMemory => ({ endsAtMs: inheritedEndMs(lease, this.#electedAt) });
    return getOrInsert(this.#memoriesOf(place), lease.offset, inherited);
  }

  #memoriesOf({ cursor }: NamedCursor): Map<number, LeaseMemory> {
    return getOrInsert(this.#memories, cursor, () => new Map());
  }
}

function undelivered({ offset, key, attempts, unseen }: Lease): Lease {
  return { offset, key, attempts: attempts - 1, unseen, untilMs: 0 };
}

function byQueue(leases: readonly PlacedLease[]): [NamedCursor, Lease[]][] {
  const groups = [...Map.groupBy(leases, ({ place }) => place.cursor).values()];
  return groups.map((ofQueue) => [ofQueue[0]!.place, ofQueue.map(({ lease }) => lease)]);
}
