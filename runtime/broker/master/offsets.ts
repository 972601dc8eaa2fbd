import { LRUCache } from 'lru-cache';
import type { GroupQueue } from '../model/client-calls.ts';
import { Refusal } from '../model/failure.ts';
import type { Params } from '../model/messages.ts';
import type { Caller } from './broker-call.ts';
import { OFFSET_BYTES, subscriptionOf } from '../model/shard-state.ts';
import type { ByQueue, Subscription } from '../model/shard-state.ts';
import type { Groups } from './groups.ts';
import type { MasterParts, Origin } from './master-parts.ts';
import { findQueue } from '../features/topics.ts';

const MAX_ACTIVITIES = 20_000;
/** RocketMQ starts a new group at 0 while a queue's first message is in memory. This is our measure of that. */
const YOUNG_QUEUE_BYTES = 1024 ** 3;

/** What this master has seen of a group's use of a queue. It only informs people. */
export interface Activity {
  movedAtMs: number;
  puller?: Caller;
  pulledOffset?: number;
  /** The client id of the last consumer that popped a message. */
  popper?: string;
}

/** Consumer offsets, and the positions in a queue that consumers start from. */
export class Offsets {
  readonly #parts: MasterParts;
  readonly #groups: Groups;
  readonly #startedAtMs = performance.now();
  readonly #activities = new LRUCache<string, Activity>({ max: MAX_ACTIVITIES });
  /** Every pull carries an offset, so those are gathered and logged together. */
  readonly #unlogged = new Map<Subscription, { group: string; topic: string; offsets: ByQueue<number> }>();

  constructor(parts: MasterParts, groups: Groups) {
    this.#parts = parts;
    this.#groups = groups;
  }

  /** Takes an offset, to be logged by the next `flush`. One from before a reset, or from a deleted topic of the same name, is passed over. */
  note(name: GroupQueue, offset: number, { access }: Origin): void {
    const { journal } = this.#parts;
    const { group, topic, queueId } = name;
    if (this.#newest(name) === offset || this.resetOf(name) !== undefined) return;
    if (offset > findQueue(journal.state, name).length) return;
    access.checkGroup(journal.state, 'subscribe', group);
    if (this.#newest(name) === undefined) journal.checkGrowth(OFFSET_BYTES);
    this.#groups.ensureSubscription(group, topic);
    const subscription = subscriptionOf(journal.state, group, topic)!;
    const unlogged = this.#unlogged.get(subscription) ?? { group, topic, offsets: {} };
    this.#unlogged.set(subscription, unlogged);
    unlogged.offsets[queueId] = offset;
    this.activity(name).movedAtMs = performance.now();
  }

  activity({ group, topic, queueId }: GroupQueue): Activity {
    const key = `${queueId} ${topic} ${group.slice(0, 255)}`;
    const known = this.#activities.get(key);
    if (known) return known;
    const activity = { movedAtMs: this.#startedAtMs };
    this.#activities.set(key, activity);
    return activity;
  }

  /** The offset that an administrator has set, until the consumer has heard of it. */
  resetOf({ group, topic, queueId }: GroupQueue): number | undefined {
    return subscriptionOf(this.#parts.journal.state, group, topic)?.resets[queueId];
  }

  endReset(name: GroupQueue, { access }: Origin): void {
    const { journal } = this.#parts;
    const offset = this.resetOf(name);
    if (offset === undefined) return;
    access.checkGroup(journal.state, 'subscribe', name.group);
    journal.record({
      kind: 'subscription',
      group: name.group,
      topic: name.topic,
      offsets: { [name.queueId]: offset },
    });
  }

  flush(): void {
    const { journal } = this.#parts;
    if (this.#unlogged.size === 0 || journal.findNoRoom('bookkeeping')) return;
    for (const [subscription, change] of this.#unlogged) {
      // Its group or topic may have been deleted, or reset.
      if (subscriptionOf(journal.state, change.group, change.topic) !== subscription) continue;
      for (const queueId in subscription.resets) delete change.offsets[Number(queueId)];
      journal.record({ kind: 'subscription', ...change });
    }
    this.#unlogged.clear();
  }

  async commit(request: Params<'commit'>, origin: Origin): Promise<void> {
    const { journal } = this.#parts;
    origin.access.check(journal.state, 'subscribe', request.topic);
    const { length } = findQueue(journal.state, request);
    if (request.offset > length)
      throw new Refusal('Invalid', `the queue ends at offset ${length}, before ${request.offset}`);
    journal.checkRoom('bookkeeping');
    this.note(request, request.offset, origin);
    this.flush();
    await journal.acknowledged();
  }

  /** A deposed master's answer would send a consumer back, or past messages, so it waits for a replica round. */
  async committed(request: Params<'committed'>, origin: Origin): Promise<number> {
    const { journal, store } = this.#parts;
    origin.access.check(journal.state, 'subscribe', request.topic);
    this.flush();
    await journal.confirmed();
    const queue = findQueue(store.state, request);
    const offset = subscriptionOf(store.state, request.group, request.topic)?.offsets[request.queueId];
    if (offset !== undefined) return Math.max(offset, queue.first);
    if (store.state.topics.get(request.topic)?.awaitsGroups) return queue.first;
    const first = await store.reader.findOne(queue, 0);
    if (
      request.zeroIfYoung &&
      queue.first === 0 &&
      store.log.end - (first?.offset ?? Infinity) < YOUNG_QUEUE_BYTES
    )
      return 0;
    throw new Refusal('NotFound', 'the group has no offset for this queue');
  }

  async position(request: Params<'position'>, { access }: Origin): Promise<number> {
    const { journal, store } = this.#parts;
    const { at } = request;
    access.check(journal.state, 'subscribe', request.topic);
    await journal.confirmed();
    const queue = findQueue(store.state, request);
    if (typeof at === 'number') return store.reader.firstStoredFrom(queue, at);
    return at === 'First' ? queue.first : queue.length;
  }

  #newest({ group, topic, queueId }: GroupQueue): number | undefined {
    const subscription = subscriptionOf(this.#parts.journal.state, group, topic);
    return (
      subscription && (this.#unlogged.get(subscription)?.offsets[queueId] ?? subscription.offsets[queueId])
    );
  }
}
