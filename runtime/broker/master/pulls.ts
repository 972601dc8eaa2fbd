import { PullSelection, mayLeaveToFrontEnd } from '../features/pull-selection.ts';
import {
  checkMayConsume,
  findPlace,
  isFilterScan,
  isMisplaced,
  shouldHold,
  takeReset,
} from '../features/pulls.ts';
import { findQueue } from '../features/topics.ts';
import type { Classifier } from '../filter/selectors.ts';
import { pullAgain } from '../model/client-calls.ts';
import type { LocatedPull, Pull, Pulled } from '../model/client-calls.ts';
import type { Clock } from '../model/clock.ts';
import { NO_RECORDS } from '../model/delivery.ts';
import type { Records } from '../model/delivery.ts';
import { Overload } from '../model/failure.ts';
import type { AcknowledgedQueue } from '../model/shard-state.ts';
import type { ShardStore } from '../store/shard-store.ts';
import type { Admit, CallContext } from './call-context.ts';
import type { Groups } from './groups.ts';
import { HeldPulls } from './held-pulls.ts';
import { TermEndedError } from './log-journal.ts';
import type { LogJournal } from './log-journal.ts';
import type { Offsets } from './offsets.ts';
import type { Rates } from './rates.ts';

/** A pull that has met another member's message asks again this often. */
const CONFLICT_HOLD_MS = 1000;

interface Dependencies {
  readonly journal: LogJournal;
  readonly store: ShardStore;
  readonly clock: Clock;
  readonly rates: Rates;
  readonly groups: Groups;
  readonly offsets: Offsets;
}

/** Reads for consumers, who see nothing past the acknowledged point. */
export class Pulls {
  readonly #parts: Dependencies;
  readonly #held: HeldPulls;
  #topicsChangedAt: number | undefined;

  constructor(parts: Dependencies) {
    this.#parts = parts;
    this.#held = new HeldPulls(parts.clock);
  }

  async pull(request: Pull, call: CallContext): Promise<Pulled | LocatedPull> {
    const { journal, store, rates, groups, offsets } = this.#parts;
    const { access, connection } = call;
    const { offset, holdMs, handedBackCount } = request;
    // A forwarded pull was located and counted by its own member, while that was master.
    if (handedBackCount && !call.peer) rates.undelivered(request.topic, request.group, handedBackCount);
    checkMayConsume(journal.state, store.state, request, access);
    const queue = findQueue(store.state, request);
    if (this.#isDeleted(queue)) return this.#sendToStart(request);
    let classifier = groups.classifierForPull(connection, request);
    if (request.commitOffset !== undefined) offsets.note(request, request.commitOffset, call);
    Object.assign(offsets.activity(request), { pullerId: connection.id, pulledOffset: offset });
    const isHeld = shouldHold(journal, request, queue);
    if (isHeld) {
      await this.#held.hold(connection, holdMs, queue);
      // A reset must be left for a consumer that can hear of it.
      if (connection.isClosed) return pullAgain(request);
      // Members may have come or gone meanwhile.
      classifier = groups.classifierForPull(connection, request);
    }
    if (journal.hasEnded) throw new TermEndedError();

    if (this.#isDeleted(queue)) return this.#sendToStart(request);
    // An administrator may have stopped the group or closed the topic meanwhile.
    if (isHeld) checkMayConsume(journal.state, store.state, request, access);
    if (isMisplaced(journal, request, queue)) {
      const reset = takeReset(journal, request, access);
      // A deposed master must not move a consumer.
      await journal.confirmed();
      const place = findPlace(journal.state, request, queue, reset);
      if (place !== offset) return pulled('OffsetMoved', request, place, queue);
    }
    if (offset === queue.length) return pulled('AtEnd', request, offset, queue);
    const answer = await this.#deliver(request, queue, classifier, call);
    if (answer.status === 'AtEnd' && holdMs > 0) await this.#holdBlocked(call, holdMs);
    return answer;
  }

  wake(queues: Iterable<AcknowledgedQueue>): void {
    const { topicsChangedAt } = this.#parts.store.state;
    this.#held.wake(queues);
    if (topicsChangedAt !== this.#topicsChangedAt) this.#held.wakeWhere((queue) => this.#isDeleted(queue));
    this.#topicsChangedAt = topicsChangedAt;
  }

  end(): void {
    this.#held.wakeAll();
  }

  /** The next message is for another member, which new messages do not change, so only time ends this wait. */
  #holdBlocked(call: CallContext, holdMs: number): Promise<void> {
    // The answer has none of what was read, and the connection's other pulls need the credit.
    call.releaseCredit();
    return this.#held.hold(call.connection, Math.min(holdMs, CONFLICT_HOLD_MS));
  }

  #isDeleted({ topicId }: AcknowledgedQueue): boolean {
    return !this.#parts.journal.state.topicsById.has(topicId);
  }

  /** A consumer that kept its offset in a deleted topic would skip that many messages of a topic with the same name. */
  async #sendToStart(request: Pull): Promise<Pulled> {
    // The deletion may yet be lost with this master.
    await this.#parts.journal.acknowledged();
    return pulled(request.offset === 0 ? 'AtEnd' : 'OffsetMoved', request, 0, { first: 0, length: 0 });
  }

  /** An overloaded broker has the consumer ask again, which it does at once. After an error it would pause for seconds. */
  async #deliver(
    request: Pull,
    queue: AcknowledgedQueue,
    classifier: Classifier | undefined,
    call: CallContext,
  ): Promise<Pulled | LocatedPull> {
    const isInMemory = this.#parts.store.reader.isInMemory(queue, request.offset);
    const kind = isInMemory && !isFilterScan(request, queue, classifier) ? 'Read' : 'Scan';
    const mayLocate = !call.peer && mayLeaveToFrontEnd(request, classifier, isInMemory);
    if (kind === 'Scan') this.#parts.rates.scanFanOut.noteScan(request.topic, request.group);
    try {
      return await call.deliver(kind, (admit) => this.#read(request, queue, classifier, admit, mayLocate));
    } catch (error) {
      if (error instanceof Overload) return pullAgain(request);
      throw error;
    }
  }

  async #read(
    request: Pull,
    queue: AcknowledgedQueue,
    classifier: Classifier | undefined,
    admit: Admit,
    mayLocate: boolean,
  ): Promise<Pulled | LocatedPull> {
    const { journal, store, rates } = this.#parts;
    // The term may have ended while this waited for credit or for a handler.
    if (journal.hasEnded) throw new TermEndedError();
    const selection = new PullSelection(request, queue.length, classifier);
    try {
      await this.#choose(selection, queue, admit);
      const located =
        mayLocate && !journal.hasEnded && store.reader.locate(queue, selection.chosen, classifier?.tags);
      if (located) {
        rates.delivered(request.topic, request.group, selection.passChosen());
        const { nextOffset } = selection;
        const { first: firstOffset, length: endOffset } = queue;
        return { status: 'Found', nextOffset, firstOffset, endOffset, topic: request.topic, located };
      }
      while (selection.take(await store.reader.readChosen(queue, selection.chosen)))
        await this.#choose(selection, queue, admit);
    } catch (error) {
      selection.passSkipped();
      // What cannot be read fails only the pull that begins with it.
      if (selection.nextOffset === request.offset && !journal.hasEnded) throw error;
    }
    // Once the term has ended, the log may be cut, and other messages may take the places of those that were chosen.
    if (journal.hasEnded) throw new TermEndedError();
    const { found, nextOffset, isBlocked } = selection;
    if (isBlocked && nextOffset === request.offset) return pulled('AtEnd', request, nextOffset, queue);
    const count = found.logOffsets.length;
    rates.delivered(request.topic, request.group, count);
    return pulled(count > 0 ? 'Found' : 'NoneMatched', request, nextOffset, queue, found);
  }

  async #choose(selection: PullSelection, queue: AcknowledgedQueue, admit: Admit): Promise<void> {
    for (let range; (range = selection.nextLookup());) {
      try {
        selection.choose(await this.#parts.store.reader.entries(queue, range.from, range.maxCount), admit);
      } catch (error) {
        if (range.from === selection.nextOffset) throw error;
        selection.stop();
      }
    }
  }
}

function pulled(
  status: Pulled['status'],
  { topic }: Pull,
  nextOffset: number,
  queue: Pick<AcknowledgedQueue, 'first' | 'length'>,
  { records, logOffsets }: Records = NO_RECORDS,
): Pulled {
  return {
    status,
    nextOffset,
    firstOffset: queue.first,
    endOffset: queue.length,
    topic,
    records,
    logOffsets,
  };
}
