import { expect, test } from 'vitest';
import { simulateMany } from './random-faults.ts';

const RUNS = 1000;

test(`${RUNS} seeds of random faults break no promise`, { timeout: 300_000 }, () => {
  const { acknowledged, unattended, elections, forced, backfills, trims } = simulateMany(0, RUNS);

  // A simulation in which nothing happens would pass too.
  expect(acknowledged / RUNS).toBeGreaterThan(5);
  expect(unattended / RUNS).toBeGreaterThan(0.4);
  expect(elections / RUNS).toBeGreaterThan(2);
  expect(trims / RUNS).toBeGreaterThan(0.2);
  expect(backfills / RUNS).toBeGreaterThan(0.1);
  expect(forced / RUNS).toBeLessThan(0.02);
});
