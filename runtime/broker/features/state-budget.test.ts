import { describe, expect, test } from 'vitest';
import type { Change } from '../model/changes.ts';
import { planMemory } from '../model/memory-plan.ts';
import { DEFAULT_GROUP_SETTINGS, emptyState } from '../model/shard-state.ts';
import { withQueues } from '../model/topic-settings.ts';
import { applyChange } from '../state/changes.ts';
import { encodeState } from '../state/snapshot.ts';
import { Ownership } from './ownership.ts';
import { StateBudget } from './state-budget.ts';
import { LEASE_BYTES, holdersOfTransaction, transactionBytes } from './state-usage.ts';

const MAX_BYTES = 1_000_000;

function setUp(maxBytes = MAX_BYTES, state = emptyState<'Appended'>()) {
  const budget = new StateBudget(state, maxBytes);
  const record = (change: Change) => budget.countChange(change, () => applyChange(state, change));
  let next = state.preparedMessages.size;

  function open(producerGroup, topicId = 0, user = 'shop') {
    const id = next++;
    const prepared = {
      id,
      producerGroup,
      topicId,
      user,
      dueMs: 0,
      storedAtMs: 0,
      checks: 0,
      offset: 0,
      size: 0,
    };
    if (!budget.allows(transactionBytes(prepared), { of: 'transactions', ...holdersOfTransaction(prepared) }))
      return false;
    budget.countTransaction(id, () => state.preparedMessages.set(id, prepared));
    return true;
  }

  function lease(group, topic = 'orders') {
    if (!budget.allows(LEASE_BYTES, { of: 'leases', group, topic })) return false;
    const offset = next++;
    const leases = [
      { offset, untilMs: 1.8e12, forMs: 30_000, attempts: 1, isUnconfirmed: true, receipt: 2 ** 40 },
    ];
    record({ kind: 'pop', group, topic, queueId: offset % 8, next: offset + 1, leases });
    return true;
  }
  return { state, budget, record, open, lease };
}

/** Returns how many were taken before the first refusal. */
function fill(take) {
  let count = 0;
  while (take(count)) count++;
  return count;
}

describe('a holder at its limit stops no other', () => {
  test.each([
    ['producer group', () => ['hog'], ['other'], 'the producer group "hog"'],
    ['topic', (at) => [`group-${at}`], ['other', 1], 'the topic "orders"'],
    ['user', (at) => [`group-${at}`, at], ['other', 1, 'billing'], 'the user "shop"'],
  ])('the transactions of one %s', (_, hog, other, culprit) => {
    const { budget, record, open, lease } = setUp();
    record({ kind: 'topic', name: 'orders', settings: withQueues(1) });

    fill((at) => open(...(hog(at) as [string])));

    expect(budget.describeShortage()).toContain(`more transactions of ${culprit} are refused`);
    expect(fill(() => open(...(other as [string])))).toBeGreaterThan(40);
    expect(fill(() => lease('billing')) * LEASE_BYTES).toBeGreaterThan(MAX_BYTES * 0.15);
  });

  test('the leases of one group', () => {
    const { lease } = setUp();

    fill(() => lease('hog'));

    expect(fill(() => lease('billing'))).toBeGreaterThan(100);
  });

  test('the groups of one user, who may have 10,000', () => {
    const { budget, record } = setUp(Infinity);

    const count = fill((at) => {
      if (!budget.allows(1, { of: 'groupCount', user: 'shop' })) return false;
      record({ kind: 'group', name: `g${at}`, settings: DEFAULT_GROUP_SETTINGS, creator: 'shop' });
      return true;
    });

    expect(count).toBe(10_000);
    expect(() => budget.check(1, { of: 'groupCount', user: 'shop' })).toThrow(
      'more groups of the user "shop"',
    );
    expect(budget.allows(1, { of: 'groupCount', user: 'billing' })).toBe(true);
    expect(budget.allows(1, { of: 'groupCount' })).toBe(true);
  });
});

test('with no memory limit, one holder can have the 24 MiB that release 0.1 allows', () => {
  const PARTS = ['topics', 'groups', 'subscriptions', 'offsets', 'leases', 'members', 'locks'] as const;
  const promisedBytes = 24 * 2 ** 20;
  const { budget, open } = setUp(planMemory(undefined).state);
  expect(PARTS.filter((of) => !budget.allows(promisedBytes, { of }))).toEqual([]);

  fill(() => open('p'.repeat(120)));

  expect(budget.usedBytes).toBeGreaterThan(promisedBytes);
  expect(budget.describeShortage()).toMatch(/end or delete some$/);
});

test('a state that is over its budget leaves consumers their share, and has room again once it shrinks', () => {
  const before = setUp(4 * MAX_BYTES);
  fill(() => before.open('hog'));
  const { state, budget, record, open, lease } = setUp(MAX_BYTES, before.state);
  expect(budget.usedBytes).toBeGreaterThan(MAX_BYTES);

  expect(open('hog')).toBe(false);
  expect(fill(() => lease('billing'))).toBeGreaterThan(1000);
  expect(budget.hasLeasesToSpare).toBe(false);

  for (const id of state.preparedMessages.keys()) record({ kind: 'rolledBack', id });
  expect(budget.hasLeasesToSpare).toBe(true);
  expect(budget.describeShortage()).toBeUndefined();
});

test('the count follows every kind of change, and is close to the size of a snapshot', () => {
  const { state, budget, record, open, lease } = setUp();
  const recount = () => new StateBudget(state, MAX_BYTES).usedBytes;
  const filters = [{ language: 'Sql', expression: 'a > 1', member: 'one', version: 1 }] as const;
  const [group, topic] = ['billing', 'orders'];
  for (let at = 0; at < 50; at++) {
    record({ kind: 'topic', name: `t${at}`, settings: withQueues(8), creator: 'shop' });
    record({ kind: 'subscription', group: `g${at}`, topic: `t${at}`, offsets: { 0: 123_456, 1: 123_456 } });
    expect([open('shop'), lease(group)]).toEqual([true, true]);
  }
  expect(budget.usedBytes / encodeState(state).length).toBeCloseTo(1.1, 0);

  const changes: Change[] = [
    { kind: 'topic', name: topic, settings: withQueues(8) },
    { kind: 'topic', name: topic, settings: withQueues(16) },
    { kind: 'topic', name: '%RETRY%billing', settings: withQueues(1) },
    { kind: 'source', topic: '%RETRY%billing', source: topic },
    { kind: 'joined', group: 'new', clientId: 'one' },
    { kind: 'joined', group, clientId: 'one' },
    { kind: 'left', group: 'new', clientId: 'one' },
    { kind: 'subscription', group, topic, mode: 'Shared', filters, locks: { 9: 'one' } },
    { kind: 'pop', group, topic, queueId: 1, done: [1] },
    { kind: 'subscription', group, topic, resets: { 3: 0 }, locks: { 9: null } },
    { kind: 'subscription', group, topic, offsets: { 3: 5, 5: 5 } },
    { kind: 'group', name: group, settings: DEFAULT_GROUP_SETTINGS },
    { kind: 'rolledBack', id: 0 },
    { kind: 'topicDeleted', name: 't1' },
    { kind: 'groupDeleted', name: group },
  ];
  for (const change of changes) {
    record(change);
    expect(budget.usedBytes, JSON.stringify(change)).toBe(recount());
  }
});

describe('between tenants', () => {
  const mayOpen = (budget, user) =>
    budget.allows(200, {
      of: 'transactions',
      ...holdersOfTransaction({ producerGroup: 'orders', topicId: 0, user }),
    });

  test("the name of another's producer group or topic takes nothing from it, and more users win nothing", () => {
    const { budget, open } = setUp();

    while (mayOpen(budget, 'billing/one')) open('orders', 0, 'billing/one');

    expect([mayOpen(budget, 'billing/two'), mayOpen(budget, 'shop/app')]).toEqual([false, true]);
  });

  test("a borrower's declared groups cannot take the room of the lender's on the same topic", () => {
    const { budget, record } = setUp();
    const tenants = ['shop', 'billing'].map((name) => ({ name, topics: [], groups: [`${name}-*`] }));
    const mayLease = (group) => budget.allows(LEASE_BYTES, { of: 'leases', group, topic: 'orders' });
    record({ kind: 'topic', name: 'orders', settings: withQueues(1) });
    const leases = Array.from({ length: 10 }, (_, offset) => ({ offset, untilMs: 0, attempts: 1 }));
    for (let at = 0; mayLease('billing-new'); at++) {
      record({ kind: 'group', name: `billing-${at}`, settings: DEFAULT_GROUP_SETTINGS });
      record({ kind: 'pop', group: `billing-${at}`, topic: 'orders', queueId: 0, next: 10, leases });
    }
    expect(mayLease('shop-mail')).toBe(false);

    budget.assign(new Ownership({ users: [], tenants } as never));

    expect([mayLease('billing-new'), mayLease('shop-mail')]).toEqual([false, true]);
  });
});
