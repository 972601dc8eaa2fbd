/** A call that still has the thread this long after it was due to stop is spinning. */
export const SPIN_GRACE_MS = 100;
/** A worker sends four heartbeats a second, so this much silence means that something blocks its thread. */
const BLOCKED_MS = 1000;
const STUCK_MS = 10_000;

export interface Abortable {
  /**
   * From this time on, the call's worker may be ended because of it. The time is Infinity while a caller still waits.
   */
  readonly overdueAt: number;
}

/**
 * Returns the calls for which a silent worker should be ended, or undefined to leave it running. `running` is the call
 * whose code has the thread. A timer's or an event's callback belongs to no call, so then any of the `started` calls
 * may be at fault.
 */
export function findSpinners<Call extends Abortable>(
  now: number,
  lastMessageAt: number,
  running: Call | undefined,
  started: readonly Call[],
): Call[] | undefined {
  const silentMs = now - lastMessageAt;
  const isOverdue = (call: Call): boolean => now >= call.overdueAt + SPIN_GRACE_MS;
  if (running) return silentMs >= SPIN_GRACE_MS && isOverdue(running) ? [running] : undefined;
  const overdue = started.filter(isOverdue);
  if (overdue.length === 0) return started.length === 0 && silentMs >= STUCK_MS ? [] : undefined;
  return silentMs >= (overdue.length === started.length ? BLOCKED_MS : STUCK_MS) ? overdue : undefined;
}
