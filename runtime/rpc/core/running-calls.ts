// A hung call and a slow one look the same from outside. They are told apart by what the method's calls usually take.
import type { MethodState } from '../../control/method-state.ts';
import { CODES } from '../model/failures.ts';
import type { MethodHistory } from './method-history.ts';
import type { Method } from './service-plan.ts';

/** A call is overdue once it has run this long, and this many times as long as its method's slow calls. */
const OVERDUE_MS = 3000;
const OVERDUE_FACTOR = 2;
/** Fewer overdue calls than this may just be large ones. */
const SIGNIFICANT_CALLS = 3;
/** A method with no timeout is hung even with one call, once that has run this long. */
const LONE_CALL_MS = 60_000;

export interface RunningCall {
  readonly startedAt: number;
  /** This is true if the call's caller has had an answer, or has gone. */
  readonly isAnswered: boolean;
  readonly hasStreamed: boolean;
  /** The call's own code has occupied its worker's thread for this long without a break. */
  readonly onThreadMs: number;
  /** A timer or a listener has blocked the call's worker for this long. */
  readonly blockedMs: number;
  /** This is true if the call has no worker, or other code blocks its worker. */
  readonly isHeldUp: boolean;
}

/**
 * A stream may rightly stay open for ever. The exception is one that has sent nothing, of a method whose streams are
 * known to end by themselves: it is judged as any other call is.
 */
export function mayLast(
  { isStreaming, readsStream }: Pick<Method, 'isStreaming' | 'readsStream'>,
  { hasReturned }: MethodHistory,
  { hasStreamed }: Pick<RunningCall, 'hasStreamed'>,
): boolean {
  return isStreaming && (readsStream || hasStreamed || !hasReturned);
}

export function describeMethod(
  method: Pick<Method, 'name' | 'timeoutMs' | 'isStreaming' | 'readsStream' | 'isExclusive'>,
  history: MethodHistory,
  running: readonly RunningCall[],
  now: number,
): MethodState {
  const { failureCode, hasSucceeded, times } = history;
  const streak = history.streak(now);
  const firstStartedAt = running.reduce((first, { startedAt }) => Math.min(first, startedAt), now);
  const quietMs = history.quietMs(firstStartedAt, now);
  const hasTimeout = method.timeoutMs !== undefined;
  const isOvertaken = ({ startedAt }: RunningCall): boolean => startedAt < history.overtakenBefore;
  const isOverdue = (call: RunningCall): boolean => {
    const isLasting = mayLast(method, history, call);
    // Even a stream that may stay open must not block the thread.
    const ageMs = isLasting ? call.onThreadMs + call.blockedMs : now - call.startedAt;
    if (call.isAnswered || ageMs < OVERDUE_MS) return false;
    if (isLasting) return true;
    // While later calls succeed, a call may use the whole timeout that its method declares.
    if (isOvertaken(call) && hasTimeout) return false;
    return ageMs > OVERDUE_FACTOR * (isOvertaken(call) ? history.longestMs : times.expectedMs);
  };
  const overdue = running.filter(isOverdue);
  const isWaiting = (call: RunningCall): boolean =>
    !call.isHeldUp && call.onThreadMs === 0 && !mayLast(method, history, call);
  const stalled =
    quietMs <= times.meanMs ? [] : running.filter((call) => !isOvertaken(call) && isWaiting(call));
  const isSignificant =
    new Set([...overdue, ...stalled]).size >= SIGNIFICANT_CALLS && (hasSucceeded || !hasTimeout);
  const isHung = isSignificant || (!hasTimeout && now - firstStartedAt > LONE_CALL_MS);
  const isSilent =
    method.isStreaming &&
    !history.hasReturned &&
    !history.hasStreamed &&
    now - history.firstStartedAt >= OVERDUE_MS;
  return {
    name: method.name,
    running: running.length,
    oldestMs: now - firstStartedAt,
    overdue: overdue.length,
    hung: isHung ? overdue.filter(({ isHeldUp }) => !isHeldUp).length : 0,
    stalled: stalled.length,
    quietMs,
    spinningMs: overdue.reduce((most, { onThreadMs }) => Math.max(most, onThreadMs), 0),
    blockedMs: overdue.reduce((most, { blockedMs }) => Math.max(most, blockedMs), 0),
    silent: isSilent ? running.length : 0,
    isExclusive: method.isExclusive,
    timeoutMs: method.timeoutMs,
    usualMs: hasSucceeded ? times.meanMs : undefined,
    streak,
    lastFailure: failureCode === undefined ? undefined : { kind: kindOf(failureCode), code: failureCode },
  };
}

function kindOf(code: number): NonNullable<MethodState['lastFailure']>['kind'] {
  if (code === CODES.internalError) return 'Unexpected';
  return code === CODES.outcomeUnknown || code === CODES.refused ? 'WorkerLost' : 'Thrown';
}
