import { expect, test } from 'vitest';
import { DEFAULT_GROUP_SETTINGS } from '../model/shard-state.ts';
import { type Candidate, leaseNew, orderKeyOf } from './pop-policy.ts';

test.for([
  [{}, ['k', undefined]],
  [{ isOrdered: true }, ['k', '']],
  [{ isUnordered: true }, [undefined, undefined]],
] as const)(
  'with %o, a message with a message group and one with none have the keys %o',
  ([settings, keys]) => {
    const keyOf = (properties: string) => orderKeyOf({ ...DEFAULT_GROUP_SETTINGS, ...settings }, properties);

    expect(['__SHARDINGKEY\u0001k\u0002', ''].map(keyOf)).toEqual(keys);
  },
);

test('messages pass one that waits, unless the state has no room for that', () => {
  const candidates = ['k', 'k', undefined, undefined].map((key): Candidate => ({ verdict: 'Deliver', key }));
  const lease = (mayOvertake: boolean) => {
    const { leases, isBlocked } = leaseNew({ next: 0, leases: [] }, candidates, 10, 1, mayOvertake);
    return [leases.map(({ attempts }) => attempts), isBlocked];
  };

  expect(lease(true)).toEqual([[1, 0, 1, 1], false]);
  expect(lease(false)).toEqual([[1], true]);
});
