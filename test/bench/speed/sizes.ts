// Sluice alone, on small and large inputs, to show any cost that grows faster than the work.
import { isChosen, orFailure, type Schedule, type Verdict } from '../schedule.ts';
import { BROKER_FAMILIES } from './broker-sizes.ts';
import { type Load, measure, type Server } from './compare.ts';
import type { Family } from './family.ts';
import { describeRounds, judgeMemory } from './figures.ts';
import { watchMemory } from './processes.ts';
import { SERVICE_FAMILIES } from './service-sizes.ts';
import { timeRecovery, timeStartUp } from './timings.ts';

export const ofBroker = {
  title: 'Small and large messages: one round each, on a master with one replica and flush Sync',
  async *run(schedule: Schedule) {
    yield* measureFamilies(BROKER_FAMILIES, schedule);
    if (isChosen(schedule, 'Recovery')) yield { lines: await timeRecovery(), met: true };
  },
};

export const ofService = {
  title: 'Small and large calls: one round each, on one pod',
  async *run(schedule: Schedule) {
    yield* measureFamilies(SERVICE_FAMILIES, schedule);
    if (isChosen(schedule, 'Start-up')) yield { lines: await timeStartUp(), met: true };
  },
};

async function* measureFamilies(families: readonly Family[], schedule: Schedule) {
  for (const family of families.filter((it) => isChosen(schedule, it.name))) {
    await using server = await family.start();
    for (const [label, open] of family.loads) {
      const name = `${family.name}: ${label}`;
      yield await orFailure(name, measureLoad(name, family.unit, server, open, schedule));
    }
  }
}

async function measureLoad(
  name: string,
  unit: string,
  server: Server,
  open: (server: Server) => Promise<Load>,
  { warmUpMs, roundMs }: Schedule,
): Promise<Verdict> {
  await using held = new AsyncDisposableStack();
  const watch = held.use(watchMemory(server.pids));
  const load = held.adopt(await open(server), (it) => it[Symbol.asyncDispose]?.());
  await measure(server, load, Math.min(warmUpMs, roundMs));
  const round = await measure(server, load, roundMs);
  const { met, memory, line } = judgeMemory(name, watch.peakMib(), server.maxMemoryMib);
  return { lines: [`${name.padEnd(36)} ${describeRounds([round], unit)}; ${line}`], met, memory };
}
