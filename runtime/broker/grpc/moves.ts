import type { IncomingHttpHeaders } from 'node:http2';
import { LRUCache } from 'lru-cache';

/** A connection is worth moving once this many of its calls have been relayed. */
export const RELAYS_BEFORE_MOVE = 100;
/** With two followers, a client that is dealt to members at random then ends on the master 24 times in 25. */
const MAX_MOVES = 4;
const FORGET_AFTER_MS = 600_000;
const MAX_CLIENTS = 10_000;

/**
 * Tells whether a client sends a call again that crossed a GOAWAY. Node cannot send the warning GOAWAY that would let
 * such a call in, and the Java and Python SDKs turn gRPC's own retries off, so their user would see it fail. Of the
 * SDKs, which all name their language, only the one for Node.js is known to be safe.
 */
export function repeatsRefusedCalls(headers: IncomingHttpHeaders): boolean {
  return (
    headers['x-mq-language'] === undefined || (headers['user-agent']?.includes('grpc-node-js/') ?? false)
  );
}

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
