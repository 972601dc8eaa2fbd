// node test/bench/main.ts [CASE...] [--rounds N] [--seconds S]. It needs Linux, and exits with 1 on a missed target.
import { availableParallelism } from 'node:os';
import { Argument, InvalidArgumentError, program } from 'commander';
import type { Schedule, Verdict } from './compare.ts';

const CASES: Record<string, () => Promise<{ title: string; run: (schedule: Schedule) => Promise<Verdict> }>> =
  {
    rpc: () => import('./rpc.ts'),
    overload: () => import('./overload.ts'),
    broker: () => import('./broker.ts'),
    capacity: () => import('./capacity.ts'),
    failover: () => import('./failover.ts'),
    steadiness: () => import('./steadiness.ts'),
    distance: () => import('./distance.ts'),
    operator: () => import('./operator.ts'),
    explain: () => import('./explain.ts'),
    simulated: () => import('./simulated.ts'),
    tuning: () => import('./tuning.ts'),
  };

function positive(text: string): number {
  if (!(Number(text) > 0)) throw new InvalidArgumentError('Give a number above 0.');
  return Number(text);
}

program
  .addArgument(new Argument('[cases...]').choices(Object.keys(CASES)).default(Object.keys(CASES)))
  .option('--rounds <count>', 'rounds for each side', positive, 5)
  .option('--seconds <seconds>', 'the length of a round', positive, 2)
  .option('--steady <seconds>', 'how long a tuned workload is watched for further changes', positive, 300)
  .option('--only <names...>', 'the workloads or faults to run')
  .option('--plots <folder>', "where to draw the tuner's runs")
  .parse();
const { rounds, seconds, steady, only, plots } = program.opts();
const schedule = {
  rounds,
  roundMs: seconds * 1000,
  warmUpMs: 2 * seconds * 1000,
  steadyMs: steady * 1000,
  only,
  plots,
};

console.log(
  `Node ${process.versions.node}, ${process.arch}, ${availableParallelism()} cores shared with the load generator; ` +
    `medians of ${rounds} rounds of ${seconds} s, with their ranges`,
);
for (const name of program.processedArgs[0] as string[]) {
  const { title, run } = await CASES[name]!();
  console.log(`\n${title}`);
  const { lines, met } = await run(schedule);
  for (const line of lines) console.log(`  ${line}`);
  if (!met) process.exitCode = 1;
}
