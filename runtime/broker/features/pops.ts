import { getOrInsert } from '../../control/maps.ts';
import type { Classifier } from '../filter/selectors.ts';
import type { Pop } from '../model/client-calls.ts';
import type { Now } from '../model/clock.ts';
import { Refusal } from '../model/failure.ts';
import { messageProperties } from '../model/message-record.ts';
import type { LoggedRecord } from '../model/record.ts';
import { subscriptionOf } from '../model/shard-state.ts';
import type { AcknowledgedQueue, Lease, Subscription } from '../model/shard-state.ts';
import { findCursor, isCurrent, leasesOf, progressOf } from './cursors.ts';
import type { NamedCursor, Progress } from './cursors.ts';
import type { Journal } from './journal.ts';
import type { Leases, PlacedLease } from './leases.ts';
import { MAX_LEASES, findDue, messageGroupOf, orderKeyOf, planScan, scan } from './pop-policy.ts';
import type { Candidate, Scanned } from './pop-policy.ts';
import { receiptNumber } from './receipt-numbers.ts';
import { CURSOR_BYTES, LEASE_BYTES } from './state-usage.ts';

const MAX_COUNT = 256;
const MAX_BYTES = 1024 * 1024;
/** How many messages one read takes when it may have to pass over some. */
const SCAN_COUNT = 256;
/** A queue may have this many leases however full the state is, so that its consumers always make progress. */
const GUARANTEED_LEASES = 8;
const SKIPPED: Candidate = { verdict: 'Skip', messageGroup: '', key: undefined };

/** What the pops of one master share. */
export interface PopContext {
  readonly journal: Journal;
  readonly leases: Leases;
  /** The leases that each classifier has left to other members, so that their messages are not read again and again. */
  readonly leftToOthers: WeakMap<Classifier, WeakSet<Lease>>;
}

/** Messages that a pop wants read. */
export interface PopRead {
  readonly place: NamedCursor;
  readonly queue: AcknowledgedQueue;
  readonly range: { readonly from: number; readonly maxCount: number; readonly maxBytes: number };
}

/** A filter by tags looks further in the index than it reads. */
export interface PopScan extends PopRead {
  readonly maxRead: number;
}

/** Neighbouring messages whose leases are due, which one read can fetch. */
export interface DueRun {
  readonly place: NamedCursor;
  readonly queue: AcknowledgedQueue;
  readonly leases: readonly Lease[];
}

export interface PoppedMessage extends PlacedLease {
  readonly record: LoggedRecord;
}

/** Tells whether a pop may find something in the queue. With `hasOnlyGrown`, the leases need no new look. */
export function hasWork(
  context: PopContext,
  {
    group,
    topic,
    classifier,
  }: Pick<Pop, 'group' | 'topic'> & { readonly classifier: Classifier | undefined },
  { queue, hasOnlyGrown }: { readonly queue: AcknowledgedQueue; readonly hasOnlyGrown: boolean },
  nowMs: number,
): boolean {
  const place = findCursor(context.journal.state, { group, topic, queueId: queue.queueId });
  if (!place) return true;
  const progress = progressOf(place.cursor, queue.first);
  if (planScan(progress, queue.length)) return true;
  if (hasOnlyGrown || progress.leases.length === 0) return false;
  return findDue(progress.leases, unavailableIn(context, place, classifier, nowMs), 1).length > 0;
}

/**
 * One pop as it fills. It says what to read, and then logs leases for what was read. The topic or the group may be
 * deleted, or its offsets reset, during any read, and then the records that were read are dropped.
 */
export class PopBatch {
  readonly messages: PoppedMessage[] = [];
  readonly classifier: Classifier | undefined;
  deadLetterCount = 0;
  /** Whether it has found messages that another consumer can take. */
  hasLeftWork = false;
  /** The batch has a single message, which may have crashed its consumer and is on its last try. */
  hasSuspect = false;
  /** Why a message that is out of tries could not be moved to the dead letters. */
  refusal: Refusal | undefined;
  readonly #context: PopContext;
  readonly #request: Pop;
  readonly #subscription: Subscription;
  #bytes = 0;

  constructor(
    context: PopContext,
    request: Pop,
    subscription: Subscription,
    classifier: Classifier | undefined,
  ) {
    this.#context = context;
    this.#request = request;
    this.#subscription = subscription;
    this.classifier = classifier;
  }

  get isFull(): boolean {
    return this.hasSuspect || this.#countLeft <= 0 || this.#bytes >= MAX_BYTES;
  }

  /** These clients cannot choose where to start, so a group with no offset starts at the first message. */
  openCursors(queues: readonly AcknowledgedQueue[]): void {
    const { journal } = this.#context;
    const { group, topic } = this.#request;
    const { popped, offsets } = this.#subscription;
    const closed = queues.filter((queue) => !popped?.[queue.queueId] && this.#isLive(queue));
    if (closed.length > 0) journal.checkGrowth(CURSOR_BYTES * closed.length, { of: 'offsets', group, topic });
    for (const { queueId } of closed)
      journal.record({ kind: 'pop', group, topic, queueId, next: offsets[queueId] ?? 0 });
  }

  planDue(queue: AcknowledgedQueue, nowMs: number): DueRun[] {
    const place = this.#placeOf(queue);
    const all = place ? leasesOf(place.cursor) : [];
    if (!place || all.length === 0) return [];
    const due = findDue(all, unavailableIn(this.#context, place, this.classifier, nowMs), this.#countLeft);
    const runs: Lease[][] = [];
    for (const lease of this.#keepSuspectsApart(place, due)) {
      const run = runs.at(-1);
      if (run?.at(-1)!.offset === lease.offset - 1 && lease.offset !== queue.first) run.push(lease);
      else runs.push([lease]);
    }
    return runs.map((leases) => ({ place, queue, leases }));
  }

  rangeOf(from: number, maxCount: number): PopRead['range'] {
    return { from, maxCount, maxBytes: MAX_BYTES - this.#bytes };
  }

  takeDue({ place, queue, leases: due }: DueRun, records: readonly LoggedRecord[], now: Now): void {
    const { journal, leases } = this.#context;
    const taken: PoppedMessage[] = [];
    const done: number[] = [];
    journal.checkRoom('bookkeeping');
    for (const [at, planned] of due.entries()) {
      const lease = leases.refresh({ place, lease: planned });
      const record = records[at];
      if (!lease) continue;
      if (!record) {
        if (lease.offset < queue.first) done.push(lease.offset);
      } else if (leases.isSpent(place, lease)) this.#deadLetter({ place, lease, record }, now);
      else {
        const verdict = this.classifier?.(messageProperties(record.bytes));
        // A message that was tried before goes to any consumer, if no member wants it any more.
        if (verdict === 'ForOther') this.#leaveToOthers(lease);
        else if (verdict === 'Skip' && lease.attempts === 0) done.push(lease.offset);
        else {
          const unseen = lease.attempts - leases.triesOf(place, lease) || undefined;
          this.hasSuspect ||= leases.isSuspect(place, lease);
          taken.push({ place, record, lease: this.#nextLease({ ...lease, unseen }, now) });
        }
      }
    }
    if (taken.length + done.length === 0) return;
    leases.log(place, { leases: taken.map(({ lease }) => lease), done }, now.monotonicMs);
    this.#add(taken);
  }

  /** `hasTakenAll` tells that this pop has refused nothing that it read of the queue, so the next messages may well be all it needs. */
  planScan(queue: AcknowledgedQueue, hasTakenAll: boolean): PopScan | undefined {
    const place = this.#placeOf(queue);
    const progress = place && progressOf(place.cursor, queue.first);
    const planned = progress && planScan(progress, queue.length);
    if (!planned) return undefined;
    const { from, end } = planned;
    const maxRead = hasTakenAll && from === progress.next ? this.#countLeft : SCAN_COUNT;
    const count = this.classifier ? SCAN_COUNT : maxRead;
    return { place, queue, range: this.rangeOf(from, Math.min(count, end - from)), maxRead };
  }

  /** A message that has no record is one that the classifier skips by its tag. */
  takeScanned(
    { place, queue, range: { from } }: PopRead,
    records: readonly (LoggedRecord | undefined)[],
    now: Now,
  ): void {
    const { journal, leases } = this.#context;
    if (!isCurrent(journal.state, place) || from < queue.first) return;
    const settings = leases.settingsOf(place.group);
    const candidates = records.map((record): Candidate => {
      if (!record) return SKIPPED;
      const properties = messageProperties(record.bytes);
      const messageGroup = messageGroupOf(properties);
      const verdict = this.classifier?.(properties) ?? 'Deliver';
      return { verdict, messageGroup, key: orderKeyOf(settings, messageGroup) };
    });
    const { next, bookmarks, taken } = this.#scanWithinBudget(
      progressOf(place.cursor, queue.first),
      from,
      candidates,
    );
    const logged = taken.map(({ offset, key, isDelivered }): Lease => {
      const parked = { offset, untilMs: 0, attempts: 0, key };
      return isDelivered ? this.#nextLease(parked, now) : parked;
    });
    leases.log(place, { next, bookmarks, leases: logged }, now.monotonicMs);
    if (candidates.some(({ verdict }) => verdict === 'ForOther')) {
      this.hasLeftWork = true;
      for (const lease of leasesOf(place.cursor))
        if (candidates[lease.offset - from]?.verdict === 'ForOther') this.#leaveToOthers(lease);
    }
    const delivered = logged.filter(({ attempts }) => attempts > 0);
    this.#add(delivered.map((lease) => ({ place, lease, record: records[lease.offset - from]! })));
  }

  get #countLeft(): number {
    return Math.min(this.#request.maxCount, MAX_COUNT) - this.messages.length;
  }

  /**
   * A consumer that crashes on one message spends a try of every message that came with it, and those come again
   * together. So each has its last try in a pop of its own, and only the one at fault becomes a dead letter.
   */
  #keepSuspectsApart(place: NamedCursor, due: Lease[]): Lease[] {
    const isSuspect = (lease: Lease): boolean => this.#context.leases.isSuspect(place, lease);
    const suspect = due.find(isSuspect);
    if (!suspect) return due;
    return this.messages.length === 0 ? [suspect] : due.filter((lease) => !isSuspect(lease));
  }

  #scanWithinBudget(progress: Progress, from: number, candidates: readonly Candidate[]): Scanned {
    const { journal } = this.#context;
    const limits = { maxCount: this.#countLeft, maxLeases: MAX_LEASES, mayPark: journal.hasStateToSpare };
    const scanned = scan(progress, from, candidates, limits);
    const added = scanned.taken.length + Math.max(0, scanned.bookmarks.size - progress.bookmarks.size);
    journal.checkRoom('bookkeeping');
    const growth = { of: 'leases', group: this.#request.group, topic: this.#request.topic } as const;
    if (journal.mayGrow(LEASE_BYTES * added, growth)) return scanned;
    const guaranteed = scan(progress, from, candidates, {
      ...limits,
      maxLeases: GUARANTEED_LEASES,
      mayPark: false,
    });
    if (guaranteed.next > progress.next) return guaranteed;
    if (from < progress.next && progress.leases.length < 2 * GUARANTEED_LEASES) return guaranteed;
    journal.checkGrowth(LEASE_BYTES * added, growth);
    return scanned;
  }

  #nextLease({ offset, key, attempts, unseen }: Lease, { wallMs }: Now): Lease {
    const { invisibleMs: forMs, confirms } = this.#request;
    const receipt = confirms
      ? receiptNumber(this.#context.journal.state.appliedOffset, attempts + 1)
      : undefined;
    return {
      offset,
      key,
      attempts: attempts + 1,
      unseen,
      untilMs: wallMs + forMs,
      forMs,
      receipt,
      isUnconfirmed: true,
    };
  }

  /** A full disk or tenant must not keep the queue's other messages from the consumer. */
  #deadLetter(message: PoppedMessage, now: Now): void {
    try {
      this.deadLetterCount += Number(this.#context.leases.deadLetter(message, message.record, now));
      this.hasLeftWork = true;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.refusal ??= error;
    }
  }

  #leaveToOthers(lease: Lease): void {
    getOrInsert(this.#context.leftToOthers, this.classifier!, () => new WeakSet()).add(lease);
  }

  #add(messages: readonly PoppedMessage[]): void {
    for (const message of messages) {
      this.messages.push(message);
      this.#bytes += message.record.bytes.length;
    }
  }

  /** Tells whether the queue and the subscription still exist, and not just successors with their names. */
  #isLive({ topicId }: AcknowledgedQueue): boolean {
    const { state } = this.#context.journal;
    const { group, topic } = this.#request;
    return state.topicsById.has(topicId) && subscriptionOf(state, group, topic) === this.#subscription;
  }

  #placeOf(queue: AcknowledgedQueue): NamedCursor | undefined {
    const { group, topic } = this.#request;
    const name = { group, topic, queueId: queue.queueId };
    return this.#isLive(queue) ? findCursor(this.#context.journal.state, name) : undefined;
  }
}

/** Makes a function that tells whether a lease is still running, or is for another member. */
function unavailableIn(
  { leases, leftToOthers }: PopContext,
  place: NamedCursor,
  classifier: Classifier | undefined,
  nowMs: number,
): (lease: Lease) => boolean {
  const isRunning = leases.runningIn(place, nowMs);
  const left = classifier && leftToOthers.get(classifier);
  return left ? (lease) => left.has(lease) || isRunning(lease) : isRunning;
}
