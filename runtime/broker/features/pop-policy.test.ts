import { expect, test } from 'vitest';
import { DEFAULT_GROUP_SETTINGS } from '../model/shard-state.ts';
import { type Candidate, messageGroupOf, orderKeyOf, scan } from './pop-policy.ts';

test.for([
  [{}, ['k', undefined]],
  [{ isOrdered: true }, ['k', '']],
  [{ isUnordered: true }, [undefined, undefined]],
] as const)(
  'with %o, a message with a message group and one with none have the keys %o',
  ([settings, keys]) => {
    const keyOf = (properties: string) =>
      orderKeyOf({ ...DEFAULT_GROUP_SETTINGS, ...settings }, messageGroupOf(properties));

    expect(['__SHARDINGKEY\u0001k\u0002', ''].map(keyOf)).toEqual(keys);
  },
);

test('messages pass one that waits, which gets a bookmark if the state has no room for its lease', () => {
  const candidates = ['k', 'k', undefined, undefined].map((key): Candidate => ({
    verdict: 'Deliver',
    key,
    messageGroup: key ?? '',
  }));
  const lease = (mayPark: boolean) => {
    const progress = { next: 0, leases: [], bookmarks: new Map() };
    const { taken, bookmarks } = scan(progress, 0, candidates, { maxCount: 10, maxLeases: 10, mayPark });
    return [taken.map(({ offset, isDelivered }) => [offset, isDelivered]), [...bookmarks]];
  };

  expect(lease(true)).toEqual([
    [
      [0, true],
      [1, false],
      [2, true],
      [3, true],
    ],
    [],
  ]);
  expect(lease(false)).toEqual([
    [
      [0, true],
      [2, true],
      [3, true],
    ],
    [['k', 1]],
  ]);
});
