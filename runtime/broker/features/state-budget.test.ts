import { expect, test } from 'vitest';
import { DEFAULT_GROUP_SETTINGS, emptyState } from '../model/shard-state.ts';
import { applyChange } from '../state/changes.ts';
import { encodeState } from '../state/snapshot.ts';
import { StateBudget } from './state-budget.ts';

test('a state that has shrunk has room to spare again, though nothing is added to it', () => {
  const state = emptyState();
  for (let at = 0; at < 100; at++)
    applyChange(state, { kind: 'group', name: `group-${at}`, settings: DEFAULT_GROUP_SETTINGS });
  const { length } = encodeState(state);
  const budget = new StateBudget(state, length, length * 1.5);
  expect(budget.hasRoomToSpare(0)).toBe(false);

  state.groups.clear();

  expect(budget.hasRoomToSpare(11_000)).toBe(true);
});
