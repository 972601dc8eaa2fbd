import { isDeepStrictEqual } from 'node:util';
import { type BrokerClusterStatus, type Condition, findCondition, type Status } from '../api/status.ts';
import type { Platform, StoredResource } from '../platform/platform.ts';
import type { Outcome } from './context.ts';
import { toConditions } from './verdict.ts';

/**
 * Writes the status unless it is unchanged, with an event when the resource becomes Ready or Stalled. It
 * resolves to the conditions.
 */
export async function report(
  platform: Platform,
  stored: StoredResource,
  { verdict, details, notices }: Outcome,
  operatorNamespace: string | undefined,
): Promise<Condition[]> {
  const previous = stored.status;
  const observedGeneration = stored.metadata.generation ?? 0;
  const facts = (details ?? previous ?? {}) as Partial<BrokerClusterStatus>;
  const conditions = toConditions(verdict, observedGeneration, previous, new Date(), { ...facts, notices });
  // A round trip through JSON drops undefined fields, so that the status compares equal to the stored one.
  const status = JSON.parse(
    JSON.stringify({ ...(details ?? previous), observedGeneration, operatorNamespace, conditions }),
  ) as Status;
  if (isDeepStrictEqual(status, previous)) return conditions;
  await platform.writeStatus(stored, status);

  const before = findCondition(previous, verdict.phase);
  const after = findCondition(status, verdict.phase);
  if (!after || verdict.phase === 'Reconciling') return conditions;
  if (before?.status === 'True' && before.reason === after.reason) return conditions;
  const type = verdict.phase === 'Stalled' ? 'Warning' : 'Normal';
  platform.recordEvent(stored, { type, reason: after.reason, message: after.message });
  return conditions;
}
