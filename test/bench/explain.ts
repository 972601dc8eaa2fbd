import { setTimeout } from 'node:timers/promises';
import { STARTING_HANDLERS } from '../../operator/tuning/bounds.ts';
import { type Dev, sluice } from '../support/dev.ts';
import type { Schedule, Verdict } from './schedule.ts';
import { FAULTS, verdictIn } from './faults.ts';

const RECOVERY_MS = 15_000;

export const title = 'sluice explain: asked once, some seconds after a fault is planted';

export async function* run({ only }: Schedule): AsyncIterable<Verdict> {
  for (const [name, fault] of Object.entries(FAULTS)) {
    if (only && !only.includes(name)) continue;
    await using running = new AsyncDisposableStack();
    const dev = await fault.plant(running);
    await setTimeout(fault.afterMs ?? 6000);
    const { limit } = (await dev.status('shop')).tuning!;
    const { stdout, stderr } = await sluice(['explain', 'shop', '--data-dir', dev.dataDir]);
    const said = verdictIn(stdout + stderr);
    const isInStatus =
      fault.limit === undefined ||
      (limit?.cause === fault.limit?.cause && limit?.method === fault.limit?.method);
    const met = fault.says.test(said) && isInStatus;
    yield {
      met,
      lines: [
        `${name}: ${met ? `met. ${said.split('\n')[0]}` : `MISSED\n${stdout}${stderr}Limit: ${JSON.stringify(limit)}`}`,
      ],
    };
    if (dev.mend) yield await recover(name, dev, dev.mend);
  }
}

async function recover(name: string, dev: Dev, mend: () => Promise<unknown>): Promise<Verdict> {
  await setTimeout(RECOVERY_MS);
  const { handlers, changes = [] } = (await dev.status('shop')).tuning!;
  await mend();
  await setTimeout(RECOVERY_MS);
  const { limit } = (await dev.status('shop')).tuning!;
  const said = verdictIn((await sluice(['explain', 'shop', '--data-dir', dev.dataDir])).stdout);
  const met = handlers <= STARTING_HANDLERS && !limit && said === 'Nothing is wrong.';
  const story = `${handlers} handlers after ${changes.length} changes while it lasted; ${RECOVERY_MS / 1000} s after it ended: ${said}`;
  return { met, lines: [`${name}, mended: ${met ? 'met' : 'MISSED'}. ${story}`] };
}
