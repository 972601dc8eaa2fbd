import { expect, test } from 'vitest';
import { simulate, simulateMany } from './simulate.ts';

test(
  'random seeds keep every promise, and reach all that they are meant to',
  { timeout: 300_000 },
  async () => {
    const { asyncLosses: _, ...totals } = await simulateMany(0, 200);

    expect(Object.entries(totals).filter(([, count]) => count === 0)).toEqual([]);
  },
);

test('Async mode loses only what a master had not copied when it failed', async () => {
  const mix = {
    mode: 'Async',
    members: ['a', 'b', 'c'],
    minInSync: 2,
    faults: ['isolation'],
    faultMs: [6000],
  };

  const { asyncLosses } = await simulateMany(0, 30, { mix });

  expect(asyncLosses).toBeGreaterThan(0);
});

test('a seed replays exactly, whatever ran before it', async () => {
  const transcribe = async (seed) => {
    const lines = [];
    const { steps } = await simulate(seed, { print: (line) => lines.push(line) });
    return `${lines.join('\n')}\n${steps}`;
  };
  const seeds = Array.from({ length: 25 }, (_, at) => 1000 + at);
  const transcripts = new Map();
  for (const seed of seeds) transcripts.set(seed, await transcribe(seed));

  for (const seed of seeds.toReversed()) expect(await transcribe(seed)).toBe(transcripts.get(seed));
  expect(new Set(transcripts.values()).size).toBe(seeds.length);
});
