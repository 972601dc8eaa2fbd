import { expect, test, vi } from 'vitest';
import { IdleWatch } from './idle-watch.ts';

/** Returns the second at which the connection is closed, if that is within an hour. */
function secondOfClose(stateAt) {
  const [watch, destroy] = [new IdleWatch(), vi.fn()];
  for (let second = 0; second < 3600; second += 10) {
    const { isAnswering = false, ...socket } = stateAt(second);
    watch.look({ bytesRead: 0, bytesWritten: 0, writableLength: 0, destroy, ...socket }, isAnswering);
    if (destroy.mock.calls.length > 0) return second;
  }
  return undefined;
}

test.each([
  { when: 'does nothing', stateAt: () => ({}), second: 630 },
  { when: 'sends for 100 s', stateAt: (at) => ({ bytesRead: Math.min(at, 100) }), second: 730 },
  { when: 'is answered at 100 s', stateAt: (at) => ({ bytesWritten: at < 100 ? 0 : 9 }), second: 730 },
  { when: 'waits for an answer', stateAt: () => ({ isAnswering: true }), second: undefined },
  { when: 'has yet to read its answer', stateAt: () => ({ writableLength: 1 }), second: undefined },
])('a connection that $when is closed at second $second', ({ stateAt, second }) => {
  expect(secondOfClose(stateAt)).toBe(second);
});
