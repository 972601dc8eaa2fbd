import { getHeapStatistics } from 'node:v8';
import { expect, onTestFinished, test, vi } from 'vitest';
import { shrinkAfterBursts } from './heap-growth.ts';

const MIB = 1024 * 1024;

function measure(): number {
  return getHeapStatistics().total_physical_size;
}

test('an idle thread gives back the heap that a burst took', () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  shrinkAfterBursts();
  vi.advanceTimersToNextTimer();
  const settled = measure();
  const burst = Array.from({ length: 1_000_000 }, (_, at) => ({ at }));
  expect(measure()).toBeGreaterThan(settled + 32 * MIB);
  burst.length = 0;

  vi.advanceTimersToNextTimer();

  expect(measure()).toBeLessThan(settled + 16 * MIB);
});
