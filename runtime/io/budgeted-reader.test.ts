import { PassThrough } from 'node:stream';
import { setImmediate } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { BudgetedReader } from './budgeted-reader.ts';

test('what is read right after a long pause counts as that old, and what comes later does not', async () => {
  let nowMs = 0;
  vi.spyOn(performance, 'now').mockImplementation(() => nowMs);
  onTestFinished(() => void vi.restoreAllMocks());
  const socket = new PassThrough();
  const reader = new BudgetedReader(socket as never);
  const ages: (number | undefined)[] = [];
  reader.start(() => ages.push(reader.unreadMs));
  const readAfter = async (pauseMs, isPaused) => {
    reader.setPaused(isPaused);
    nowMs += pauseMs;
    reader.setPaused(false);
    socket.write('request');
    await setImmediate();
    await setImmediate();
  };

  await readAfter(3000, true);
  await readAfter(10, true);
  await readAfter(200, false);
  await readAfter(10, true);

  expect(ages).toEqual([3000, 3000, undefined, undefined]);
});
