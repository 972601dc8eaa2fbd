import type { ClockStep } from '../model/changes.ts';
import type { ShardState } from '../model/shard-state.ts';

/**
 * Nobody can tell a clock that was corrected from time that has really passed, so a step makes nothing older. Nor does
 * it leave anything dated in the future, where it would not begin to age.
 */
export function applyClockStep(state: ShardState, { atMs, stepMs, timerShiftMs }: ClockStep): void {
  const keepAge = (sinceMs: number): number => Math.min(sinceMs + Math.max(0, stepMs), atMs);
  state.segment = { ...state.segment, atMs: Math.min(state.segment.atMs, atMs) };
  for (const [id, prepared] of state.preparedMessages) {
    const storedAtMs = keepAge(prepared.storedAtMs);
    const isWaitingForFirstCheck = prepared.checks === 0 && !prepared.isCommitted;
    const dueMs = isWaitingForFirstCheck
      ? prepared.dueMs + storedAtMs - prepared.storedAtMs
      : Math.min(prepared.dueMs, atMs);
    state.preparedMessages.set(id, { ...prepared, storedAtMs, dueMs });
  }
  state.timerShiftMs = timerShiftMs;
  state.stepForwards = stepMs > 0 ? { fromMs: atMs - stepMs, stepMs } : undefined;
  state.loggedAtMs = atMs;
}
