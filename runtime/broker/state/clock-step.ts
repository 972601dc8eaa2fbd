import type { ClockStep } from '../model/changes.ts';
import type { ShardState, TimeBreak } from '../model/shard-state.ts';

const MAX_TIME_BREAKS = 16;

/**
 * Nobody can tell a clock that was corrected from time that has really passed, so a step makes nothing older. Nor does
 * it leave anything dated in the future, where it would not begin to age.
 */
export function applyClockStep(state: ShardState, { atMs, stepMs, timerShiftMs }: ClockStep): void {
  const keepAge = (sinceMs: number): number => Math.min(sinceMs + Math.max(0, stepMs), atMs);
  state.timeBreaks = addBreak(state.timeBreaks ?? [], {
    fromMs: Math.max(atMs - stepMs, state.loggedAtMs ?? 0),
    toMs: atMs,
    shiftMs: Math.max(0, stepMs),
  });
  for (const group of state.groups.values()) group.activeUntilMs &&= keepAge(group.activeUntilMs);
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

/** When the list is full its two oldest breaks become one, which can only make a message younger. */
function addBreak(known: readonly TimeBreak[], added: TimeBreak): TimeBreak[] {
  const [first, second, ...rest] = known;
  if (!first || !second || known.length < MAX_TIME_BREAKS) return [...known, added];
  const fromMs = Math.max(first.fromMs, second.fromMs);
  return [{ fromMs, toMs: second.toMs, shiftMs: first.shiftMs + second.shiftMs }, ...rest, added];
}
