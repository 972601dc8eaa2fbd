// node test/simulation/broker/main.ts FIRST_SEED [COUNT] [--transcript]
// It prints what the seeds reached, or exits with 1 at the first broken promise.
import { parseArgs } from 'node:util';
import { simulateMany } from './simulate.ts';

const { positionals, values } = parseArgs({
  allowPositionals: true,
  options: { transcript: { type: 'boolean' } },
});
const [firstSeed = 0, count = 1] = positionals.map(Number);
if (!Number.isSafeInteger(firstSeed) || !Number.isSafeInteger(count) || count < 1)
  throw new Error('give the first seed and the number of seeds as whole numbers');
console.log(await simulateMany(firstSeed, count, { print: values.transcript ? console.log : undefined }));
