import { CLOCK_TOLERANCE_MS } from '../../control/wall-clock.ts';
import type { ShardState } from '../model/shard-state.ts';
import type { Journal } from './journal.ts';

/** The latest time that the log is known to have reached, or 0. */
export function loggedAtMs(state: ShardState): number {
  return Math.max(state.loggedAtMs ?? 0, state.segment.atMs);
}

/** Logs that the shard's time has stepped to `nowMs`. The times that timers are filed under never go backwards. */
export function logClockStep(journal: Journal, stepMs: number, nowMs: number): void {
  const { lastTimer, timerShiftMs: before = 0 } = journal.state;
  const timerShiftMs = Math.max(before + Math.max(0, -stepMs), lastTimer.dueMs - nowMs);
  journal.record({ kind: 'clockStepped', atMs: nowMs, stepMs, timerShiftMs });
}

/** A log may have times from a wrong clock, which would hold up timers and keep messages until they had come. */
export function mendFutureTimes(journal: Journal, nowMs: number): void {
  const { preparedMessages, lastTimer, timerShiftMs = 0 } = journal.state;
  const isAhead = (timeMs: number): boolean => timeMs > nowMs + CLOCK_TOLERANCE_MS;
  if (
    isAhead(lastTimer.dueMs - timerShiftMs) ||
    isAhead(loggedAtMs(journal.state)) ||
    preparedMessages.values().some(({ storedAtMs }) => isAhead(storedAtMs))
  )
    logClockStep(journal, 0, nowMs);
}
