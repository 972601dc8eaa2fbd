// node test/bench/main.ts [CASE...] [--rounds N] [--seconds S]. It needs Linux, and exits with 1 on a missed target.
import { writeFile } from 'node:fs/promises';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { Argument, InvalidArgumentError, program } from 'commander';
import { orFailure, type Schedule, type Verdict } from './schedule.ts';
import { plotRatios } from './speed/plot.ts';
import { tabulate } from './speed/table.ts';

interface Case {
  title: string;
  run: (schedule: Schedule) => Promise<Verdict> | AsyncIterable<Verdict>;
}

const CASES: Record<string, () => Promise<Case>> = {
  rpc: () => import('./speed/rpc.ts'),
  applications: () => import('./applications/index.ts'),
  rocketmq: () => import('./speed/rocketmq.ts'),
  kafka: () => import('./speed/batches.ts'),
  defaults: () => import('./speed/defaults.ts'),
  threads: () => import('./speed/threads.ts'),
  'service-threads': () => import('./speed/service-threads.ts'),
  telemetry: () => import('./speed/telemetry.ts'),
  replication: () => import('./speed/replication.ts'),
  'broker-sizes': async () => (await import('./speed/sizes.ts')).ofBroker,
  'service-sizes': async () => (await import('./speed/sizes.ts')).ofService,
  limits: () => import('./limits.ts'),
  soak: () => import('./soak.ts'),
  overload: () => import('./overload.ts'),
  capacity: () => import('./capacity.ts'),
  tenants: () => import('./tenants/index.ts'),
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
  .option('--warm-up <seconds>', 'the load before the rounds of a case', positive, 4)
  .option('--jvm-warm-up <seconds>', "the load before a JVM's first case", positive, 30)
  .option('--steady <seconds>', 'how long a tuned workload is watched for further changes', positive, 300)
  .option('--soak <minutes>', 'the length of the soak', positive, 30)
  .option('--only <names...>', 'the comparisons, workloads or faults to run')
  .option('--plots <folder>', "where to draw the ratios and the tuner's runs")
  .parse();
const { rounds, seconds, warmUp, jvmWarmUp, steady, soak, only, plots } = program.opts();
const schedule = {
  rounds,
  roundMs: seconds * 1000,
  warmUpMs: warmUp * 1000,
  jvmWarmUpMs: jvmWarmUp * 1000,
  steadyMs: steady * 1000,
  soakMs: soak * 60_000,
  only,
  plots,
};

console.log(
  `Node ${process.versions.node}, ${process.arch}, ${availableParallelism()} cores shared with the load generator; ` +
    `medians of ${rounds} rounds of ${seconds} s, with their ranges`,
);
const verdicts: Verdict[] = [];
for (const name of program.processedArgs[0] as string[]) {
  const { title, run } = await CASES[name]!();
  console.log(`\n${title}`);
  const report = (verdict: Verdict) => {
    for (const line of verdict.lines) console.log(`  ${line}`);
    if (!verdict.met) process.exitCode = 1;
    verdicts.push(verdict);
  };
  const runAll = async () => {
    const outcome = run(schedule);
    for await (const verdict of outcome instanceof Promise ? [outcome] : outcome) report(verdict);
    return { lines: [], met: true };
  };
  report(await orFailure(name, runAll()));
}
const ratios = verdicts.flatMap((it) => it.ratios ?? []);
console.log(`\n${tabulate(verdicts)}The run took ${(performance.now() / 60_000).toFixed(1)} minutes.`);
if (plots && ratios.length > 0) await writeFile(join(plots, 'ratios.svg'), plotRatios(ratios));
