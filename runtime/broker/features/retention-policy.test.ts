import { expect, test } from 'vitest';
import { memoryJournal, messageWith } from '../../../test/support/memory-journal.ts';
import { tenant } from '../../../test/support/tenants.ts';
import { fillLimits, footprint } from '../model/fill-limits.ts';
import { RecordType } from '../model/record.ts';
import { GroupActivity } from './group-activity.ts';
import { ensureSubscription } from './groups.ts';
import { Keepers } from './keepers.ts';
import { LossReports } from './loss-reports.ts';
import { explainVolume, logCuts, ordersForTenants, ordersForVolume } from './retention-policy.ts';
import { findHeavyBytes, isLightEnough } from './send-limits.ts';
import { TenantUsage } from './tenant-usage.ts';
import { ensureTopic } from './topics.ts';

const [MINUTE, HOUR, MIB] = [60_000, 3_600_000, 2 ** 20];

function setUp(counts: Record<string, number>) {
  const { journal } = memoryJournal(() => 0);
  const { state } = journal;
  for (const [name, count] of Object.entries(counts)) {
    const [queue] = ensureTopic(journal, name).queues;
    for (let at = 0; at < count; at++)
      journal.append(RecordType.message, messageWith('x'.repeat(1000)), queue, 0);
  }
  return {
    journal,
    state,
    commit: (group, topic, offset) => {
      ensureSubscription(journal, group, topic);
      journal.record({ kind: 'subscription', group, topic, offsets: { 0: offset } });
    },
    keepers: (active = [], declared = []) =>
      new Keepers(state, { declared, protectedGroups: new Set([...active, ...declared]) }),
    cutOf: (name, first) => ({
      queue: state.topics.get(name).queues[0],
      first,
      bytes: 0,
      range: { start: 0, end: 1 },
    }),
  };
}

test("the cluster's retention stops at the slowest group that is active, and making room at the slowest of all", () => {
  const { state, commit, keepers } = setUp({ orders: 10 });
  const topic = state.topics.get('orders');
  for (const [group, offset] of Object.entries({ idle: 2, slow: 5, fast: 9 }))
    commit(group, 'orders', offset);

  const found = keepers(['slow', 'fast']);

  expect(found.protectedFrom(topic)(topic.queues[0])).toBe(5);
  expect(found.consumedTo(topic)(topic.queues[0])).toBe(2);
  expect(found.explain(topic)[0]).toBe('group idle has not consumed topic orders');
});

test('a topic with no group is kept for a declared group until that has read something', () => {
  const { state, commit, keepers } = setUp({ orders: 10, other: 1 });
  const topic = state.topics.get('orders');
  const protectedFrom = () => keepers([], ['billing']).protectedFrom(topic)(topic.queues[0]);
  expect(protectedFrom()).toBe(0);

  commit('billing', 'other', 0);

  expect(protectedFrom()).toBe(10);
});

test('a cut is passed over if a group has come to want its messages since the sweep chose them', () => {
  const { journal, state, commit, keepers, cutOf } = setUp({ orders: 10 });
  const cut = cutOf('orders', 8);
  commit('late', 'orders', 3);

  expect(logCuts(journal, 'ClusterRetention', [cut], keepers(['late']))).toEqual([]);
  expect(cut.queue.first).toBe(0);

  expect(logCuts(journal, 'TopicRetention', [cut], keepers(['late']))).toEqual([
    { topic: 'orders', cause: 'TopicRetention', unread: 5, groups: ['late'] },
  ]);
  expect([cut.queue.first, state.groups.get('late').expired, state.topics.get('orders').expired]).toEqual([
    8, 5, 5,
  ]);
});

const ownedBy = (state, tenants) =>
  new TenantUsage(state, () => ({ auth: { users: [], tenants }, storage: { sizeBytes: 2 ** 40 } }) as never);
const namesIn = (orders) => orders.flatMap(({ topics }) => topics.map(({ name }) => name));

test("DropOldest takes from a tenant with many small topics, and not from another's larger one", () => {
  const { state } = setUp({ 'hog-a': 200, 'hog-b': 200, 'hog-c': 200, 'hog-d': 200, 'shop-orders': 300 });

  const orders = ordersForVolume(
    'DropOldest',
    state,
    1.2e6,
    false,
    ownedBy(state, [tenant('hog'), tenant('shop')]),
  );

  expect(namesIn(orders)).toEqual(['hog-a', 'hog-b', 'hog-c', 'hog-d']);
});

test("a tenant near its storage makes room in its own topics and its groups' dead letters alone", () => {
  const { state } = setUp({ 'shop-a': 50, '%DLQ%shop-mail': 50, 'billing-a': 500, other: 500 });
  const owned = ownedBy(state, [
    tenant('shop', { storageBytes: 100_000 }),
    tenant('billing', { storageBytes: MIB }),
  ]);

  expect(namesIn(ordersForTenants('Consumed', owned))).toEqual(['shop-a', '%DLQ%shop-mail']);
  expect(namesIn(ordersForTenants('DropOldest', owned)).sort()).toEqual(['%DLQ%shop-mail', 'shop-a']);
});

test('DropOldest levels the largest topics down, and leaves the small ones whole', () => {
  const { state } = setUp({ first: 500, second: 400, small: 50 });
  const sizeOf = (name) => footprint(state.topics.get(name).usage);

  const orders = ordersForVolume(
    'DropOldest',
    state,
    sizeOf('first') + sizeOf('second'),
    false,
    ownedBy(state, []),
  );

  const left = orders.map(({ topics: [{ name }], bytes }) => [name, Math.round(sizeOf(name) - bytes)]);
  expect(left).toEqual([
    ['first', left[0][1]],
    ['second', left[0][1]],
  ]);
});

test('the holder of a volume is whoever keeps its largest topics, and nobody once they are consumed', () => {
  const { state, commit, keepers } = setUp({ '%DLQ%billing': 1, orders: 100 });
  const explain = () => explainVolume(state, keepers(), footprint(state.topics.get('orders').usage));
  commit('billing', 'orders', 1);
  expect(explain()).toBe('most of the space is kept because group billing has not consumed topic orders');

  commit('billing', 'orders', 90);

  expect(explain()).toBeUndefined();
});

test('a group stays protected for the retention after its last consumer, across a change of master', () => {
  const { journal, commit } = setUp({ orders: 1 });
  const settings = { groups: [], storage: { retentionMs: 16 * HOUR } };
  commit('billing', 'orders', 0);
  const first = new GroupActivity(journal, 0);
  first.log(settings, 0);
  first.note('billing');
  first.log(settings, 10 * HOUR);
  const isProtected = (nowMs, termStartMs) =>
    new GroupActivity(journal, termStartMs)
      .findProtected(settings, nowMs, (sinceMs) => nowMs - sinceMs)
      .has('billing');

  expect([isProtected(26 * HOUR, 0), isProtected(27 * HOUR, 0)]).toEqual([true, false]);
  expect(isProtected(100 * HOUR + MINUTE, 100 * HOUR)).toBe(true);
});

test('a topic that keeps losing messages has an event a minute, and no loss is left out', () => {
  const reports = new LossReports();
  const lose = (unread, nowMs) => {
    reports.add({ topic: 'clicks', cause: 'TopicRetention', unread, groups: [] });
    return reports.takeDue(nowMs)?.match(/\d+/)[0];
  };

  expect([lose(1, 0), lose(2, 1000), lose(3, 2000), reports.takeDue(MINUTE)]).toEqual([
    '1',
    undefined,
    undefined,
    "messages were deleted unread: 5 of topic clicks (no group), by the Topic's retention",
  ]);
});

test.each([
  { sizes: [800, 50, 1], usedShare: 0.901, taken: [50, 1] },
  { sizes: [800, 50, 1], usedShare: 0.925, taken: [1] },
  { sizes: [800, 50, 1], usedShare: 0.931, taken: [] },
  { sizes: [300, 290, 280, 10], usedShare: 0.901, taken: [10] },
])(
  'at $usedShare of the volume, of topics with $sizes MiB, $taken take sends',
  ({ sizes, usedShare, taken }) => {
    const limits = fillLimits(1000 * MIB, {}, 1000);
    const heavyBytes = findHeavyBytes(sizes.map((size) => size * MIB));

    expect(
      sizes.filter((size) => isLightEnough(size * MIB, heavyBytes, usedShare * 1000 * MIB, limits)),
    ).toEqual(taken);
  },
);

test('on a small volume, the largest message can be stored twice more after sends have stopped', () => {
  const { lightSend, release, unblock } = fillLimits(16 * MIB, {}, 2 * MIB);

  expect(Math.min(release - lightSend, unblock - release)).toBeGreaterThan(2 * MIB);
});
