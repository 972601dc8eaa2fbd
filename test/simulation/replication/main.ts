// node test/simulation/replication/main.ts FIRST_SEED [RUNS] [safety]. It exits with 1 at the first broken promise.
import { simulateMany } from './random-faults.ts';

const [firstSeed = 0, runs = 1] = process.argv.slice(2).map(Number);
console.log(simulateMany(firstSeed, runs, process.argv[4] !== 'safety'));
