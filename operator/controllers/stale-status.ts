import pLimit from 'p-limit';
import { RESOURCE_KINDS } from '../api/kinds.ts';
import { type Condition, findCondition, type Status } from '../api/status.ts';
import type { Platform } from '../platform/platform.ts';
import { toTimestamp } from './verdict.ts';

const CONCURRENT_WRITES = 32;
const REASON = 'NoOperator';

/**
 * Returns the status with every condition Unknown. The other fields are kept, since the next operator resumes from
 * them.
 */
export function toStale(status: Status, cause: string, since: Date): Status {
  const ready = findCondition(status, 'Ready');
  if (!ready || ready.reason === REASON) return status;
  const message = `${cause}, so this status is stale; the last reason was ${ready.reason}`;
  const conditions = status.conditions?.map((condition): Condition => ({
    ...condition,
    status: 'Unknown',
    reason: REASON,
    message: condition === ready ? message : '',
    lastTransitionTime: toTimestamp(since),
  }));
  return { ...status, conditions };
}

/**
 * Marks every status as stale when the last operator stops, and returns the errors of failed writes. Clusters go first,
 * in case time runs out.
 */
export async function markStatusesStale(
  platform: Pick<Platform, 'resources' | 'writeStatus'>,
  cause: string,
): Promise<unknown[]> {
  const failures: unknown[] = [];
  const now = new Date();
  const resources = RESOURCE_KINDS.flatMap((kind) => platform.resources(kind));
  await pLimit(CONCURRENT_WRITES).map(resources, async (resource) => {
    const status = resource.status && toStale(resource.status, cause, now);
    if (status && status !== resource.status)
      await platform.writeStatus(resource, status).catch((error: unknown) => failures.push(error));
  });
  return failures;
}
