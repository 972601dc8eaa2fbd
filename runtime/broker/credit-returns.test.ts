import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { delayCreditReturns } from './credit-returns.ts';

const sent = (bytes: number) => ({ type: 'sent', connection: 1, bytes }) as const;

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

test('credit goes with the next request, and ahead of it', () => {
  const submitted = vi.fn();
  const submit = delayCreditReturns(submitted);
  const [closed, memory] = [{ type: 'closed', connection: 1 } as const, new ArrayBuffer(1)];
  submit(sent(1));
  submit(sent(2));
  expect(submitted).not.toHaveBeenCalled();

  submit(closed, memory);

  expect(submitted.mock.calls).toEqual([[sent(1)], [sent(2)], [closed, memory]]);
});

test('credit that no request follows goes by itself, every time', () => {
  const submitted = vi.fn();
  const submit = delayCreditReturns(submitted);

  for (const bytes of [1, 2]) {
    vi.advanceTimersByTime(1000);
    submit(sent(bytes));
    vi.advanceTimersByTime(2);
    expect(submitted).toHaveBeenLastCalledWith(sent(bytes));
  }
});
