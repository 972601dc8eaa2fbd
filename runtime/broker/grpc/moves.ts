import { LRUCache } from 'lru-cache';

/** A connection is worth moving once this many of its calls have been relayed. */
export const RELAYS_BEFORE_MOVE = 100;
/** With two followers, a client that is dealt to members at random then ends on the master 24 times in 25. */
const MAX_MOVES = 4;
const FORGET_AFTER_MS = 600_000;
const MAX_CLIENTS = 10_000;

/**
 * Decides which clients a follower sends away, in the hope that their address leads to the master next time. Some
 * addresses never do, such as a port-forward to this pod, so each client is sent away only a few times.
 */
export class Moves {
  readonly #moves = new LRUCache<string, { count: number; lastMs: number }>({ max: MAX_CLIENTS });

  /** Returns whether this client is to be sent away now, and counts that. */
  take(client: string, nowMs: number): boolean {
    const known = this.#moves.get(client);
    const count = known && nowMs - known.lastMs < FORGET_AFTER_MS ? known.count : 0;
    if (count < MAX_MOVES) this.#moves.set(client, { count: count + 1, lastMs: nowMs });
    return count < MAX_MOVES;
  }
}
