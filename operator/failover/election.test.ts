import { expect, test } from 'vitest';
import { rankForPromotion } from './election.ts';

test('a forced promotion takes the longest log, unless that gives no state', () => {
  const logs = [
    { name: 'stateless', lastEpoch: 3, endOffset: 900, logDefect: 'NoState' },
    { name: 'older', lastEpoch: 2, endOffset: 800 },
    { name: 'shorter', lastEpoch: 3, endOffset: 500 },
    { name: 'damaged', lastEpoch: 3, endOffset: 700, logDefect: 'MissingStart' },
  ];

  expect(rankForPromotion(logs).map(({ name }) => name)).toEqual([
    'damaged',
    'shorter',
    'older',
    'stateless',
  ]);
});
