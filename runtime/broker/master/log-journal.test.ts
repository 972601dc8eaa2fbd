import { afterEach, expect, test, vi } from 'vitest';
import { applyChange } from '../state/changes.ts';
import { DEFAULT_GROUP_SETTINGS, emptyState } from '../model/shard-state.ts';
import { encodeState } from '../state/snapshot.ts';
import { LogJournal } from './log-journal.ts';
import type { BrokerParts } from './master-parts.ts';

afterEach(() => vi.useRealTimers());

test('a state that has shrunk has room to spare again, though nothing is added to it', () => {
  vi.useFakeTimers({ toFake: ['performance'] });
  const state = emptyState();
  for (let at = 0; at < 100; at++)
    applyChange(state, { kind: 'group', name: `group-${at}`, settings: DEFAULT_GROUP_SETTINGS });
  const journal = new LogJournal({
    store: { state, usedBytes: 0, freeBytes: 2 ** 30, volume: { reserveBytes: 0 } },
    memory: { state: encodeState(state).length * 1.5 },
    settings: () => ({ storage: { sizeBytes: 2 ** 30 } }),
  } as unknown as BrokerParts);
  expect(journal.hasStateToSpare).toBe(false);

  journal.state.groups.clear();
  vi.advanceTimersByTime(11_000);

  expect(journal.hasStateToSpare).toBe(true);
});
