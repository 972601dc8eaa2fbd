import { expect, test } from 'vitest';
import { toSelector } from '../filter/selectors.ts';
import { DEFAULT_GROUP_SETTINGS } from '../state/shard-state.ts';
import { GroupSubscriptions, HEARD_WITHIN_MS } from './group-subscriptions.ts';

const tags = (expression: string) => toSelector({ language: 'Tag', expression });
const on = (topic: string, expression = '*') => ({ ...tags(expression), topic, version: 1 });
const LATER_MS = HEARD_WITHIN_MS + 1;

function inheriting(expression: string) {
  const filters = [{ language: 'Tag', expression, member: 'old', version: 1 }] as const;
  const readings = new Map([['orders', { filters, offsets: {}, resets: {}, locks: {} }]]);
  const members = new Set(['old']);
  return new GroupSubscriptions(0, {
    name: 'g',
    settings: DEFAULT_GROUP_SETTINGS,
    readings,
    members,
    expired: 0,
  });
}

test('a consumer that died counts until it is no member', () => {
  const group = new GroupSubscriptions(0);
  group.ask('dead', 'orders', tags('a'), 0);
  group.ask('alive', 'orders', tags('b'), 0);

  group.expire(new Set(['dead', 'alive']), LATER_MS);
  expect(group.conflict).toContain('"dead"');
  group.expire(new Set(['alive']), LATER_MS);
  expect(group.conflict).toBeUndefined();
});

test.for([
  ['says another', (group) => group.list('old', [on('orders', 'b')], false, 1)],
  ['pops with another', (group) => group.ask('old', 'orders', tags('b'), 1)],
  ['leaves', (group) => group.remove('old', 1)],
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
