import {
  type BaseStatus,
  type BrokerClusterStatus,
  type Condition,
  findCondition,
  type ShardStatus,
  type TuningStatus,
} from '../api/status.ts';
import { isOfThePod } from '../tuning/limit.ts';
import { type Notice, NOTICE_TYPES } from './notices.ts';

const MAX_MESSAGE_LENGTH = 2500;

/** A verdict says which one of the conditions Ready, Reconciling and Stalled is true of a resource. */
export interface Verdict {
  readonly phase: 'Ready' | 'Reconciling' | 'Stalled';
  readonly reason: string;
  readonly message: string;
}

export const ready = (reason: string, message: string): Verdict => ({ phase: 'Ready', reason, message });
export const reconciling = (reason: string, message: string): Verdict => ({
  phase: 'Reconciling',
  reason,
  message,
});
export const stalled = (reason: string, message: string): Verdict => ({ phase: 'Stalled', reason, message });

/** `Ready` always carries the cause, since that is the condition that people and printer columns read. */
export function toConditions(
  verdict: Verdict,
  observedGeneration: number,
  previous: BaseStatus | undefined,
  now: Date,
  {
    tuning,
    shards,
    notices,
  }: Pick<BrokerClusterStatus, 'tuning' | 'shards'> & { notices?: readonly Notice[] } = {},
): Condition[] {
  const assessments = (['Ready', 'Reconciling', 'Stalled'] as const).map((type): Assessment => {
    const holds = type === verdict.phase;
    return type === 'Ready' || holds
      ? { ...verdict, type, holds }
      : { type, holds, reason: `Not${type}`, message: '' };
  });
  if (tuning) assessments.push(judgeSaturation(tuning));
  if (tuning && !shards) assessments.push(judgeCalls(tuning));
  if (shards) assessments.push(judgeStorage(shards, verdict));
  for (const type of NOTICE_TYPES) {
    const before = findCondition(previous, type);
    const notice = notices?.find((it) => it.type === type);
    if (notice) assessments.push(notice);
    else if (before && before.status !== 'Unknown')
      assessments.push({ ...before, holds: before.status === 'True' });
  }
  return assessments.map(({ type, holds, reason, message }) => {
    const status = holds ? 'True' : 'False';
    const before = findCondition(previous, type);
    return {
      type,
      status,
      reason,
      message: message.slice(0, MAX_MESSAGE_LENGTH).toWellFormed(),
      observedGeneration,
      lastTransitionTime: before?.status === status ? before.lastTransitionTime : toTimestamp(now),
    };
  });
}

/** Formats a time in whole seconds, as Kubernetes does. */
export function toTimestamp(time: Date): string {
  return time.toISOString().replace(/\.\d+Z$/, 'Z');
}

interface Assessment extends Pick<Condition, 'type' | 'reason' | 'message'> {
  readonly holds: boolean;
}

/**
 * Saturated is true when the pods themselves are the limit. A limit outside them is named too, but more pods would not
 * lift it.
 */
function judgeSaturation({ limit: first, secondLimit, replicasNeeded }: TuningStatus): Assessment {
  const limit = secondLimit && isOfThePod(secondLimit.cause) ? secondLimit : first;
  if (!limit) return { type: 'Saturated', holds: false, reason: 'NotSaturated', message: '' };
  const holds = isOfThePod(limit.cause);
  const need = holds && replicasNeeded ? `; the load calls for ${replicasNeeded} replicas` : '';
  return {
    type: 'Saturated',
    holds,
    reason: limit.cause,
    message: `${limit.evidence}; ${limit.remedy}${need}`,
  };
}

/** Failing calls leave the cluster Ready, since a rollout cannot mend a dependency and its other methods may serve. */
function judgeCalls({ limit, secondLimit }: TuningStatus): Assessment {
  const fault = [limit, secondLimit].find((it) => it?.losesCalls);
  return fault
    ? { type: 'Failing', holds: true, reason: fault.cause, message: `${fault.evidence}; ${fault.remedy}` }
    : { type: 'Failing', holds: false, reason: 'NotFailing', message: '' };
}

function judgeStorage(shards: readonly ShardStatus[], verdict: Verdict): Assessment {
  const causes = shards.flatMap(({ name, storageHeldBy }) =>
    storageHeldBy ? `${name} is filling: ${storageHeldBy}` : [],
  );
  const holds = causes.length > 0;
  if (!holds && verdict.reason === 'StorageFull') return { ...verdict, type: 'StoragePressure', holds: true };
  return {
    type: 'StoragePressure',
    holds,
    reason: holds ? 'UnreadMessages' : 'NoStoragePressure',
    message: causes.join('; '),
  };
}
