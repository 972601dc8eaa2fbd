import type { LockRequest, QueueName } from '../model/client-calls.ts';
import { subscriptionOf } from '../model/shard-state.ts';
import type { Access } from './access.ts';
import { ensureGroup, ensureSubscription } from './groups.ts';
import type { Journal } from './journal.ts';
import { nameBytes } from './state-usage.ts';

/** Clients renew a lock every 20 s, and trust it for 30 s. */
const LIFETIME_MS = 60_000;

interface Lock extends QueueName {
  readonly group: string;
  readonly expiresAtMs: number;
}

/** Gives each queue to one of an ordered group's members. Owners are logged, and a new master renews every lock. */
export class Locks {
  readonly #journal: Journal;
  /** The one that was renewed longest ago comes first. */
  readonly #locks = new Map<string, Lock>();

  constructor(journal: Journal, nowMs: number) {
    this.#journal = journal;
    for (const { name: group, subscriptions } of journal.state.groups.values()) {
      for (const [topic, { locks }] of subscriptions)
        for (const queueId of Object.keys(locks))
          this.#renew(group, { topic, queueId: Number(queueId) }, nowMs);
    }
  }

  /** Returns the queues that the client has. It may be told only once the replicas have confirmed this master. */
  lock(request: LockRequest, access: Access, nowMs: number): QueueName[] {
    const journal = this.#journal;
    const { group, clientId, queues } = request;
    this.#checkAllowed(request, access);
    journal.checkRoom('bookkeeping');
    return queues.filter((queue) => {
      const owner = this.#ownerOf(group, queue);
      if (!journal.state.topics.get(queue.topic)?.queues[queue.queueId] || (owner ?? clientId) !== clientId)
        return false;
      ensureGroup(journal, group, access.user);
      ensureSubscription(journal, group, queue.topic);
      if (owner === undefined) {
        journal.checkGrowth(nameBytes(clientId), { of: 'locks', group, topic: queue.topic });
        this.#setOwner(group, queue, clientId);
      }
      this.#renew(group, queue, nowMs);
      return true;
    });
  }

  unlock(request: LockRequest, access: Access): void {
    const { group, clientId, queues } = request;
    this.#checkAllowed(request, access);
    for (const queue of queues) if (this.#ownerOf(group, queue) === clientId) this.#release(group, queue);
  }

  expire(nowMs: number): void {
    for (const lock of this.#locks.values()) {
      if (lock.expiresAtMs > nowMs) return;
      this.#release(lock.group, lock);
    }
  }

  #checkAllowed({ group, queues }: LockRequest, access: Access): void {
    const { state } = this.#journal;
    access.checkGroup(state, 'subscribe', group);
    for (const { topic } of queues) access.check(state, 'subscribe', topic);
  }

  #ownerOf(group: string, { topic, queueId }: QueueName): string | undefined {
    return subscriptionOf(this.#journal.state, group, topic)?.locks[queueId];
  }

  #setOwner(group: string, { topic, queueId }: QueueName, clientId: string | null): void {
    this.#journal.record({ kind: 'subscription', group, topic, locks: { [queueId]: clientId } });
  }

  #renew(group: string, { topic, queueId }: QueueName, nowMs: number): void {
    const key = `${group} ${topic} ${queueId}`;
    this.#locks.delete(key);
    this.#locks.set(key, { group, topic, queueId, expiresAtMs: nowMs + LIFETIME_MS });
  }

  #release(group: string, queue: QueueName): void {
    this.#locks.delete(`${group} ${queue.topic} ${queue.queueId}`);
    if (this.#ownerOf(group, queue) !== undefined) this.#setOwner(group, queue, null);
  }
}
