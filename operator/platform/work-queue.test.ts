import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { WorkQueue } from './work-queue.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function start(work: (key: string) => Promise<number | undefined>, concurrency = 2) {
  const runs: string[] = [];
  const queue = new WorkQueue<string>({
    identify: (key) => key,
    work: (key) => (runs.push(key), work(key)),
    onError: () => undefined,
    concurrency,
    backoff: { firstMs: 100, maxMs: 400 },
  });
  queue.start();
  return { queue, runs };
}

test('a key never runs twice at once, and what is added meanwhile runs once more', async () => {
  const gate = Promise.withResolvers<undefined>();
  const { queue, runs } = start(() => gate.promise);
  queue.add('a');
  await vi.advanceTimersByTimeAsync(0);

  for (const key of ['a', 'a', 'b', 'c']) queue.add(key);
  await vi.advanceTimersByTimeAsync(0);
  expect(runs).toEqual(['a', 'b']);

  gate.resolve(undefined);
  await vi.advanceTimersByTimeAsync(0);
  expect(runs).toEqual(['a', 'b', 'a', 'c']);
});

test('a key that keeps failing backs off and holds up no other', async () => {
  const { queue, runs } = start(
    async (key) => (key === 'bad' ? Promise.reject(new Error('no')) : undefined),
    1,
  );
  queue.add('bad');
  queue.add('good');

  await vi.advanceTimersByTimeAsync(700);

  expect(runs).toEqual(['bad', 'good', 'bad', 'bad', 'bad']);
});

test('a key runs again after the delay that it asks for, until the queue stops', async () => {
  const { queue, runs } = start(async () => 1000);
  queue.add('a');
  await vi.advanceTimersByTimeAsync(1500);

  await queue.stop();

  expect({ runs, timers: vi.getTimerCount() }).toEqual({ runs: ['a', 'a'], timers: 0 });
});
