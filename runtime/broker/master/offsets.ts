import { LRUCache } from 'lru-cache';
import { OffsetCommits, committedOffset } from '../features/offsets.ts';
import { findQueue } from '../features/topics.ts';
import type { GroupQueue, QueueName } from '../model/client-calls.ts';
import type { Clock } from '../model/clock.ts';
import { Refusal } from '../model/failure.ts';
import type { Params } from '../model/messages.ts';
import type { ShardStore } from '../store/shard-store.ts';
import type { LogJournal } from './log-journal.ts';
import type { CallContext } from './call-context.ts';

const MAX_ACTIVITIES = 20_000;
/** RocketMQ starts a new group at 0 while a queue's first message is in memory. Here that means this near the log's end. */
const YOUNG_QUEUE_BYTES = 1024 ** 3;

interface Dependencies {
  readonly journal: LogJournal;
  readonly store: ShardStore;
  readonly clock: Clock;
}

/** What this master has seen of a group's use of a queue. It is shown to people, and decides nothing. */
export interface Activity {
  movedAtMs: number;
  /** The id of the connection that last pulled. */
  pullerId?: number;
  pulledOffset?: number;
  /** The client id of the last consumer that popped a message. */
  popper?: string;
}

/** Serves the calls about consumer offsets, and about the positions in a queue that consumers start from. */
export class Offsets {
  readonly #parts: Dependencies;
  readonly #commits: OffsetCommits;
  readonly #startedAtMs: number;
  readonly #activities = new LRUCache<string, Activity>({
    maxSize: MAX_ACTIVITIES,
    sizeCalculation: () => 1,
  });

  constructor(parts: Dependencies) {
    this.#parts = parts;
    this.#commits = new OffsetCommits(parts.journal);
    this.#startedAtMs = parts.clock.monotonicMs();
  }

  /** Takes the offset that a pull carries. */
  note(name: GroupQueue, offset: number, { access }: CallContext): void {
    if (this.#commits.note(name, offset, access)) this.#noteMove(name);
  }

  flush(): void {
    this.#commits.flush();
  }

  activity({ group, topic, queueId }: GroupQueue): Activity {
    // The topic's id keeps the activity of a deleted topic from being shown for another of the same name.
    const key = `${queueId} ${this.#parts.journal.state.topics.get(topic)?.id} ${group.slice(0, 255)}`;
    const known = this.#activities.get(key);
    if (known) return known;
    const activity = { movedAtMs: this.#startedAtMs };
    this.#activities.set(key, activity);
    return activity;
  }

  async commit(request: Params<'commit'>, { access }: CallContext): Promise<void> {
    if (this.#commits.commit(request, access)) this.#noteMove(request);
    await this.#parts.journal.acknowledged();
  }

  /** A deposed master's answer would send a consumer back, or past messages, so it waits for the replicas to confirm it. */
  async committed(request: Params<'committed'>, call: CallContext): Promise<number> {
    const { journal, store } = this.#parts;
    call.access.check(journal.state, 'subscribe', request.topic);
    call.access.checkReader(journal.state, request.group);
    this.flush();
    await journal.confirmed();
    const offset = committedOffset(store.state, request);
    if (offset !== undefined) return offset;
    if (request.zeroIfYoung && (await call.read('Read', () => this.#isYoung(request)))) return 0;
    throw new Refusal('NotFound', 'the group has no offset for this queue');
  }

  async position(request: Params<'position'>, call: CallContext): Promise<number> {
    const { journal, store } = this.#parts;
    const { at } = request;
    call.access.check(journal.state, 'subscribe', request.topic);
    await journal.confirmed();
    const queue = findQueue(store.state, request);
    if (typeof at === 'number') return call.read('Scan', () => store.reader.firstStoredFrom(queue, at));
    return at === 'First' ? queue.first : queue.length;
  }

  async oldestTime(name: QueueName, call: CallContext): Promise<number> {
    const { journal, store } = this.#parts;
    call.access.check(journal.state, 'subscribe', name.topic);
    const queue = findQueue(store.state, name);
    return (await call.read('Read', () => store.reader.storedAtMs(queue, queue.first))) ?? -1;
  }

  async #isYoung(name: QueueName): Promise<boolean> {
    const { store } = this.#parts;
    const queue = findQueue(store.state, name);
    const first = await store.reader.findOne(queue, 0);
    return queue.first === 0 && store.log.end - (first?.offset ?? Infinity) < YOUNG_QUEUE_BYTES;
  }

  #noteMove(name: GroupQueue): void {
    this.activity(name).movedAtMs = this.#parts.clock.monotonicMs();
  }
}
