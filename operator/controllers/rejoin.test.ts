import { expect, test } from 'vitest';
import { noteRemoval, planRejoins } from './rejoin.ts';

const removed = [
  { name: 's1', logOffsets: { s0: 100, s1: 70 } },
  { name: 's2', logOffsets: { s0: 50, s1: 40, s2: 30 } },
];
const listing = (topics) => ({
  declared: {},
  logOffset: 500,
  contents: { topics: Object.entries(topics).map(([name, createdAt]) => ({ name, createdAt })) },
});
const plan = (reports) =>
  Object.fromEntries(planRejoins(['s0', 's1', 's2'], removed, new Map(Object.entries(reports))));

test('each shard keeps what is older than its own removal, and two that come back do not vouch for each other', () => {
  expect(plan({ s0: listing({ old: 0, between: 60, young: 101 }), s1: listing({ deleted: 1 }) })).toEqual({
    s1: { removedAt: 70, topics: ['between', 'old'], groups: undefined },
    s2: { removedAt: 30, topics: ['old'], groups: undefined },
  });
});

test.each([{}, { s0: undefined }, { s0: { logOffset: 5 } }])(
  'nothing is dropped on the word of %o',
  (reports) => {
    expect(plan(reports)).toEqual({ s1: 'Waiting', s2: 'Waiting' });
  },
);

test('a master of 0.1.0 holds up no shard', () => {
  const old = { declared: {} };

  expect(plan({ s0: old })).toEqual({ s1: 'Done', s2: 'Done' });
  expect(
    noteRemoval(
      's1',
      new Map([
        ['s0', old],
        ['s1', listing({})],
      ]),
    ),
  ).toBeUndefined();
});
