import type { Arrival, GroupQueue, Settlement } from '../model/client-calls.ts';
import { Refusal } from '../model/failure.ts';
import type { Params } from '../model/messages.ts';
import type { PopChange } from '../model/changes.ts';
import { copyMessage } from '../model/message-record.ts';
import { Property, findProperty, withProperties } from '../model/properties.ts';
import { DEFAULT_GROUP_SETTINGS, subscriptionOf } from '../model/shard-state.ts';
import type { Cursor, GroupSettings, Lease } from '../model/shard-state.ts';
import type { MasterParts, Origin } from './master-parts.ts';
import { Renewals } from '../features/renewals.ts';
import { deadLetterTopic } from '../model/names.ts';
import { retryDelayMs } from '../model/delay-levels.ts';
import { deadLetter, sourceOf } from '../features/dead-letters.ts';
import { findQueue } from '../features/topics.ts';

/** What becomes of popped messages. One that is not acknowledged comes again from its own place in the queue. */
export class Leases {
  readonly #parts: MasterParts;
  readonly #renewals = new Renewals();

  constructor(parts: MasterParts) {
    this.#parts = parts;
  }

  cursorOf({ group, topic, queueId }: GroupQueue): Cursor | undefined {
    return subscriptionOf(this.#parts.journal.state, group, topic)?.popped?.[queueId];
  }

  settingsOf(group: string): GroupSettings {
    return this.#parts.journal.state.groups.get(group)?.settings ?? DEFAULT_GROUP_SETTINGS;
  }

  record({ group, topic, queueId }: GroupQueue, change: Pick<PopChange, 'next' | 'leases' | 'done'>): void {
    this.#parts.journal.record({ kind: 'pop', group, topic, queueId, ...change });
  }

  /** These stay invisible while the consumer is in its group. */
  renewFor(clientId: string, name: GroupQueue, offsets: readonly number[]): void {
    const nowMs = this.#parts.clock.wallMs();
    for (const lease of this.cursorOf(name)?.leases ?? [])
      if (offsets.includes(lease.offset)) this.#renewals.begin(lease, clientId, nowMs);
  }

  confirmArrival({ group, topic, clientId, messages }: Arrival, { access }: Origin): void {
    access.checkGroup(this.#parts.journal.state, 'subscribe', group);
    for (const { queueId, offset, attempt } of messages) {
      const lease = this.cursorOf({ group, topic, queueId })?.leases.findLast((it) => it.offset === offset);
      if (lease?.attempts === attempt) this.#renewals.confirm(lease, clientId);
    }
  }

  doubtArrivals({ group, clientId }: Params<'doubtArrivals'>, { access }: Origin): void {
    const { state } = this.#parts.journal;
    access.checkGroup(state, 'subscribe', group);
    const nowMs = this.#parts.clock.wallMs();
    for (const { popped = {} } of state.groups.get(group)?.subscriptions.values() ?? [])
      for (const { leases } of Object.values(popped))
        for (const lease of leases) this.#renewals.doubt(lease, clientId, nowMs);
  }

  /** Makes a function that tells whether a lease of the group is still running. */
  holdings(group: string): (lease: Lease) => boolean {
    const nowMs = this.#parts.clock.wallMs();
    const members = this.#parts.journal.state.groups.get(group)?.members;
    return (lease) => lease.untilMs > nowMs || this.#renewals.isRunning(lease, members, nowMs);
  }

  isSpent(group: string, { attempts }: Lease): boolean {
    return attempts > this.settingsOf(group).maxRetries;
  }

  /** The caller waits for the replicas. */
  async settle(request: Settlement, { access }: Origin): Promise<void> {
    const { journal } = this.#parts;
    const { group, offset, attempt, outcome, invisibleMs = 0 } = request;
    access.check(journal.state, 'subscribe', request.topic);
    access.checkGroup(journal.state, 'subscribe', group);
    journal.checkRoom('bookkeeping');
    const lease = this.cursorOf(request)?.leases.find((it) => it.offset === offset);
    // A repeated answer is no error.
    if (!lease && outcome !== 'Extend') return;
    if (lease?.attempts !== attempt)
      throw new Refusal('StaleReceipt', 'the message has been delivered again or settled since this receipt');
    if (outcome === 'Ack') return this.record(request, { done: [offset] });
    if (outcome === 'DeadLetter' || (outcome === 'Fail' && this.isSpent(group, lease)))
      return journal.move(() => this.bury(request, lease));
    const waitMs = outcome === 'Fail' ? Math.max(invisibleMs, retryDelayMs(attempt - 1)) : invisibleMs;
    const attempts = attempt - Number(outcome === 'Undelivered');
    this.record(request, { leases: [{ ...lease, attempts, untilMs: this.#parts.clock.wallMs() + waitMs }] });
  }

  /** Moves the message to the group's dead letters. */
  async bury(name: GroupQueue, lease: Lease): Promise<void> {
    const { journal, store } = this.#parts;
    const range = { from: lease.offset, maxCount: 1, maxBytes: 1 };
    const [record] = await store.reader.readQueue(findQueue(store.state, name), range);
    if (!this.cursorOf(name)?.leases.includes(lease)) return;
    if (record) {
      journal.checkRoom('move', record.bytes.length);
      const { properties, ...original } = copyMessage(record.bytes);
      const origin = { [Property.retryTopic]: findProperty(properties, Property.retryTopic) ?? name.topic };
      const message = {
        ...original,
        reconsumeTimes: lease.attempts,
        properties: withProperties(properties, origin),
      };
      const source = sourceOf(journal.state, name.topic, properties);
      deadLetter(journal, name.group, { message, source }, this.#parts.clock.wallMs());
      this.#parts.rates.sent(deadLetterTopic(name.group), 1);
    }
    this.record(name, { done: [lease.offset] });
  }
}
