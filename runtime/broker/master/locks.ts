import type { LockRequest, QueueName } from '../model/client-calls.ts';
import { subscriptionOf } from '../model/shard-state.ts';
import type { Groups } from './groups.ts';
import type { MasterParts, Origin } from './master-parts.ts';

/** Clients renew every 20 s, and trust a lock for 30 s. */
const LIFETIME_MS = 60_000;

interface Lease extends QueueName {
  readonly group: string;
  readonly expiresAtMs: number;
}

/** Gives each queue to one of an ordered group's members. Owners are logged; a new master renews every lock. */
export class Locks {
  readonly #parts: MasterParts;
  readonly #groups: Groups;
  /** The least recently renewed first. */
  readonly #leases = new Map<string, Lease>();

  constructor(parts: MasterParts, groups: Groups) {
    this.#parts = parts;
    this.#groups = groups;
    for (const { name: group, subscriptions } of parts.journal.state.groups.values()) {
      for (const [topic, { locks }] of subscriptions)
        for (const queueId of Object.keys(locks)) this.#renew(group, { topic, queueId: Number(queueId) });
    }
  }

  async lock({ group, clientId, queues }: LockRequest, origin: Origin): Promise<QueueName[]> {
    const { journal } = this.#parts;
    this.#checkAllowed(group, queues, origin);
    journal.checkRoom('bookkeeping');
    const granted = queues.filter((queue) => {
      const owner = this.#ownerOf(group, queue);
      if (!journal.state.topics.get(queue.topic)?.queues[queue.queueId] || (owner ?? clientId) !== clientId)
        return false;
      this.#groups.ensureSubscription(group, queue.topic);
      if (owner === undefined) {
        journal.checkGrowth(clientId.length + 10);
        this.#setOwner(group, queue, clientId);
      }
      this.#renew(group, queue);
      return true;
    });
    await journal.confirmed();
    return granted;
  }

  async unlock({ group, clientId, queues }: LockRequest, origin: Origin): Promise<void> {
    this.#checkAllowed(group, queues, origin);
    for (const queue of queues) if (this.#ownerOf(group, queue) === clientId) this.#release(group, queue);
    await this.#parts.journal.acknowledged();
  }

  expire(): void {
    const nowMs = performance.now();
    for (const lease of this.#leases.values()) {
      if (lease.expiresAtMs > nowMs) return;
      this.#release(lease.group, lease);
    }
  }

  #checkAllowed(group: string, queues: readonly QueueName[], { access }: Origin): void {
    const { state } = this.#parts.journal;
    access.checkGroup(state, 'subscribe', group);
    for (const { topic } of queues) access.check(state, 'subscribe', topic);
  }

  #ownerOf(group: string, { topic, queueId }: QueueName): string | undefined {
    return subscriptionOf(this.#parts.journal.state, group, topic)?.locks[queueId];
  }

  #setOwner(group: string, { topic, queueId }: QueueName, clientId: string | null): void {
    this.#parts.journal.record({ kind: 'subscription', group, topic, locks: { [queueId]: clientId } });
  }

  #renew(group: string, { topic, queueId }: QueueName): void {
    const key = `${group} ${topic} ${queueId}`;
    this.#leases.delete(key);
    this.#leases.set(key, { group, topic, queueId, expiresAtMs: performance.now() + LIFETIME_MS });
  }

  #release(group: string, queue: QueueName): void {
    this.#leases.delete(`${group} ${queue.topic} ${queue.queueId}`);
    if (this.#ownerOf(group, queue) !== undefined) this.#setOwner(group, queue, null);
  }
}
