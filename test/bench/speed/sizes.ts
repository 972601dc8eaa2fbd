// Sluice alone, on small and large inputs, to show any cost that grows faster than the work.
import { isChosen, type Schedule, type Verdict } from '../schedule.ts';
import { BROKER_FAMILIES } from './broker-sizes.ts';
import { describeRounds, measure } from './compare.ts';
import { SERVICE_FAMILIES } from './service-sizes.ts';
import { timeRecovery, timeStartUp } from './timings.ts';

export const title =
  'Small and large: one round each, on a master with one replica and flush Sync, or on one pod';

export async function* run(schedule: Schedule): AsyncGenerator<Verdict> {
  for (const family of [...BROKER_FAMILIES, ...SERVICE_FAMILIES].filter((it) =>
    isChosen(schedule, it.name),
  )) {
    await using server = await family.start();
    for (const [label, open] of family.loads) {
      await using loads = new AsyncDisposableStack();
      const load = loads.adopt(await open(server), (it) => it[Symbol.asyncDispose]?.());
      await measure(server, load, schedule.roundMs);
      const round = await measure(server, load, schedule.roundMs);
      yield {
        lines: [`${`${family.name}: ${label}`.padEnd(44)} ${describeRounds([round], family.unit)}`],
        met: true,
      };
    }
  }
  if (isChosen(schedule, 'Recovery')) yield { lines: await timeRecovery(), met: true };
  if (isChosen(schedule, 'Start-up')) yield { lines: await timeStartUp(), met: true };
}
