import { expect, test } from 'vitest';
import { memoryJournal } from '../../../test/support/memory-journal.ts';

test("one connection's retries and commits do not wait for a flood of another's", async () => {
  const { journal } = memoryJournal(() => 0);
  const [hog, other] = [{}, {}];
  const served = [];
  const move = (connection) => journal.move(async () => served.push(connection), connection);

  await Promise.all([...Array.from({ length: 1000 }, () => move(hog)), move(other)]);

  expect(served).toHaveLength(1001);
  expect(served.indexOf(other)).toBeLessThanOrEqual(4);
});
