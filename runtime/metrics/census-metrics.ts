import { Counter, Gauge, Registry } from '@prometheus-io/client';
import { LRUCache } from 'lru-cache';
import type { BrokerSettings, Quota } from '../control/settings.ts';
import { BoundedLabels, keyOf, OTHER } from './bounded-labels.ts';
import type { Census, GroupField, Row, SubscriptionField, TopicField, UserField } from './census-rows.ts';

/** This is several times the counters of one census, so a row that gets its label back goes on from its old total. */
const MAX_TOTALS = 20_000;

interface Metric<Field extends string> {
  /** A name that ends in `_total` is a counter's. */
  readonly name: string;
  readonly help: string;
  readonly field: Field;
  readonly divisor?: number;
}

const OF_TOPICS: Metric<TopicField>[] = [
  {
    name: 'topic_published_messages_total',
    field: 'publishedMessages',
    help: 'Messages that the topic took.',
  },
  { name: 'topic_published_bytes_total', field: 'publishedBytes', help: 'The bytes of those messages.' },
  {
    name: 'topic_stored_messages',
    field: 'storedMessages',
    help: 'Messages in its queues, consumed or not.',
  },
  {
    name: 'topic_stored_bytes',
    field: 'storedBytes',
    help: 'The space that the topic takes on each volume.',
  },
];
const OF_GROUPS: Metric<GroupField>[] = [
  { name: 'group_consumers', field: 'consumers', help: 'Members of the group.' },
  { name: 'group_dead_letters', field: 'deadLetters', help: 'Dead letters that are not redriven or purged.' },
];
const OF_SUBSCRIPTIONS: Metric<SubscriptionField>[] = [
  { name: 'group_delivered_messages_total', field: 'delivered', help: 'Deliveries, with repeated ones.' },
  { name: 'group_lag_messages', field: 'lag', help: 'Messages that the group has yet to consume.' },
  { name: 'group_oldest_message_age_seconds', field: 'ageSeconds', help: 'The age of the oldest of those.' },
];
const OF_USERS: Metric<UserField>[] = [
  { name: 'user_published_bytes_total', field: 'publishedBytes', help: 'Bytes that the user sent.' },
  { name: 'user_consumed_bytes_total', field: 'consumedBytes', help: 'Bytes that the user received.' },
  {
    name: 'user_publish_delay_seconds_total',
    field: 'publishDelayMs',
    divisor: 1000,
    help: 'Time that its sends waited for a quota, or for their share of the shard.',
  },
  {
    name: 'user_consume_delay_seconds_total',
    field: 'consumeDelayMs',
    divisor: 1000,
    help: 'Time that its reads waited for a quota.',
  },
  {
    name: 'user_refused_sends_total',
    field: 'refusedSends',
    help: 'Sends that were refused after such a wait.',
  },
];

function ofQuotas(holder: 'user' | 'tenant'): Metric<keyof Quota>[] {
  return (['publish', 'consume'] as const).map((verb) => ({
    name: `${holder}_${verb}_quota_bytes_per_second`,
    field: `${verb}BytesPerSecond`,
    help: `The bytes that the ${holder} may ${verb} each second on this shard.`,
  }));
}

const STORAGE_QUOTA: Metric<'storageBytes'> = {
  name: 'tenant_storage_quota_bytes',
  field: 'storageBytes',
  help: "The space that the tenant's topics may take on this shard.",
};

/** Turns a master's censuses into metrics. Its counters outlast the member's terms as master. */
export class CensusMetrics {
  readonly #totals = new LRUCache<string, { sum: number; shown: number }>({ max: MAX_TOTALS });
  readonly #users = new BoundedLabels<UserField>({
    limit: 500,
    weights: ['publishedBytes', 'consumedBytes'],
    neverHidden: ['refusedSends', 'publishedBytes', 'consumedBytes'],
  });
  #traffic: Census['traffic'] = new Map();

  /** Adds a census to the totals, and returns the metrics as they are now. */
  add(census: Census, { users, tenants = [] }: BrokerSettings['auth'], nowMs: number): Registry {
    const registry = new Registry();
    const traffic = users.map(({ name, tenant = '' }) => ({
      names: [name],
      tenant,
      values: growthOf(census.traffic.get(name), this.#traffic.get(name)),
    }));
    this.#traffic = census.traffic;
    const userRows = this.#users.apply(traffic, nowMs);
    const quotas = new Map(users.map(({ name, quota }) => [name, quota]));
    const userQuotas = userRows
      .filter(({ names }) => names[0] !== OTHER)
      .map((row) => ({ ...row, values: { ...quotas.get(row.names[0]!) } }));
    const tenantQuotas = tenants.map(({ name, quota, storageBytes }) => ({
      names: [],
      tenant: name,
      values: { ...quota, storageBytes },
    }));
    this.#register(registry, OF_TOPICS, ['topic'], census.topics);
    this.#register(registry, OF_GROUPS, ['group'], census.groups);
    this.#register(registry, OF_SUBSCRIPTIONS, ['group', 'topic'], census.subscriptions);
    this.#register(registry, OF_USERS, ['user'], userRows);
    this.#register(registry, ofQuotas('user'), ['user'], userQuotas);
    this.#register(registry, [...ofQuotas('tenant'), STORAGE_QUOTA], [], tenantQuotas);
    return registry;
  }

  #register<Field extends string>(
    registry: Registry,
    metrics: readonly Metric<Field>[],
    labelNames: readonly string[],
    rows: readonly Row<Field>[],
  ): void {
    for (const { name, help, field, divisor = 1 } of metrics) {
      const options = {
        name: `sluice_${name}`,
        help,
        labelNames: [...labelNames, 'tenant'],
        registers: [registry],
      };
      const metric = name.endsWith('_total') ? new Counter(options) : new Gauge(options);
      for (const row of rows) {
        const value = row.values[field];
        if (value === undefined) continue;
        const labels = Object.fromEntries(labelNames.map((label, at) => [label, row.names[at]!]));
        if (row.tenant) labels.tenant = row.tenant;
        metric.inc(
          labels,
          (metric instanceof Counter ? this.#count(`${name} ${keyOf(row)}`, value) : value) / divisor,
        );
      }
    }
  }

  /** Deliveries can be taken back. The counter then stands still until as many have been made again. */
  #count(key: string, growth: number): number {
    const before = this.#totals.get(key) ?? { sum: 0, shown: 0 };
    const sum = before.sum + growth;
    const shown = Math.max(before.shown, sum);
    this.#totals.set(key, { sum, shown });
    return shown;
  }
}

/** A user that was deleted and made again has begun at 0. */
function growthOf(
  now?: Record<UserField, number>,
  before?: Record<UserField, number>,
): Row<UserField>['values'] {
  return Object.fromEntries(
    OF_USERS.map(({ field }) => {
      const [total, earlier] = [now?.[field] ?? 0, before?.[field] ?? 0];
      return [field, total >= earlier ? total - earlier : total];
    }),
  );
}
