import type { Lease } from '../model/shard-state.ts';

/** As in RocketMQ. A push consumer fetches up to 1,024 messages ahead of its handlers, however slow those are. */
const MAX_RENEWAL_MS = 3 * 3_600_000;
/** For a message that the consumer may never have got. It is as long as a remoting consumer may take over one. */
const MAX_UNCONFIRMED_MS = 15 * 60_000;
/** A consumer whose connection broke has opened another within this time, or has dropped out of its group. */
const RECONNECT_MS = 2 * 60_000;

interface Renewal {
  readonly clientId: string;
  readonly sinceMs: number;
  hasArrived: boolean;
}

/** The leases that run on while their push consumer is in its group. They are not in the log, so they end with a master. */
export class Renewals {
  readonly #renewals = new WeakMap<Lease, Renewal>();

  begin(lease: Lease, clientId: string, nowMs: number): void {
    this.#renewals.set(lease, { clientId, sinceMs: nowMs, hasArrived: false });
  }

  confirm(lease: Lease, clientId: string): void {
    const renewal = this.#renewals.get(lease);
    if (renewal?.clientId === clientId) renewal.hasArrived = true;
  }

  /** A proxy confirms answers in its client's place, and may have lost the last ones with that client's connection. */
  doubt(lease: Lease, clientId: string, nowMs: number): void {
    const renewal = this.#renewals.get(lease);
    if (renewal?.clientId === clientId && nowMs - renewal.sinceMs < RECONNECT_MS) renewal.hasArrived = false;
  }

  isRunning(lease: Lease, members: ReadonlySet<string> | undefined, nowMs: number): boolean {
    const renewal = this.#renewals.get(lease);
    if (!renewal || !members?.has(renewal.clientId)) return false;
    return nowMs - renewal.sinceMs < (renewal.hasArrived ? MAX_RENEWAL_MS : MAX_UNCONFIRMED_MS);
  }
}
