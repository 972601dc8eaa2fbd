import { expect, test } from 'vitest';
import { playMany } from '../seeds.ts';
import { simulate } from './simulate.ts';

test(
  'random seeds keep every promise, and reach all that they are meant to',
  { timeout: 120_000 },
  async () => {
    const totals = await playMany(simulate, 0, 100);

    expect(Object.entries(totals).filter(([, count]) => count === 0)).toEqual([]);
  },
);

test('a seed replays exactly', async () => {
  const transcribe = async (seed) => {
    const lines = [];
    await simulate(seed, { print: (line) => lines.push(line) });
    return lines.join('\n');
  };
  const [first, other] = [await transcribe(1000), await transcribe(1001)];

  expect(await transcribe(1000)).toBe(first);
  expect(other).not.toBe(first);
});
