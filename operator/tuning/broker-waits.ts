import { SPLIT_EXECUTORS } from '../../runtime/control/executors.ts';
import type { Report } from '../../runtime/control/report.ts';
import { startingScanHandlers } from './bounds.ts';
import { duration } from './figures.ts';
import type { Finding } from './finding.ts';
import type { Pool } from './pools.ts';

/** A send's own work takes far less than this. */
const NOTABLE_SEND_WAIT_MS = 1;

/** Tells whether a pool is a broker's, and has the reads that go to its disk. */
export function hasBrokerScans({ methods }: Pool, { load }: Report): boolean {
  return load.workers.length === 0 && methods.some(({ access, arrived }) => access === 'Scan' && arrived > 0);
}

/** More handlers do not make a broker's scans much faster, so what counts is who waits for them. */
export function findScanWaits(member: string, pool: Pool, { sizes }: Report): Finding | undefined {
  const { name, methods, isShort, waiting } = pool;
  const sends = methods.find(({ access }) => access === 'Write');
  const scans = methods.find(({ access }) => access === 'Scan')!;
  if (sends?.executor === scans.executor && sends.waitMs > NOTABLE_SEND_WAIT_MS * sends.completed)
    return {
      cause: 'Handlers',
      evidence: `sends on ${member} wait ${duration(sends.waitMs / Math.max(1, sends.completed))} for the ${pool.handlers} handlers that they share with reads of backlogs`,
      remedy:
        'give spec.scheduler.handlers a range and leave its type Simple, or set spec.scheduler.readRatio',
    };
  const isHeldBack = sizes.scanShare !== undefined || pool.handlers < startingScanHandlers(sizes.handlers);
  if (name === SPLIT_EXECUTORS.Scan && isHeldBack && (isShort || waiting > 1))
    return {
      cause: 'Handlers',
      isIntended: true,
      evidence: `the tuner holds back reads of backlogs on ${member}, so that its sends stay fast, and ${Math.round(waiting)} wait`,
      remedy:
        'nothing if the backlogs may take their time; to favour them, set spec.scheduler.readRatio and scanRatio, or raise spec.shards',
    };
  if (!isShort) return undefined;
  return {
    cause: 'Handlers',
    evidence: `reads of backlogs on ${member} take ${duration(scans.runMs / Math.max(1, scans.completed))} each, and ${Math.round(waiting)} wait for the ${scans.executor} executor`,
    remedy:
      'if the backlogs drain too slowly, give spec.storage a faster storage class, or raise spec.shards',
  };
}
