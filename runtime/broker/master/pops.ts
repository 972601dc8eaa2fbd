import pLimit from 'p-limit';
import type { LimitFunction } from 'p-limit';
import type { GroupQueue, Pop, Popped, Settlement } from '../model/client-calls.ts';
import type { Params } from '../model/messages.ts';
import { toSelector } from '../filter/selectors.ts';
import type { Screen } from '../filter/selectors.ts';
import { messageProperties } from '../model/message-record.ts';
import { subscriptionOf } from '../model/shard-state.ts';
import type { Cursor, Lease, AcknowledgedQueue, Subscription } from '../model/shard-state.ts';
import type { LoggedRecord } from '../model/record.ts';
import type { Groups } from './groups.ts';
import { TermEndedError } from './log-journal.ts';
import { Leases } from './leases.ts';
import type { MasterParts, Origin } from './master-parts.ts';
import type { Offsets } from './offsets.ts';
import { MAX_LEASES, findDue, leaseNew, orderKeyOf } from '../features/pop-policy.ts';
import { PopWaits } from './pop-waits.ts';
import { checkMayConsume, toDelivery } from './pulls.ts';

const MAX_COUNT = 256;
const MAX_BYTES = 1024 * 1024;
/** How far one pop looks past messages that it cannot deliver. */
const SCAN_COUNT = 256;
const LEASE_BYTES = 70;

/** One pop as it fills. */
interface Basket {
  readonly request: Pop;
  readonly screen: Screen | undefined;
  readonly records: LoggedRecord[];
  readonly attempts: number[];
  count: number;
  bytes: number;
}

/** Consumption by lease: any member of a group takes messages from any queue, and acknowledges each by itself. */
export class Pops {
  readonly #parts: MasterParts;
  readonly #groups: Groups;
  readonly #offsets: Offsets;
  readonly #leases: Leases;
  readonly #waits: PopWaits;
  /** A pop reads before it logs, so those of one group and topic take turns. */
  readonly #turns = new WeakMap<Subscription, LimitFunction>();
  /** The leases that each screen has left to other members, so that their messages are not read again and again. */
  readonly #left = new WeakMap<Screen, WeakSet<Lease>>();
  /**
   * Backlogs of message groups must not use up the state. When it is half full, a cursor that meets a message behind
   * another takes no more until it has fewer leases than this.
   */
  readonly #fullAt = new WeakMap<Cursor, number>();

  constructor(parts: MasterParts, groups: Groups, offsets: Offsets) {
    this.#offsets = offsets;
    this.#waits = new PopWaits(parts.clock);
    this.#parts = parts;
    this.#groups = groups;
    this.#leases = new Leases(parts);
  }

  /** Nothing is delivered before the replicas have its lease, so a deposed master delivers nothing. */
  async pop(request: Pop, origin: Origin): Promise<Popped> {
    const { journal, deliveries, rates } = this.#parts;
    const { group, topic } = request;
    // First, so that a bad filter is refused even while its topic has yet to be created.
    if (request.filter) toSelector(request.filter);
    checkMayConsume(this.#parts, request, origin);
    origin.access.checkGroup(journal.state, 'subscribe', group);
    this.#groups.ensureSubscription(group, topic, 'Shared');
    const subscription = subscriptionOf(journal.state, group, topic)!;
    const inTurn = this.#turns.get(subscription) ?? pLimit(1);
    this.#turns.set(subscription, inTurn);
    const count = Math.min(request.maxCount, MAX_COUNT);
    const screen = this.#groups.subscriptions.screenPop(request);
    const basket: Basket = { request, screen, records: [], attempts: [], count, bytes: MAX_BYTES };
    const popped = await inTurn(() => {
      this.#openCursors(request);
      return deliveries.deliver(origin.threadId, () => this.#fill(basket));
    });
    await (popped.attempts.length > 0 ? journal.acknowledged() : Promise.resolve()).catch(
      (error: unknown) => {
        deliveries.sent(origin.threadId, popped.records.length);
        throw error;
      },
    );
    rates.delivered(topic, group, popped.attempts.length);
    return popped;
  }

  /** Resolves when a pop may find something, or after `holdMs`. */
  async awaitPop(request: Params<'awaitPop'>, { access }: Origin): Promise<void> {
    const { journal } = this.#parts;
    const { group, topic, holdMs } = request;
    access.check(journal.state, 'subscribe', topic);
    await this.#waits.until(topic, holdMs, (grown) =>
      (grown ? [grown] : this.#queuesOf(topic)).some((queue) => {
        const name = { group, topic, queueId: queue.queueId };
        const cursor = this.#leases.cursorOf(name);
        if (!cursor || (cursor.next < queue.length && !this.#isFull(cursor))) return true;
        if (grown || cursor.leases.length === 0) return false;
        return (
          findDue(cursor, this.#unavailable(group, this.#groups.subscriptions.screenOf(request)), 1).length >
          0
        );
      }),
    );
    if (journal.hasEnded) throw new TermEndedError();
  }

  async settle(request: Settlement, origin: Origin): Promise<void> {
    const { offset, outcome, topic } = request;
    const leases = this.#leases.cursorOf(request)?.leases ?? [];
    const freesOthers =
      leases.length === MAX_LEASES || leases.find((it) => it.offset === offset)?.key !== undefined;
    await this.#leases.settle(request, origin);
    if (freesOthers || outcome !== 'Ack') this.#waits.check(topic);
    await this.#parts.journal.acknowledged();
  }

  confirmArrival(request: Params<'confirmArrival'>, origin: Origin): void {
    this.#leases.confirmArrival(request, origin);
  }

  doubtArrivals(request: Params<'doubtArrivals'>, origin: Origin): void {
    this.#leases.doubtArrivals(request, origin);
  }

  wake(queues: Iterable<AcknowledgedQueue>): void {
    if (this.#waits.isEmpty) return;
    const { topicsById } = this.#parts.store.state;
    for (const queue of queues) this.#waits.check(topicsById.get(queue.topicId)?.name ?? '', queue);
  }

  tick(): void {
    this.#waits.tick();
  }

  end(): void {
    this.#waits.end();
  }

  #isFull(cursor: Cursor): boolean {
    const { length } = cursor.leases;
    if (length >= MAX_LEASES) return true;
    return length >= (this.#fullAt.get(cursor) ?? MAX_LEASES) && !this.#parts.journal.hasStateToSpare;
  }

  /** Makes a function that tells whether a lease is still running, or is for another member. */
  #unavailable(group: string, screen: Screen | undefined): (lease: Lease) => boolean {
    const isRunning = this.#leases.holdings(group);
    const left = screen && this.#left.get(screen);
    return left ? (lease) => left.has(lease) || isRunning(lease) : isRunning;
  }

  #leave(lease: Lease, screen: Screen): void {
    this.#left.getOrInsertComputed(screen, () => new WeakSet()).add(lease);
  }

  /** Whether a message that is due goes to this consumer. One that was tried before goes to any, if none wants it. */
  #isFor({ screen }: Basket, name: GroupQueue, lease: Lease, { bytes }: LoggedRecord): boolean {
    const verdict = screen?.(messageProperties(bytes));
    if (verdict === 'ForOther') this.#leave(lease, screen!);
    else if (verdict === 'Skip' && lease.attempts === 0) this.#leases.record(name, { done: [lease.offset] });
    else return true;
    return false;
  }

  /** None while a deletion of the topic is on its way to the replicas. */
  #queuesOf(topic: string): readonly AcknowledgedQueue[] {
    const { store, journal } = this.#parts;
    const acknowledged = store.state.topics.get(topic);
    return acknowledged && acknowledged.id === journal.state.topics.get(topic)?.id ? acknowledged.queues : [];
  }

  /** These clients cannot choose where to start, so a group with no offset misses nothing. */
  #openCursors({ group, topic }: Pop): void {
    const { journal } = this.#parts;
    const closed = this.#queuesOf(topic).filter(
      ({ queueId }) => !this.#leases.cursorOf({ group, topic, queueId }),
    );
    if (closed.length > 0) journal.checkGrowth(LEASE_BYTES * closed.length);
    for (const { queueId } of closed) {
      const next = subscriptionOf(journal.state, group, topic)?.offsets[queueId] ?? 0;
      this.#leases.record({ group, topic, queueId }, { next });
    }
  }

  async #fill(basket: Basket): Promise<Popped> {
    const { group, topic } = basket.request;
    const queues = this.#queuesOf(topic);
    const first = Math.floor(this.#parts.clock.random() * queues.length);
    try {
      for (const queue of [...queues.slice(first), ...queues.slice(0, first)]) {
        const name = { group, topic, queueId: queue.queueId };
        if (hasRoom(basket)) await this.#takeDue(basket, name, queue);
        if (hasRoom(basket)) await this.#takeNew(basket, name, queue);
      }
    } catch (error) {
      // What is leased already would otherwise lose an attempt unseen.
      if (basket.records.length === 0 || error instanceof TermEndedError) throw error;
    }
    return { ...toDelivery(topic, basket.records), attempts: basket.attempts };
  }

  async #takeDue(basket: Basket, name: GroupQueue, queue: AcknowledgedQueue): Promise<void> {
    const { store, journal } = this.#parts;
    const cursor = this.#leases.cursorOf(name);
    const isUnavailable = this.#unavailable(name.group, basket.screen);
    for (const lease of cursor ? findDue(cursor, isUnavailable, basket.count) : []) {
      if (!hasRoom(basket)) return;
      if (this.#leases.isSpent(name.group, lease) || lease.offset < queue.first) {
        await this.#leases.bury(name, lease);
        continue;
      }
      const [record] = await store.reader.readQueue(queue, { from: lease.offset, maxCount: 1, maxBytes: 1 });
      if (!record || !this.#leases.cursorOf(name)?.leases.includes(lease)) continue;
      journal.checkRoom('bookkeeping');
      if (!this.#isFor(basket, name, lease, record)) continue;
      const attempts = lease.attempts + 1;
      this.#leases.record(name, {
        leases: [{ ...lease, attempts, untilMs: this.#parts.clock.wallMs() + basket.request.invisibleMs }],
      });
      this.#put(basket, name, [{ record, offset: lease.offset, attempts }]);
    }
  }

  async #takeNew(basket: Basket, name: GroupQueue, queue: AcknowledgedQueue): Promise<void> {
    const { store, journal } = this.#parts;
    const { screen, request } = basket;
    const cursor = this.#leases.cursorOf(name);
    if (!cursor || cursor.next >= queue.length || this.#isFull(cursor)) return;
    const settings = this.#leases.settingsOf(name.group);
    const from = Math.max(cursor.next, queue.first);
    const mayPassOver = screen !== undefined || cursor.leases.some(({ key }) => key !== undefined);
    const room = screen ? Infinity : MAX_LEASES - cursor.leases.length;
    const maxCount = Math.min(mayPassOver ? SCAN_COUNT : basket.count, room);
    const records = await store.reader.readQueue(queue, { from, maxCount, maxBytes: basket.bytes });
    // Its offsets may have been reset meanwhile.
    if (this.#leases.cursorOf(name) !== cursor) return;
    const candidates = records.map(({ bytes }) => {
      const properties = messageProperties(bytes);
      return { verdict: screen?.(properties) ?? 'Deliver', key: orderKeyOf(settings, properties) };
    });
    const { leases, scanned, isBlocked } = leaseNew(
      { ...cursor, next: from },
      candidates,
      basket.count,
      this.#parts.clock.wallMs() + request.invisibleMs,
      journal.hasStateToSpare,
    );
    journal.checkGrowth(LEASE_BYTES * leases.length);
    this.#leases.record(name, { next: from + scanned, leases });
    this.#fullAt.set(cursor, isBlocked ? cursor.leases.length : MAX_LEASES);
    if (screen && candidates.some(({ verdict }) => verdict === 'ForOther')) {
      for (const lease of cursor.leases)
        if (candidates[lease.offset - from]?.verdict === 'ForOther') this.#leave(lease, screen);
      this.#waits.check(name.topic);
    }
    const delivered = leases.filter(({ attempts }) => attempts > 0);
    this.#put(
      basket,
      name,
      delivered.map(({ offset }) => ({ record: records[offset - from]!, offset, attempts: 1 })),
    );
  }

  #put(
    basket: Basket,
    name: GroupQueue,
    items: readonly { record: LoggedRecord; offset: number; attempts: number }[],
  ): void {
    const { renewFor, clientId } = basket.request;
    if (items.some(({ attempts }) => attempts === 1))
      Object.assign(this.#offsets.activity(name), {
        movedAtMs: this.#parts.clock.monotonicMs(),
        popper: clientId,
      });
    if (renewFor)
      this.#leases.renewFor(
        renewFor,
        name,
        items.map(({ offset }) => offset),
      );
    for (const { record, attempts } of items) {
      basket.records.push(record);
      basket.attempts.push(attempts);
      basket.count--;
      basket.bytes -= record.bytes.length;
    }
  }
}

function hasRoom({ count, bytes }: Basket): boolean {
  return count > 0 && bytes > 0;
}
