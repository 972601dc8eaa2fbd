import type { Consumer, Lags } from '../../control/census.ts';
import { Claims } from '../../control/patterns.ts';
import type { BrokerSettings } from '../../control/settings.ts';
import { BoundedLabels, keyOf } from '../../metrics/bounded-labels.ts';
import type { Census, GroupField, Row, SubscriptionField, TopicField } from '../../metrics/census-rows.ts';
import { describeLag, hasHadMessages, listPlaces } from '../features/lag.ts';
import { countPast } from '../features/unread.ts';
import type { Clock } from '../model/clock.ts';
import { footprint } from '../model/fill-limits.ts';
import { groupOfTopic, isInternalGroup } from '../model/names.ts';
import { countDeadLetters } from '../model/progress.ts';
import type { ShardStore } from '../store/shard-store.ts';
import { OldestMessages } from './oldest-messages.ts';
import type { Behind } from './oldest-messages.ts';
import type { Tally } from './tally.ts';

/** A census lets the thread serve its clients each time that it has worked for this long. */
const SLICE_MS = 1;

interface Dependencies {
  readonly store: ShardStore;
  readonly clock: Clock;
  readonly replica: { readonly writable: boolean };
  readonly rates: { takeTally(): Tally };
  readonly settings: () => BrokerSettings;
}

/**
 * Counts a shard's topics and groups when it is asked, so that this costs nothing in between. A master that has lost its
 * quorum may have been deposed without knowing it, so it says nothing.
 */
export class CensusTaker {
  readonly #parts: Dependencies;
  readonly #oldest: OldestMessages;
  readonly #topics = new BoundedLabels<TopicField>({
    limit: 500,
    weights: ['storedBytes', 'publishedBytes'],
    neverHidden: ['storedBytes'],
  });
  readonly #groups = new BoundedLabels<GroupField>({
    limit: 500,
    weights: ['deadLetters', 'lag', 'consumers'],
    neverHidden: ['deadLetters', 'lag'],
  });
  readonly #subscriptions = new BoundedLabels<SubscriptionField>({
    limit: 1000,
    weights: ['lag', 'ageSeconds', 'delivered'],
    neverHidden: ['lag', 'ageSeconds'],
    maxima: ['lag', 'ageSeconds'],
  });
  #pausedAtMs = 0;

  constructor(parts: Dependencies) {
    this.#parts = parts;
    this.#oldest = new OldestMessages(parts.store, parts.clock);
  }

  lagsOf(consumers: readonly Consumer[]): Lags | undefined {
    const { replica, store } = this.#parts;
    return replica.writable ? consumers.map((it) => describeLag(store.state, it)) : undefined;
  }

  async take(traffic: Census['traffic']): Promise<Census | undefined> {
    const { replica, rates } = this.#parts;
    if (!replica.writable) return undefined;
    const tally = rates.takeTally();
    const topics = await this.#label(this.#topics, await this.#listTopics(tally));
    const listed = await this.#listGroups(tally);
    const groups = await this.#label(this.#groups, listed.groups);
    const subscriptions = await this.#label(this.#subscriptions, listed.subscriptions);
    return { topics, groups, subscriptions, traffic };
  }

  async #label<Field extends string>(
    labels: BoundedLabels<Field>,
    rows: Row<Field>[],
  ): Promise<Row<Field>[]> {
    const steps = labels.applyInSteps(rows, this.#parts.clock.monotonicMs());
    for (;;) {
      if (this.#isSliceOver()) await this.#pause();
      const { done, value } = steps.next();
      if (done) return value;
    }
  }

  async #listTopics(tally: Tally): Promise<Row<TopicField>[]> {
    const { store, settings } = this.#parts;
    const { tenants = [] } = settings().auth;
    const [ofTopics, ofGroups] = [new Claims(tenants, 'topics'), new Claims(tenants, 'groups')];
    const rows: Row<TopicField>[] = [];
    for (const topic of store.state.topics.values()) {
      if (this.#isSliceOver()) await this.#pause();
      const { name, usage } = topic;
      const group = groupOfTopic(name);
      // Every group has a retry topic, and most are never used.
      if (group !== undefined && !hasHadMessages(topic)) continue;
      const owner = group === undefined ? ofTopics.ownerOf(name) : ofGroups.ownerOf(group);
      const { creator } = (group === undefined ? topic : store.state.groups.get(group)) ?? {};
      const { messages = 0, bytes = 0 } = tally.published.get(name) ?? {};
      const values = {
        publishedMessages: messages,
        publishedBytes: bytes,
        storedMessages: countPast(topic),
        storedBytes: footprint(usage),
      };
      rows.push({ names: [name], tenant: owner?.name ?? '', creator, values });
    }
    return rows;
  }

  async #listGroups(
    tally: Tally,
  ): Promise<{ groups: Row<GroupField>[]; subscriptions: Row<SubscriptionField>[] }> {
    const { store, settings } = this.#parts;
    const claims = new Claims(settings().auth.tenants ?? [], 'groups');
    const groups: Row<GroupField>[] = [];
    const subscriptions: Row<SubscriptionField>[] = [];
    const behind: (Behind & Pick<Row<SubscriptionField>, 'values'>)[] = [];
    for (const group of store.state.groups.values()) {
      if (this.#isSliceOver()) await this.#pause();
      const { name, creator, members } = group;
      if (isInternalGroup(name)) continue;
      const tenant = claims.ownerOf(name)?.name ?? '';
      const add = (topic: string, lag?: number): Row<SubscriptionField> => {
        const delivered = tally.delivered.get(name)?.get(topic) ?? 0;
        const values = { delivered, lag, ageSeconds: lag === 0 ? 0 : undefined };
        subscriptions.push({ names: [name, topic], tenant, creator, values });
        return subscriptions.at(-1)!;
      };
      let total = 0;
      for (const { topic, place } of listPlaces(store.state, group)) {
        const lag = countPast(topic, place);
        const row = add(topic.name, lag);
        total += lag;
        if (lag === 0) continue;
        const key = keyOf(row);
        behind.push({ topic, place, key, hasLabel: this.#subscriptions.has(key), values: row.values });
      }
      for (const [topic, { mode }] of group.subscriptions)
        if (mode === 'Broadcast' && groupOfTopic(topic) !== name) add(topic);
      const values = {
        consumers: members.size,
        deadLetters: countDeadLetters(store.state, name),
        lag: total,
      };
      groups.push({ names: [name], tenant, creator, values });
    }
    await this.#oldest.measure(behind);
    for (const it of behind) {
      if (this.#isSliceOver()) await this.#pause();
      const ageMs = this.#oldest.ageMsOf(it);
      if (ageMs !== undefined) it.values.ageSeconds = Math.round(ageMs) / 1000;
    }
    return { groups, subscriptions };
  }

  #isSliceOver(): boolean {
    return this.#parts.clock.monotonicMs() - this.#pausedAtMs >= SLICE_MS;
  }

  async #pause(): Promise<void> {
    await new Promise<void>((resolve) => this.#parts.clock.soon(resolve));
    this.#pausedAtMs = this.#parts.clock.monotonicMs();
  }
}
