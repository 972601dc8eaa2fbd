import type { ClockStep } from '../model/changes.ts';
import type { ShardState } from '../model/shard-state.ts';

/**
 * Nobody can tell a clock that was corrected from time that has really passed, so a step makes nothing older. Nor does
 * it leave anything dated in the future, where it would not begin to age.
 */
export function applyClockStep(state: ShardState, { atMs, stepMs, timerShiftMs }: ClockStep): void {
  const keepAge = (sinceMs: number): number => Math.min(sinceMs + Math.max(0, stepMs), atMs);
  for (const segment of state.segments) {
    // A search by time passes over segments that began after it, so a beginning must not move forwards.
    segment.atMs = Math.min(segment.atMs, atMs);
    if (segment.seal) segment.seal = { ...segment.seal, atMs: keepAge(segment.seal.atMs) };
  }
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
