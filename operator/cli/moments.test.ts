import { expect, test } from 'vitest';
import { readMomentMs } from './moments.ts';

const NOW_MS = new Date(2030, 0, 31, 0, 10).getTime();

test.each([
  ['10m', 600_000],
  ['0s', 0],
  ['0:05', 300_000],
  ['23:50:30', 1_170_000],
  ['2030-01-31 00:09', 60_000],
  [new Date(NOW_MS - 1500).toISOString(), 1500],
])('%s is %d ms ago', (text, agoMs) => {
  expect(NOW_MS - readMomentMs('--at', text, NOW_MS)).toBe(agoMs);
});

test.each(['', '10', '-5m', 'yesterday', '25:00', '2030-13-01T00:00', '9999999999999d'])(
  '"%s" is refused',
  (text) => {
    expect(() => readMomentMs('--since', text, NOW_MS)).toThrow('--since: write a duration ago such as 10m');
  },
);

test('a time in the future is refused with the present one', () => {
  expect(() => readMomentMs('--at', '00:15', NOW_MS)).toThrow('00:15:00 is in the future; it is 00:10:00');
});
