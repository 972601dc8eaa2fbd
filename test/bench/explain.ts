import { setTimeout } from 'node:timers/promises';
import { sluice } from '../support/dev.ts';
import type { Schedule, Verdict } from './schedule.ts';
import { FAULTS, verdictIn } from './faults.ts';

export const title = 'sluice explain: asked once, some seconds after a fault is planted';

export async function run({ only }: Schedule): Promise<Verdict> {
  const results = [];
  for (const [name, fault] of Object.entries(FAULTS)) {
    if (only && !only.includes(name)) continue;
    await using running = new AsyncDisposableStack();
    const dev = await fault.plant(running);
    await setTimeout(fault.afterMs ?? 6000);
    const { stdout, stderr } = await sluice(['explain', 'shop', '--data-dir', dev.dataDir]);
    const said = verdictIn(stdout + stderr);
    const met = fault.says.test(said);
    results.push({
      met,
      line: `${name}: ${met ? `met. ${said.split('\n')[0]}` : `MISSED\n${stdout}${stderr}`}`,
    });
  }
  return { lines: results.map(({ line }) => line), met: results.every(({ met }) => met) };
}
