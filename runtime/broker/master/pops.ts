import pLimit from 'p-limit';
import type { LimitFunction } from 'p-limit';
import { getOrInsert } from '../../control/maps.ts';
import { checkTenantRoom } from '../features/dead-letters.ts';
import type { TenantRoom } from '../features/dead-letters.ts';
import { ensureGroup, ensureSubscription } from '../features/groups.ts';
import { Leases } from '../features/leases.ts';
import type { PlacedLease } from '../features/leases.ts';
import { PopBatch, hasWork } from '../features/pops.ts';
import type { PopContext } from '../features/pops.ts';
import { checkMayConsume } from '../features/pulls.ts';
import { toSelector } from '../filter/selectors.ts';
import type { Pop, Popped, Settled, Settlement } from '../model/client-calls.ts';
import type { Clock } from '../model/clock.ts';
import { toDelivery } from '../model/delivery.ts';
import { Refusal, staleReceipt } from '../model/failure.ts';
import type { Params } from '../model/messages.ts';
import { deadLetterTopic } from '../model/names.ts';
import type { AcknowledgedQueue, Subscription } from '../model/shard-state.ts';
import type { ShardStore } from '../store/shard-store.ts';
import type { Admit, CallContext } from './call-context.ts';
import type { ReadKind } from './delivery-credit.ts';
import type { Groups } from './groups.ts';
import { TermEndedError } from './log-journal.ts';
import type { LogJournal } from './log-journal.ts';
import type { Offsets } from './offsets.ts';
import { PopWaits } from './pop-waits.ts';
import type { Rates } from './rates.ts';
import { readTagged } from './read-tagged.ts';

/** A pop that finds nothing to deliver in this many reads of a queue leaves the rest to the next pop. */
const MAX_SCANS = 4;

interface Dependencies {
  readonly shardName: string;
  readonly journal: LogJournal;
  readonly store: ShardStore;
  readonly clock: Clock;
  readonly replica: { readonly writable: boolean };
  readonly rates: Rates;
  readonly sendRoom: TenantRoom;
}

/** Serves consumption by lease, in which any member of a group takes messages from any queue and settles each by itself. */
export class Pops {
  readonly #parts: Dependencies;
  readonly #groups: Groups;
  readonly #offsets: Offsets;
  readonly #leases: Leases;
  readonly #context: PopContext;
  readonly #waits: PopWaits;
  /** A pop reads before it logs, so those of one group and topic take turns. */
  readonly #turns = new WeakMap<Subscription, LimitFunction>();

  constructor(parts: Dependencies, groups: Groups, offsets: Offsets) {
    const { journal, clock } = parts;
    this.#parts = parts;
    this.#groups = groups;
    this.#offsets = offsets;
    this.#leases = new Leases(journal, parts.sendRoom, clock.now());
    this.#context = { journal, leases: this.#leases, leftToOthers: new WeakMap() };
    this.#waits = new PopWaits(clock);
  }

  /** Nothing is delivered before the replicas have its lease, so a deposed master delivers nothing. */
  async pop(request: Pop, call: CallContext): Promise<Popped> {
    const { journal, store, clock } = this.#parts;
    const { group, topic } = request;
    // This comes first, so that a bad filter is refused even while its topic has yet to be created.
    if (request.filter) toSelector(request.filter);
    checkMayConsume(journal.state, store.state, request, call.access);
    call.access.checkGroup(journal.state, 'subscribe', group);
    this.#checkWritable();
    ensureGroup(journal, group, call.access.user);
    const subscription = ensureSubscription(journal, group, topic, 'Shared');
    const classifier = this.#groups.filters.classifierForPop(request, clock.monotonicMs());
    const batch = new PopBatch(this.#context, request, subscription, classifier);
    const inTurn = getOrInsert(this.#turns, subscription, () => pLimit(1));
    const kind = this.#kindOfRead(subscription, topic);
    if (kind === 'Scan') this.#parts.rates.scanFanOut.noteScan(topic, group);
    try {
      // The wait for credit comes before the turn, so a consumer that does not read keeps no other one waiting.
      const delivery = await call.deliver(kind, async (admit) => {
        await inTurn(() => this.#fill(batch, request, admit));
        return toDelivery(
          topic,
          batch.messages.map(({ record }) => record),
        );
      });
      if (batch.messages.length > 0) await journal.acknowledged();
      const isSuspect = batch.hasSuspect || undefined;
      return { ...delivery, ...this.#handOut(batch.messages, request), isSuspect };
    } catch (error) {
      // A read may fail because the log was cut after this term, and the next master can serve the pop.
      if (journal.hasEnded) throw new TermEndedError();
      this.#leases.giveBack(batch.messages, clock.monotonicMs());
      throw error;
    } finally {
      if (batch.deadLetterCount > 0) this.#parts.rates.sent(deadLetterTopic(group), batch.deadLetterCount);
      if (batch.hasLeftWork) this.#waits.check(topic);
    }
  }

  /** Resolves when a pop may find something, or after `holdMs`. */
  async awaitPop(request: Params<'awaitPop'>, { access, connection }: CallContext): Promise<void> {
    const { journal, clock } = this.#parts;
    const { group, topic, holdMs } = request;
    access.check(journal.state, 'subscribe', topic);
    await this.#waits.until(connection, topic, holdMs, (grown) => {
      const hasOnlyGrown = grown !== undefined;
      const consumer = {
        group,
        topic,
        classifier: grown ? undefined : this.#groups.filters.classifierOf(request),
      };
      const nowMs = clock.monotonicMs();
      return (grown ? [grown] : this.#queuesOf(topic)).some((queue) =>
        hasWork(this.#context, consumer, { queue, hasOnlyGrown }, nowMs),
      );
    });
    if (journal.hasEnded) throw new TermEndedError();
  }

  async settle(request: Settlement, call: CallContext): Promise<Settled | undefined> {
    const { journal, clock } = this.#parts;
    const { access } = call;
    access.check(journal.state, 'subscribe', request.topic);
    access.checkGroup(journal.state, 'subscribe', request.group);
    const endBefore = journal.state.appliedOffset;
    const { stale, spent, mayFreeOthers } = this.#leases.settle(request, clock.now());
    if (!request.also && stale.length > 0) throw staleReceipt();
    for (const placed of spent)
      await journal.move(() => call.read('Read', () => this.#deadLetter(placed)), call.connection);
    if (mayFreeOthers) this.#waits.check(request.topic);
    // With nothing logged, the lease may be one that a newer master gave, so the replicas must confirm this one.
    await (journal.state.appliedOffset === endBefore ? journal.confirmed() : journal.acknowledged());
    return request.also && { stale };
  }

  confirmDelivery(request: Params<'confirmDelivery'>, { access }: CallContext): void {
    access.checkGroup(this.#parts.journal.state, 'subscribe', request.group);
    this.#leases.confirmDelivery(this.#leases.find(request));
  }

  confirmArrival(request: Params<'confirmArrival'>, { access }: CallContext): void {
    access.checkGroup(this.#parts.journal.state, 'subscribe', request.group);
    const leases = this.#leases.find(request);
    this.#leases.confirmDelivery(leases);
    this.#leases.confirmArrival(leases, request.clientId);
  }

  announceMove({ group, clientId }: Params<'announceMove'>, { access }: CallContext): void {
    access.checkGroup(this.#parts.journal.state, 'subscribe', group);
    if (this.#parts.journal.state.groups.has(group))
      this.#leases.announceMove(group, clientId, this.#parts.clock.monotonicMs());
  }

  doubtArrivals({ group, clientId }: Params<'doubtArrivals'>, { access }: CallContext): void {
    access.checkGroup(this.#parts.journal.state, 'subscribe', group);
    this.#leases.doubtArrivals(group, clientId, this.#parts.clock.monotonicMs());
  }

  wake(queues: Iterable<AcknowledgedQueue>): void {
    if (this.#waits.isEmpty) return;
    const { topicsById } = this.#parts.store.state;
    for (const queue of queues) this.#waits.check(topicsById.get(queue.topicId)?.name ?? '', queue);
  }

  tick(): void {
    this.#leases.logConfirmations();
    this.#waits.tick();
  }

  end(): void {
    this.#waits.end();
  }

  #checkWritable(): void {
    const { replica, shardName } = this.#parts;
    if (replica.writable) return;
    const cause = `${shardName} has too few replicas in sync to lease messages`;
    throw new Refusal('Unavailable', `${cause}; the conditions of its BrokerCluster say why`);
  }

  /** Returns none while a deletion of the topic is on its way to the replicas. */
  #queuesOf(topic: string): readonly AcknowledgedQueue[] {
    const { store, journal } = this.#parts;
    const acknowledged = store.state.topics.get(topic);
    return acknowledged && journal.state.topicsById.has(acknowledged.id) ? acknowledged.queues : [];
  }

  #kindOfRead({ offsets, popped }: Subscription, topic: string): ReadKind {
    const { reader } = this.#parts.store;
    const isCold = (queue: AcknowledgedQueue): boolean => {
      const cursor = popped?.[queue.queueId];
      const next = (cursor?.lookahead ?? cursor)?.next ?? offsets[queue.queueId] ?? 0;
      const offset = Math.max(next, queue.first);
      return offset < queue.length && !reader.isInMemory(queue, offset);
    };
    return this.#queuesOf(topic).some(isCold) ? 'Scan' : 'Read';
  }

  /** A queue that fails does not hide the others' messages. Its error is the answer if there is nothing else to give. */
  async #fill(batch: PopBatch, { topic }: Pop, admit: Admit): Promise<void> {
    this.#checkWritable();
    const queues = this.#queuesOf(topic);
    const first = Math.floor(this.#parts.clock.random() * queues.length);
    const errors: unknown[] = [];
    const note = (error: unknown): void => {
      if (error instanceof TermEndedError) throw error;
      errors.push(error);
    };
    batch.openCursors(queues);
    for (const queue of [...queues.slice(first), ...queues.slice(0, first)]) {
      if (!batch.isFull) await this.#takeDue(batch, queue, admit).catch(note);
      if (!batch.isFull) await this.#takeNew(batch, queue, admit).catch(note);
    }
    if (batch.refusal) errors.push(batch.refusal);
    if (batch.messages.length === 0 && errors.length > 0) throw errors[0];
  }

  async #takeDue(batch: PopBatch, queue: AcknowledgedQueue, admit: Admit): Promise<void> {
    const { store, clock } = this.#parts;
    for (const run of batch.planDue(queue, clock.monotonicMs())) {
      if (batch.isFull) return;
      const range = batch.rangeOf(run.leases[0]!.offset, run.leases.length);
      batch.takeDue(run, await store.reader.readQueue(queue, range, admit), clock.now());
    }
  }

  async #takeNew(batch: PopBatch, queue: AcknowledgedQueue, admit: Admit): Promise<void> {
    const { store, clock } = this.#parts;
    const countBefore = batch.messages.length;
    for (let scans = 0, readCount = 0; scans < MAX_SCANS; scans++) {
      const hasTakenAll = batch.messages.length - countBefore === readCount;
      const read = batch.planScan(queue, hasTakenAll);
      const records = read ? await readTagged(store.reader, read, batch.classifier, admit) : [];
      if (!read || records.length === 0) return;
      batch.takeScanned(read, records, clock.now());
      for (const record of records) if (record) readCount++;
      // A read by tags stops at a file's end, and the filter may refuse some of the few messages that it brings.
      const mayHaveMore = hasTakenAll && batch.classifier?.shortTags && records.length < read.range.maxCount;
      if (batch.messages.length > countBefore && (batch.isFull || !mayHaveMore)) return;
    }
  }

  /** A member of release 0.1 confirms no delivery, so the master takes its own answer for one. */
  #handOut(
    messages: readonly PlacedLease[],
    request: Pop,
  ): Pick<Popped, 'attempts' | 'receipts' | 'hasLastTry'> {
    const { group, topic, clientId, confirms } = request;
    const nowMs = this.#parts.clock.monotonicMs();
    const { maxRetries } = this.#leases.settingsOf(group);
    this.#leases.start(messages, request.renewFor, nowMs);
    if (!confirms) this.#leases.confirmDelivery(messages);
    const firsts = messages.filter(({ lease }) => lease.attempts === 1);
    for (const place of new Set(firsts.map(({ place }) => place)))
      Object.assign(this.#offsets.activity(place), { movedAtMs: nowMs, popper: clientId });
    this.#parts.rates.delivered(topic, group, messages.length);
    return {
      attempts: messages.map(({ lease }) => lease.attempts),
      receipts: confirms ? messages.map(({ lease }) => lease.receipt!) : undefined,
      hasLastTry: messages.some(({ lease }) => lease.attempts > maxRetries),
    };
  }

  async #deadLetter(placed: PlacedLease): Promise<void> {
    const { store, clock, rates, sendRoom } = this.#parts;
    const { group, topic, queueId } = placed.place;
    const queue = this.#queuesOf(topic)[queueId];
    if (!queue) return;
    // A consumer repeats a settlement that is refused, so the refusal comes before the read.
    checkTenantRoom(sendRoom, deadLetterTopic(group));
    const range = { from: placed.lease.offset, maxCount: 1, maxBytes: 1 };
    const [record] = await store.reader.readQueue(queue, range);
    if (this.#leases.deadLetter(placed, record, clock.now())) rates.sent(deadLetterTopic(group), 1);
  }
}
