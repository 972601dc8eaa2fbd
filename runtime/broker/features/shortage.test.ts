import { expect, test } from 'vitest';
import { Shortage } from './shortage.ts';

function setUp() {
  const shortage = new Shortage();
  const isStuckAt = (seconds, usedBytes, logEnd = 0) => {
    shortage.note({ isShort: usedBytes > 850, usedBytes, logEnd }, 1000 * seconds);
    return shortage.isStuck(1000 * seconds);
  };
  return { shortage, isStuckAt };
}

test('a volume is stuck once it has been short for five seconds on end', () => {
  const { isStuckAt } = setUp();

  const answers = [isStuckAt(0, 900), isStuckAt(3, 800), isStuckAt(4, 900), isStuckAt(8, 900)];

  expect([...answers, isStuckAt(9, 900)]).toEqual([false, false, false, false, true]);
});

test('no more is dropped while the store frees nothing, though new sends may hide what it frees', () => {
  const { shortage, isStuckAt } = setUp();
  isStuckAt(0, 900);

  shortage.noteDropped(30);

  expect([isStuckAt(6, 900), isStuckAt(600, 905, 5), isStuckAt(601, 905, 15)]).toEqual([false, false, false]);
  expect(isStuckAt(602, 905, 25)).toBe(true);
});
