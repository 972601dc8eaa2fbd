// These events are only for the history, since Kubernetes has its own record of pods and conditions.
import type { Condition } from '../api/status.ts';
import type { ResourceEvent } from '../platform/platform.ts';

export interface Presence {
  readonly isLinked: boolean;
  /** This is when the member's process started, as the operator last heard it. */
  readonly startedAt?: string;
  readonly isTerminating: boolean;
}

/** `watchedSinceMs` tells a member that has just started from one that a new operator is only meeting. */
export function describePresence(
  name: string,
  before: Presence | undefined,
  after: Presence | undefined,
  watchedSinceMs: number,
): ResourceEvent | undefined {
  if (!after) return { type: 'Normal', reason: 'MemberRemoved', message: `${name} left the cluster` };
  if (after.isLinked) return describeLink(name, before, after.startedAt!, watchedSinceMs);
  if (!before?.isLinked) return undefined;
  return after.isTerminating || before.isTerminating
    ? { type: 'Normal', reason: 'MemberStopped', message: `${name} shut down` }
    : { type: 'Warning', reason: 'MemberLost', message: `${name} ended or went out of reach` };
}

function describeLink(
  name: string,
  before: Presence | undefined,
  startedAt: string,
  watchedSinceMs: number,
): ResourceEvent | undefined {
  if (before?.startedAt === startedAt)
    return before.isLinked
      ? undefined
      : { type: 'Normal', reason: 'MemberReached', message: `${name} is in reach again` };
  if (before?.startedAt) return { type: 'Normal', reason: 'MemberStarted', message: `${name} started again` };
  return Date.parse(startedAt) >= watchedSinceMs
    ? { type: 'Normal', reason: 'MemberStarted', message: `${name} started` }
    : undefined;
}

export function describeConditions(
  before: readonly Condition[],
  after: readonly Condition[],
): ResourceEvent[] {
  return after.flatMap(({ type, status, reason, message }): ResourceEvent[] => {
    // Ready has the same reason and message as these two.
    if (type === 'Reconciling' || type === 'Stalled') return [];
    const earlier = before.find((it) => it.type === type && it.status !== 'Unknown');
    const isBad = (status === 'True') !== (type === 'Ready');
    const isNews = earlier ? earlier.status !== status || (isBad && earlier.reason !== reason) : isBad;
    if (!isNews) return [];
    const cause = isBad || type === 'Ready' ? ` (${reason})${message && `: ${message}`}` : '';
    return [
      { type: isBad ? 'Warning' : 'Normal', reason: 'Condition', message: `${type} is ${status}${cause}` },
    ];
  });
}
