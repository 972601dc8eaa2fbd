import { DeadlineWatch } from '../../scheduler/deadline-watch.ts';
import type { Delivery, Pull, Pulled } from '../model/client-calls.ts';
import { Refusal } from '../model/failure.ts';
import { quote } from '../model/names.ts';
import { messageProperties } from '../model/message-record.ts';
import type { QueueRange, Reader } from '../store/reader.ts';
import { subscriptionOf } from '../model/shard-state.ts';
import type { AcknowledgedQueue, ShardState } from '../model/shard-state.ts';
import { recordSize } from '../model/record.ts';
import type { LoggedRecord } from '../model/record.ts';
import type { Screen } from '../filter/selectors.ts';
import type { Groups } from './groups.ts';
import { TermEndedError } from './log-journal.ts';
import type { MasterParts, Origin } from './master-parts.ts';
import type { Offsets } from './offsets.ts';
import { findQueue, findTopic } from '../features/topics.ts';

/** Push consumers give up on a pull after 30 s. */
const MAX_HOLD_MS = 25_000;
/** A pull that has met another member's message asks again this often. */
const CONFLICT_HOLD_MS = 1000;
const MAX_WAITING_PULLS = 100_000;
const MAX_COUNT = 1024;
const MIN_SCAN_COUNT = 64;
const MAX_BYTES = 1024 * 1024;

interface Held {
  readonly queue: AcknowledgedQueue;
  readonly resume: () => void;
}

/** Reads for consumers, who see nothing past the acknowledged point. A pull that waits holds no handler. */
export class Pulls {
  readonly #parts: MasterParts;
  readonly #groups: Groups;
  readonly #offsets: Offsets;
  readonly #held = new Map<AcknowledgedQueue, Set<Held>>();
  readonly #deadlines: DeadlineWatch<Held>;
  #heldCount = 0;

  constructor(parts: MasterParts, groups: Groups, offsets: Offsets) {
    this.#parts = parts;
    this.#deadlines = new DeadlineWatch((held) => this.#release(held), parts.clock);
    this.#groups = groups;
    this.#offsets = offsets;
  }

  async pull(request: Pull, origin: Origin): Promise<Pulled> {
    const { journal } = this.#parts;
    const { offset } = request;
    const queue = this.#admit(request, origin);
    let screen = this.#groups.screenPull(origin, request);
    if (request.commitOffset !== undefined) this.#offsets.note(request, request.commitOffset, origin);
    Object.assign(this.#offsets.activity(request), { puller: origin, pulledOffset: offset });
    if (offset === queue.length && request.holdMs > 0 && this.#offsets.resetOf(request) === undefined) {
      await this.#hold(queue, request.holdMs);
      // Members may have come or gone meanwhile.
      screen = this.#groups.screenPull(origin, request);
    }
    if (journal.hasEnded) throw new TermEndedError();

    if (this.#offsets.resetOf(request) !== undefined || offset < queue.first || offset > queue.length) {
      const moved = await this.#findPlace(request, queue, origin);
      if (moved !== offset) return pulled('OffsetMoved', request, moved, queue);
    }
    if (offset === queue.length) return pulled('AtEnd', request, offset, queue);
    const answer = await this.#read(request, queue, screen, origin);
    // The next message is for another member. New ones do not change that, so this waits on a copy of the queue.
    if (answer.status === 'AtEnd' && request.holdMs > 0)
      await this.#hold({ ...queue }, Math.min(request.holdMs, CONFLICT_HOLD_MS));
    return answer;
  }

  wake(queues: Iterable<AcknowledgedQueue>): void {
    if (this.#heldCount === 0) return;
    for (const queue of queues) for (const held of this.#held.get(queue) ?? []) this.#release(held);
  }

  end(): void {
    this.wake(this.#held.keys());
  }

  async #findPlace(request: Pull, queue: AcknowledgedQueue, origin: Origin): Promise<number> {
    const { journal } = this.#parts;
    const { offset } = request;
    const reset = this.#offsets.resetOf(request);
    this.#offsets.endReset(request, origin);
    // A deposed master must not move a consumer.
    await journal.confirmed();
    const resumed = offset > queue.length ? placeFromPastEnd(journal.state, request, queue) : offset;
    return Math.min(Math.max(reset ?? resumed, queue.first), queue.length);
  }

  #admit(request: Pull, origin: Origin): AcknowledgedQueue {
    const { store, deliveries } = this.#parts;
    checkMayConsume(this.#parts, request, origin);
    if (this.#heldCount + deliveries.waitingCount >= MAX_WAITING_PULLS)
      throw new Refusal('Unavailable', `[OVERLOAD] ${MAX_WAITING_PULLS} pulls are waiting already`);
    return findQueue(store.state, request);
  }

  #hold(queue: AcknowledgedQueue, holdMs: number): Promise<void> {
    return new Promise((resume) => {
      const held = { queue, resume };
      this.#held.set(queue, (this.#held.get(queue) ?? new Set<Held>()).add(held));
      this.#heldCount++;
      this.#deadlines.set(held, this.#parts.clock.monotonicMs() + Math.min(holdMs, MAX_HOLD_MS));
    });
  }

  #release(held: Held): void {
    const others = this.#held.get(held.queue)!;
    others.delete(held);
    if (others.size === 0) this.#held.delete(held.queue);
    this.#heldCount--;
    this.#deadlines.delete(held);
    held.resume();
  }

  #read(
    request: Pull,
    queue: AcknowledgedQueue,
    screen: Screen | undefined,
    { threadId }: Origin,
  ): Promise<Pulled> {
    const { deliveries, store, rates } = this.#parts;
    const maxCount = Math.min(request.maxCount, MAX_COUNT);
    const maxBytes = Math.min(request.maxBytes, MAX_BYTES);
    const range = { from: request.offset, maxCount, maxBytes };
    return deliveries.deliver(threadId, async () => {
      const { found, scanned, isHeld } = await readMatching(store.reader, queue, range, screen);
      if (isHeld && scanned === 0) return pulled('AtEnd', request, request.offset, queue);
      rates.delivered(request.topic, request.group, found.length);
      return pulled(
        found.length > 0 ? 'Found' : 'NoneMatched',
        request,
        request.offset + scanned,
        queue,
        found,
      );
    });
  }
}

/**
 * RocketMQ sends such a reader to the end. That is right for one which chose its offset badly. One whose offset is
 * from another log has not seen this queue's messages, so it goes to its group's offset, or else to the start.
 */
function placeFromPastEnd(
  state: ShardState,
  { group, topic, queueId, offset, filter }: Pull,
  queue: AcknowledgedQueue,
): number {
  const subscription = subscriptionOf(state, group, topic);
  // A push consumer names its filter in heartbeats, and has its offsets from brokers alone.
  const isPushConsumer = filter === undefined && subscription?.mode !== undefined;
  const isFromAnotherLog = state.topics.get(topic)?.isRemade || (isPushConsumer && offset > queue.length + 1);
  return subscription?.offsets[queueId] ?? (isFromAnotherLog ? queue.first : queue.length);
}

export function checkMayConsume(
  { store, journal }: MasterParts,
  { topic, group }: Pick<Pull, 'topic' | 'group'>,
  { access }: Origin,
): void {
  access.check(journal.state, 'subscribe', topic);
  if (!findTopic(store.state, topic).settings.isReadable)
    throw new Refusal('Forbidden', `the topic ${topic} is closed to consumers by its permission`);
  if (journal.state.groups.get(group)?.settings.canConsume === false)
    throw new Refusal('Forbidden', `an administrator has stopped the group ${quote(group)} from consuming`);
}

/** Reads in steps, so that a filter which passes many does not pay for one which passes few. */
async function readMatching(
  reader: Reader,
  queue: AcknowledgedQueue,
  range: QueueRange,
  screen: Screen | undefined,
): Promise<{ found: LoggedRecord[]; scanned: number; isHeld?: boolean }> {
  if (!screen) return reader.readQueue(queue, range).then((found) => ({ found, scanned: found.length }));
  const found: LoggedRecord[] = [];
  let [scanned, maxBytes] = [0, range.maxBytes];
  while (scanned < MAX_COUNT && maxBytes > 0) {
    const step = { from: range.from + scanned, maxCount: Math.max(range.maxCount, MIN_SCAN_COUNT), maxBytes };
    // What cannot be read fails the pull that begins with it.
    const records = await reader
      .readQueue(queue, step)
      .catch((error: unknown) => (scanned > 0 ? [] : Promise.reject(error as Error)));
    if (records.length === 0) break;
    for (const record of records) {
      if ((maxBytes -= record.bytes.length) < 0 && scanned > 0) return { found, scanned };
      const verdict = screen(messageProperties(record.bytes));
      if (verdict === 'ForOther') return { found, scanned, isHeld: true };
      scanned++;
      if (verdict === 'Deliver' && found.push(record) === range.maxCount) return { found, scanned };
    }
  }
  return { found, scanned };
}

/** A part of a buffer is copied, since a view would take the whole of it along to another thread. */
export function toDelivery(topic: string, found: readonly LoggedRecord[]): Delivery {
  const pieces = found.map(({ bytes }) => {
    const size = recordSize(bytes, 0);
    return size === bytes.length ? bytes : bytes.subarray(0, size);
  });
  const records = wholeBufferOf(pieces) ?? Buffer.concat(pieces);
  return { topic, records, logOffsets: found.map(({ offset }) => offset) };
}

function wholeBufferOf(pieces: readonly Buffer[]): Buffer | undefined {
  const buffer = pieces[0]?.buffer;
  let end = 0;
  for (const piece of pieces) {
    if (piece.byteOffset !== end || piece.buffer !== buffer) return undefined;
    end += piece.length;
  }
  return buffer?.byteLength === end ? Buffer.from(buffer) : undefined;
}

function pulled(
  status: Pulled['status'],
  { topic }: Pull,
  nextOffset: number,
  queue: AcknowledgedQueue,
  found: LoggedRecord[] = [],
): Pulled {
  return {
    status,
    nextOffset,
    firstOffset: queue.first,
    endOffset: queue.length,
    ...toDelivery(topic, found),
  };
}
