import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { LateCalls } from './late-calls.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function readAfterPause(pauseMs) {
  const tickets: number[] = [];
  const calls = new LateCalls(({ ticket }) => tickets.push(ticket));
  calls.setPaused(true);
  vi.advanceTimersByTime(pauseMs);
  calls.setPaused(true);
  calls.setPaused(false);
  for (const ticket of [1, 2, 3]) calls.submit({ ticket, outlivesConnection: ticket === 2 } as never);
  return { calls, tickets };
}

test('calls that are read after a short pause go on at once', () => {
  expect(readAfterPause(100).tickets).toEqual([1, 2, 3]);
});

test('a client that still waits after a long pause has its calls carried out in order', () => {
  const { calls, tickets } = readAfterPause(60_000);
  expect(tickets).toEqual([]);

  vi.runAllTimers();
  calls.submit({ ticket: 4 } as never);

  expect(tickets).toEqual([1, 2, 3, 4]);
});

test('a client that closed during a long pause has only its one-way calls carried out', () => {
  const { calls, tickets } = readAfterPause(3000);

  calls.close();
  vi.runAllTimers();

  expect(tickets).toEqual([2]);
});
