import { getOrInsert } from '../../control/maps.ts';
import type { GroupQueue } from '../model/client-calls.ts';
import { Refusal } from '../model/failure.ts';
import type { Params } from '../model/messages.ts';
import { OFFSET_BYTES, subscriptionOf } from '../model/shard-state.ts';
import type { AcknowledgedState, ByQueue, Subscription } from '../model/shard-state.ts';
import type { Access } from './access.ts';
import { ensureGroup, ensureSubscription } from './groups.ts';
import type { Journal } from './journal.ts';
import { findQueue } from './topics.ts';

/** Logs the offsets that consumers commit. Every pull carries one, so they are gathered and logged together. */
export class OffsetCommits {
  readonly #journal: Journal;
  readonly #unlogged = new Map<Subscription, { group: string; topic: string; offsets: ByQueue<number> }>();

  constructor(journal: Journal) {
    this.#journal = journal;
  }

  /**
   * Takes the offset that a pull carries, and tells whether the group has moved. It never moves a group back, since the
   * copy of a pull that was left on a lost link can come after later commits.
   */
  note(name: GroupQueue, offset: number, access: Access): boolean {
    return offset > (this.#newest(name) ?? -1) && this.#take(name, offset, access);
  }

  /**
   * Takes an offset for the next `flush`, and tells whether the group has moved. An offset from before a reset is
   * passed over. So is one past the queue's end, which is from a deleted topic of the same name.
   */
  #take(name: GroupQueue, offset: number, access: Access): boolean {
    const journal = this.#journal;
    const { group, topic, queueId } = name;
    const newest = this.#newest(name);
    if (newest === offset || resetOf(journal, name) !== undefined) return false;
    if (offset > findQueue(journal.state, name).length) return false;
    access.checkGroup(journal.state, 'subscribe', group);
    ensureGroup(journal, group, access.user);
    if (newest === undefined) journal.checkGrowth(OFFSET_BYTES, { of: 'offsets', group, topic });
    // A consumer that assigns itself queues lists no topic in its heartbeats, so only its offsets show that it is back.
    const isBack = subscriptionOf(journal.state, group, topic)?.mode === 'Dropped';
    const subscription = ensureSubscription(journal, group, topic, isBack ? 'Shared' : undefined);
    getOrInsert(this.#unlogged, subscription, () => ({ group, topic, offsets: {} })).offsets[queueId] =
      offset;
    return true;
  }

  /** Logs the offset of a consumer that waits to hear that it is stored. This one may go back. */
  commit(request: Params<'commit'>, access: Access): boolean {
    const journal = this.#journal;
    access.check(journal.state, 'subscribe', request.topic);
    const { length } = findQueue(journal.state, request);
    if (request.offset > length)
      throw new Refusal('Invalid', `the queue ends at offset ${length}, before ${request.offset}`);
    journal.checkRoom('bookkeeping');
    const hasMoved = this.#take(request, request.offset, access);
    this.flush();
    return hasMoved;
  }

  flush(): void {
    const journal = this.#journal;
    if (this.#unlogged.size === 0 || journal.findNoRoom('bookkeeping')) return;
    for (const [subscription, change] of this.#unlogged) {
      // The group or the topic may have been deleted since the offset came, or the queue reset.
      if (subscriptionOf(journal.state, change.group, change.topic) !== subscription) continue;
      for (const queueId in subscription.resets) delete change.offsets[Number(queueId)];
      journal.record({ kind: 'subscription', ...change });
    }
    this.#unlogged.clear();
  }

  #newest({ group, topic, queueId }: GroupQueue): number | undefined {
    const subscription = subscriptionOf(this.#journal.state, group, topic);
    return (
      subscription && (this.#unlogged.get(subscription)?.offsets[queueId] ?? subscription.offsets[queueId])
    );
  }
}

/** The offset that an administrator has set, until the consumer has heard of it. */
export function resetOf({ state }: Journal, { group, topic, queueId }: GroupQueue): number | undefined {
  return subscriptionOf(state, group, topic)?.resets[queueId];
}

/** Logs that the consumer has heard of a reset, so that its commits count again. */
export function endReset(journal: Journal, name: GroupQueue, access: Access): void {
  const { group, topic, queueId } = name;
  const offset = resetOf(journal, name);
  if (offset === undefined) return;
  access.checkGroup(journal.state, 'subscribe', group);
  journal.record({ kind: 'subscription', group, topic, offsets: { [queueId]: offset } });
}

/** Where a group goes on from in a queue, if it has an offset there or may yet be given the first. */
export function committedOffset(state: AcknowledgedState, name: GroupQueue): number | undefined {
  const { first } = findQueue(state, name);
  const offset = subscriptionOf(state, name.group, name.topic)?.offsets[name.queueId];
  if (offset !== undefined) return Math.max(offset, first);
  return state.topics.get(name.topic)!.awaitsGroups ? first : undefined;
}
