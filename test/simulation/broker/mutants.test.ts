import { test } from 'vitest';
import { runMutant } from '../mutant.ts';
import { MUTANTS } from './mutants.ts';

const MAX_SEEDS = 3000;

test.for(Object.entries(MUTANTS))(
  '%s',
  { timeout: 300_000 },
  async ([, { breaks, edits, mix = {} }], { expect, signal }) => {
    const search = ['0', String(MAX_SEEDS), '--only', breaks, '--mix', JSON.stringify(mix)];

    const run = runMutant(edits, ['test/simulation/broker/main.ts', ...search], signal);

    await expect(run).rejects.toThrow(new RegExp(`Error: seed \\d+: ${breaks}: `));
  },
);
