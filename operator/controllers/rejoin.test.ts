import { expect, test } from 'vitest';
import { noteRemoval, planRejoins } from './rejoin.ts';

const removals = new Map([
  ['s1', { logOffsets: { s0: 100, s1: 70, s3: 100 } }],
  ['s2', { logOffsets: { s0: 50, s1: 40, s2: 30, s3: 50 } }],
]);
const listing = (created, deleted = {}) => ({
  declared: {},
  logOffset: 500,
  contents: {
    topics: Object.entries(created).map(([name, createdAt]) => ({ name, createdAt })),
    tombstones: Object.entries(deleted).map(([name, deletedAt]) => ({ kind: 'Topic', name, deletedAt })),
  },
});
const plan = (reports) => Object.fromEntries(planRejoins(removals, new Map(Object.entries(reports))));
const topics = (...names) => names.map((name) => ({ kind: 'Topic', name }));

test('each shard drops what was deleted after its own removal, even if the name is in use again', () => {
  const s0 = listing({ again: 120 }, { before: 50, between: 60, again: 110 });

  expect(plan({ s0, s1: listing({ between: 1 }, { other: 200 }) })).toEqual({
    s1: { removedAt: 70, deleted: topics('again') },
    s2: { removedAt: 30, deleted: topics('between', 'again') },
  });
});

test('nothing is dropped because a shard lacks it, as when that has lost its volumes', () => {
  expect(plan({ s0: listing({}) }).s1.deleted).toEqual([]);
});

test('a topic that was deleted on one shard and not on another stays', () => {
  expect(plan({ s0: listing({}, { here: 200, all: 200 }), s3: listing({ here: 1 }) }).s1.deleted).toEqual(
    topics('all'),
  );
});

test.each([{}, { s0: undefined }, { s0: { logOffset: 5 } }, { s0: listing({}), s3: undefined }])(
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
      new Map([
        ['s0', old],
        ['s1', listing({})],
      ]),
    ),
  ).toBeUndefined();
});
