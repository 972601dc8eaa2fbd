// When a lease ends. A master times its leases by its monotonic clock, so that no change of the wall clock moves them.
import type { Now } from '../model/clock.ts';
import type { Lease } from '../model/shard-state.ts';

/** A push consumer fetches up to 1,024 messages ahead of its handlers, however slow those are. RocketMQ allows as long. */
const MAX_RENEWAL_MS = 3 * 3_600_000;
/** This holds for a message that the consumer may never have read. A remoting consumer may take as long over one. */
const MAX_DOUBTFUL_RENEWAL_MS = 15 * 60_000;
/** A consumer whose connection broke has opened another within this time, or has dropped out of its group. */
const RECONNECT_MS = 2 * 60_000;
/** A consumer that was sent away opens its next stream after about a second. A later one may follow a real loss. */
const MOVE_MS = 10_000;
const MAX_MOVES = 10_000;
/** A lease that seems to have ended longer than this before an election may have been timed by a clock that is behind. */
const MAX_TRUSTED_OVERDUE_MS = 60_000;

/** It keeps a lease running while a push consumer is in its group. It is not in the log, so it ends with its master. */
export interface Renewal {
  readonly clientId: string;
  readonly sinceMs: number;
  hasArrived: boolean;
}

export function isRenewed(
  renewal: Renewal | undefined,
  members: ReadonlySet<string> | undefined,
  nowMs: number,
): boolean {
  if (!renewal || !members?.has(renewal.clientId)) return false;
  return nowMs - renewal.sinceMs < (renewal.hasArrived ? MAX_RENEWAL_MS : MAX_DOUBTFUL_RENEWAL_MS);
}

/** A proxy answers pings in its client's place, and may have lost the last messages with that client's connection. */
export function doubtArrival(renewal: Renewal | undefined, clientId: string, nowMs: number): void {
  if (renewal?.clientId === clientId && nowMs - renewal.sinceMs < RECONNECT_MS) renewal.hasArrived = false;
}

/** Remembers the consumers that a member has just sent away, whose new connection casts no doubt on their messages. */
export class AnnouncedMoves {
  readonly #timesMs = new Map<string, number>();

  add(consumer: string, nowMs: number): void {
    this.#timesMs.delete(consumer);
    if (this.#timesMs.size >= MAX_MOVES) this.#timesMs.delete(this.#timesMs.keys().next().value!);
    this.#timesMs.set(consumer, nowMs);
  }

  /** Tells whether a move explains this consumer's new connection. Each move explains only one. */
  take(consumer: string, nowMs: number): boolean {
    const announcedMs = this.#timesMs.get(consumer) ?? -Infinity;
    this.#timesMs.delete(consumer);
    return nowMs - announcedMs < MOVE_MS;
  }
}

/**
 * Returns the monotonic time at which a lease from an earlier master ends. That master's wall clock may have differed
 * from this one's. Where that shows, the lease runs once more from the election, and never for longer than it was given.
 */
export function inheritedEndMs({ untilMs, forMs }: Lease, electedAt: Now): number {
  const leftMs = untilMs - electedAt.wallMs;
  if (forMs === undefined) return electedAt.monotonicMs + leftMs;
  const trustedMs = leftMs < -MAX_TRUSTED_OVERDUE_MS ? MAX_TRUSTED_OVERDUE_MS : leftMs;
  return electedAt.monotonicMs + Math.min(trustedMs, forMs);
}
