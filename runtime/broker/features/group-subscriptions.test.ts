import { expect, test } from 'vitest';
import { toSelector } from '../filter/selectors.ts';
import { GroupSubscriptions, HEARD_WITHIN_MS } from './group-subscriptions.ts';

const tags = (expression: string) => toSelector({ language: 'Tag', expression });
const on = (topic: string, expression = '*') => ({ ...tags(expression), topic, version: 1 });
const LATER_MS = HEARD_WITHIN_MS + 1;

function inheriting(expression: string) {
  const filters = [{ language: 'Tag', expression, member: 'old', version: 1 }] as const;
  const subscriptions = new Map([['orders', { filters, offsets: {}, resets: {}, locks: {} }]]);
  const members = new Set(['old']);
  return new GroupSubscriptions(0, { subscriptions, members });
}

test('a consumer that died counts until it is no member, and for a while after', () => {
  const group = new GroupSubscriptions(0);
  group.ask('dead', 'orders', tags('a'), 0);
  group.ask('alive', 'orders', tags('b'), 0);

  group.expire(new Set(['dead', 'alive']), LATER_MS);
  expect(group.conflict).toContain('"dead"');
  group.expire(new Set(['alive']), LATER_MS);
  expect(group.conflict).toContain('"dead" has left lately');
  group.expire(new Set(['alive']), 2 * LATER_MS);
  expect(group.conflict).toBeUndefined();
});

/** The member `gone` leaves after it has been beside `stays` for `lastedMs`. */
function afterLeaving(ofGone: string, ofStays: string, lastedMs = 0) {
  const group = new GroupSubscriptions(0);
  group.list('gone', [on('orders', ofGone)], false, 0);
  group.list('stays', [on('orders', ofStays)], false, 0);
  group.expire(undefined, 0);
  group.remove('gone', lastedMs);
  const tick = (nowMs: number) =>
    group.expire(new Set(['stays', 'back']), nowMs).map(({ filter }) => filter.member);
  const verdict = (tag: string) =>
    group.classifier('stays', 'orders', tags(ofStays))?.(`TAGS\u0001${tag}\u0002`);
  return { group, tick, verdict };
}

test.for([
  [1000, 35_000],
  [120_000, 120_000],
  [86_400_000, 600_000],
] as const)('after a conflict of %d ms, messages wait %d ms for a member that left', ([lastedMs, waitMs]) => {
  const { tick, verdict } = afterLeaving('a', 'b', lastedMs);

  expect([tick(lastedMs + waitMs - 1), verdict('a'), verdict('c')]).toEqual([[], 'ForOther', 'Skip']);
  expect([tick(lastedMs + waitMs), verdict('a')]).toEqual([['gone'], 'Skip']);
  expect(tick(lastedMs + waitMs + 1)).toEqual([]);
});

test('a member that comes back under a new id loses nothing, and nothing is reported as skipped', () => {
  const { group, tick, verdict } = afterLeaving('a', 'b');

  group.list('back', [on('orders', 'a')], false, 1);

  expect([tick(LATER_MS), verdict('a')]).toEqual([[], 'ForOther']);
});

test('a member that comes back under its id with another filter is not waited for', () => {
  const { group, verdict } = afterLeaving('a', 'b');

  group.list('gone', [on('orders', 'b')], false, 1);

  expect([group.conflict, verdict('a')]).toEqual([undefined, 'Skip']);
});

test.for(['a', 'b || a', '*'])('a deploy from the tag a to %s ends with its last old member', (wider) => {
  const { group, tick } = afterLeaving('a', wider);

  expect([group.conflict, tick(LATER_MS)]).toEqual([undefined, []]);
});

test('a filter that changes between two runs of a group holds nothing', () => {
  const group = new GroupSubscriptions(0);
  group.list('old', [on('orders', 'a')], false, 0);
  group.expire(undefined, 0);
  group.remove('old', 1);

  group.list('new', [on('orders', 'b')], false, 2);

  expect(group.conflict).toBeUndefined();
});

test.for([
  ['says another', (group) => group.list('old', [on('orders', 'b')], false, 1)],
  ['pops with another', (group) => group.ask('old', 'orders', tags('b'), 1)],
  ['is gone for good', (group) => (group.remove('old', 1), group.expire(new Set(['new']), LATER_MS))],
  ['stays silent', (group) => group.expire(new Set(['new']), LATER_MS)],
] as [string, (group: GroupSubscriptions) => void][])(
  "the filter of an earlier master's member counts until that member %s",
  ([, act]) => {
    const group = inheriting('a');
    group.list('new', [on('orders', 'b')], false, 0);
    expect(group.conflict).toContain('"old" subscribes to orders with the tags "a"');

    act(group);

    expect(group.conflict).toBeUndefined();
  },
);

test('consumers that list no topics are compared once they have had time to name them all', () => {
  const group = new GroupSubscriptions(0);
  group.ask('one', 'orders', tags('*'), 0);
  group.ask('other', 'stock', tags('*'), 0);
  expect(group.conflict).toBeUndefined();

  group.expire(new Set(['one', 'other']), LATER_MS);

  expect(group.conflict).toBe(
    '"one" subscribes to orders with the tags "*", but "other" subscribes to stock with the tags "*" and not to orders',
  );
});

test('a heartbeat that repeats old settings does not undo the filter of a later pop, nor ask for a record', () => {
  const group = new GroupSubscriptions(0);
  group.list('one', [on('orders', 'a')], false, 0);
  group.ask('one', 'orders', tags('b'), 1);
  group.isUnlogged = false;

  group.list('one', [{ ...on('orders', 'a'), version: 2 }], false, 2);

  expect([group.inUse.get('orders'), group.isUnlogged]).toMatchObject([[{ expression: 'b' }], false]);
});
