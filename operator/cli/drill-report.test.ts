import { expect, test } from 'vitest';
import { judgeDrill } from './drill-report.ts';

test('a drill counts what is lost, stored twice and out of order, and the longest gap', () => {
  const attempts = [0, 1, 2, 2, 3].map((number, at) => ({
    number,
    isAcknowledged: at !== 2,
    atMs: at * 100,
  }));

  expect(judgeDrill(attempts, [0, 2, 2, 1])).toEqual({
    acknowledged: 4,
    failed: 1,
    lost: 1,
    duplicated: 1,
    reordered: 1,
    outageMs: 200,
  });
});
