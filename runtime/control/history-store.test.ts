import { expect, test } from 'vitest';
import { HISTORY_MS, HISTORY_STEP_MS, MAX_ENTRY_LENGTH } from './history.ts';
import { HistoryStore } from './history-store.ts';

const entry = (toMs, length = 4) => ({ fromMs: toMs - HISTORY_STEP_MS, toMs, data: 'A'.repeat(length) });
const keep = (store, nowMs, ...entries) => store.perform({ name: 'keepHistory', entries, nowMs });
const endsIn = (store) => store.perform({ name: 'listHistory' }).map(({ toMs }) => toMs);

test('it keeps the last hour of two, even of the longest entries', () => {
  const store = new HistoryStore();

  for (let ms = 0; ms <= 2 * HISTORY_MS; ms += HISTORY_STEP_MS) keep(store, ms, entry(ms, MAX_ENTRY_LENGTH));

  const ends = endsIn(store);
  expect([ends[0], ends.at(-1), ends.length]).toEqual([HISTORY_MS, 2 * HISTORY_MS, 721]);
});

test('entries that come late or twice are kept once, in order', () => {
  const store = new HistoryStore();

  keep(store, 30, entry(30), entry(10));
  keep(store, 30, entry(20), entry(30));

  expect(endsIn(store)).toEqual([10, 20, 30]);
  expect(store.perform({ name: 'readHistory', times: [20, 40] })).toEqual([entry(20)]);
});

test('at its bound in bytes it drops the oldest, and says so', () => {
  const store = new HistoryStore(() => 2500);

  expect(keep(store, 3, entry(2, 1000), entry(3, 1000))).toEqual({ isFull: false });
  expect(keep(store, 3, entry(1, 1000))).toEqual({ isFull: true });
  expect(endsIn(store)).toEqual([2, 3]);
});

test('the entries of a clock that was a day ahead go once it is put right', () => {
  const store = new HistoryStore();

  keep(store, 24 * HISTORY_MS, entry(24 * HISTORY_MS));
  keep(store, 5000, entry(5000));

  expect(endsIn(store)).toEqual([5000]);
});
