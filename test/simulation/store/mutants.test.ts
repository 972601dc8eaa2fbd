import { test } from 'vitest';
import { hunt } from '../mutant.ts';
import { MUTANTS } from './mutants.ts';

test.for(Object.entries(MUTANTS))('%s', { timeout: 300_000 }, async ([, mutant], { expect, signal }) => {
  const search = hunt('store', mutant, signal);

  await expect(search).rejects.toThrow(new RegExp(`Error: seed \\d+: ${mutant.breaks}: `));
});
