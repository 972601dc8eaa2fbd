import type { CallType, Operation } from '../model/messages.ts';

/** Stock clients give a write up after 3 s. The rest of that time is for its way here. */
const WRITE_PATIENCE_MS = 2500;
/** The shortest timeout that a stock client has for a pull, beyond the time for which it asks that it be held. */
const READ_PATIENCE_MS = 10_000;
/** If one of these ran after its caller had given it up, it could undo or overtake what the caller did next. */
const WRITES = new Set<CallType>(['send', 'retry', 'reply', 'commit', 'lock', 'unlock']);

/**
 * How long a caller that gave no deadline is taken to wait. Users who raise `replication.timeout` have clients that
 * wait at least as long.
 */
export function defaultPatienceMs(operation: Operation, replicationTimeoutMs: number): number {
  if (WRITES.has(operation.type)) return Math.max(WRITE_PATIENCE_MS, replicationTimeoutMs);
  const holdMs = 'holdMs' in operation ? Math.max(0, operation.holdMs) : 0;
  return Math.max(READ_PATIENCE_MS, replicationTimeoutMs) + holdMs;
}
