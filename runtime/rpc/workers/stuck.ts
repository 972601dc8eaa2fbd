import { setTimeout } from 'node:timers/promises';
import { describeSpot } from '../../control/profile.ts';
import type { Job, PooledWorker } from './pooled-worker.ts';
import type { WorkerFault } from './replacements.ts';

/** A worker that is inside a native call does not say where it is. */
const LOCATE_LIMIT_MS = 1000;

/** Asks a stuck worker where it is, ends it, and resolves to its fault and the message of its event. */
export async function endStuck(
  worker: PooledWorker,
  spinners: readonly Job[],
): Promise<[WorkerFault, string]> {
  worker.handle.forbidStarts();
  const profiled = worker.examinations.finish();
  const spot = await worker.locateBlock(LOCATE_LIMIT_MS).catch(() => undefined);
  await Promise.race([profiled, setTimeout(LOCATE_LIMIT_MS)]);
  worker.handle.kill();

  const methods = [...new Set(spinners.map(({ method }) => method.name))];
  const culprit =
    methods.length > 0
      ? `the method ${methods.join(' or ')} kept its thread after it was due to stop`
      : 'code outside any call kept its thread';
  const place = spot && describeSpot(spot);
  return [
    {
      worker: worker.name,
      reason: 'WorkerStuck',
      methods,
      message: place ? `${culprit}, in ${place}` : culprit,
    },
    `${culprit}, so ${worker.name} was replaced${place ? `; it was in ${place}` : ''}`,
  ];
}
