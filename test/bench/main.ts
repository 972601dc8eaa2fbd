// node test/bench/main.ts [CASE...] [--rounds N] [--seconds S]. It needs Linux, and exits with 1 on a missed target.
import { writeFile } from 'node:fs/promises';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { Argument, InvalidArgumentError, program } from 'commander';
import type { Ratio, Schedule, Verdict } from './schedule.ts';
import { plotRatios } from './speed/plot.ts';

interface Case {
  title: string;
  run: (schedule: Schedule) => Promise<Verdict> | AsyncIterable<Verdict>;
}

const CASES: Record<string, () => Promise<Case>> = {
  rpc: () => import('./speed/rpc.ts'),
  rocketmq: () => import('./speed/rocketmq.ts'),
  proxy: () => import('./speed/proxy.ts'),
  defaults: () => import('./speed/defaults.ts'),
  replication: () => import('./speed/replication.ts'),
  sizes: () => import('./speed/sizes.ts'),
  limits: () => import('./limits.ts'),
  soak: () => import('./soak.ts'),
  overload: () => import('./overload.ts'),
  capacity: () => import('./capacity.ts'),
  failover: () => import('./failover.ts'),
  steadiness: () => import('./steadiness.ts'),
  operator: () => import('./operator.ts'),
  explain: () => import('./explain.ts'),
  simulated: () => import('./simulated.ts'),
  backlogs: () => import('./speed/cold-readers.ts'),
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
  .option('--soak <minutes>', 'the length of the soak', positive, 30)
  .option('--only <names...>', 'the comparisons, workloads or faults to run')
  .option('--plots <folder>', "where to draw the ratios and the tuner's runs")
  .parse();
const { rounds, seconds, steady, soak, only, plots } = program.opts();
const schedule = {
  rounds,
  roundMs: seconds * 1000,
  warmUpMs: 2 * seconds * 1000,
  steadyMs: steady * 1000,
  soakMs: soak * 60_000,
  only,
  plots,
};

console.log(
  `Node ${process.versions.node}, ${process.arch}, ${availableParallelism()} cores shared with the load generator; ` +
    `medians of ${rounds} rounds of ${seconds} s, with their ranges`,
);
const allRatios: Ratio[] = [];
for (const name of program.processedArgs[0] as string[]) {
  const { title, run } = await CASES[name]!();
  console.log(`\n${title}`);
  const outcome = run(schedule);
  for await (const { lines, met, ratios = [] } of outcome instanceof Promise ? [outcome] : outcome) {
    for (const line of lines) console.log(`  ${line}`);
    if (!met) process.exitCode = 1;
    allRatios.push(...ratios);
  }
}
if (plots && allRatios.length > 0) await writeFile(join(plots, 'ratios.svg'), plotRatios(allRatios));
