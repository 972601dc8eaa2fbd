import { expect, test } from 'vitest';
import { HISTORY_MS, HISTORY_STEP_MS } from '../../runtime/control/history.ts';
import { HistoryStore } from '../../runtime/control/history-store.ts';
import { keeperOf } from '../../test/support/history.ts';
import { refill } from './history-copies.ts';

const HOUR = Array.from({ length: HISTORY_MS / HISTORY_STEP_MS }, (_, at) => ({
  fromMs: at * HISTORY_STEP_MS,
  toMs: (at + 1) * HISTORY_STEP_MS,
  data: btoa(String(at).padStart(600)),
}));
const now = () => HISTORY_MS;

function having(entries, maxBytes?) {
  const store = new HistoryStore(maxBytes);
  store.perform({ name: 'keepHistory', entries, nowMs: now() });
  return keeperOf(store);
}
const entriesOf = (keeper) => keeper.command({ name: 'readHistory', times: HOUR.map(({ toMs }) => toMs) });
const countOf = (keeper, name) => keeper.commands.filter((it) => it.name === name).length;

test('keepers with different parts of the hour all end with the whole of it', async () => {
  const keepers = [having([]), having(HOUR.slice(0, 400)), having(HOUR.slice(300))];

  expect(await refill(keepers, now)).toBe(true);

  for (const keeper of keepers) expect(await entriesOf(keeper)).toEqual(HOUR);
});

test('a new operator with little room reads only the latest page', async () => {
  const [operator, ...members] = [having([], () => 10_000), having(HOUR), having(HOUR)];

  await refill([operator, ...members], now);

  expect(members.map((it) => countOf(it, 'readHistory') + countOf(it, 'keepHistory'))).toEqual([1, 0]);
  expect(await entriesOf(operator)).toEqual(HOUR.slice(-10));
});

test.each(['listHistory', 'readHistory'])('a member that fails at %s holds up no other', async (name) => {
  const [dying, fresh] = [having(HOUR), having([])];
  const failing = {
    command: (it) => (it.name === name ? Promise.reject(new Error('gone')) : dying.command(it)),
  };

  expect(await refill([failing, having(HOUR), fresh], now)).toBe(false);

  expect(await entriesOf(fresh)).toEqual(HOUR);
});
