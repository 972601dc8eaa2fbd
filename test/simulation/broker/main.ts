// node test/simulation/broker/main.ts FIRST_SEED [COUNT] prints what the seeds reached, or exits with 1 at the first
// broken promise. With --transcript it prints all that happens, and --mix JSON overrides what the seeds draw.
// With --only NAME it looks for one promise alone. --files adds each change to a disk to the transcript.
import { parseArgs } from 'node:util';
import type { Mix } from './mix.ts';
import { simulateMany } from './simulate.ts';

const { positionals, values } = parseArgs({
  allowPositionals: true,
  options: {
    transcript: { type: 'boolean' },
    files: { type: 'boolean' },
    mix: { type: 'string', default: '{}' },
    only: { type: 'string' },
  },
});
const [firstSeed = 0, count = 1] = positionals.map(Number);
if (!Number.isSafeInteger(firstSeed) || !Number.isSafeInteger(count) || count < 1)
  throw new Error('give the first seed and the number of seeds as whole numbers');

const print = values.transcript ? console.log : undefined;
console.log(
  await simulateMany(firstSeed, count, {
    print,
    tracesFiles: values.files,
    only: values.only,
    mix: JSON.parse(values.mix) as Partial<Mix>,
  }),
);
