import type { Operation } from '../model/messages.ts';
import { Flag } from './frame.ts';
import type { Addressing } from './frame.ts';

/** Java clients after 5.3.1 reconnect on GO_AWAY, and repeat the request once. Any other client fails the request. */
const LAST_VERSION_WITHOUT_GO_AWAY = 475;
/** A connection younger than this is left alone, since a client's one repeat must not meet a second GO_AWAY. */
const MIN_AGE_MS = 3000;

/** Decides when the client of one connection is made to connect again. */
export class Reconnects {
  readonly #openedAtMs = performance.now();
  #isWanted = false;
  #isConsumer = false;
  #isClosing = false;

  /** Asks that the client move to another IO thread, if it can do that with no failed call. */
  request(): void {
    this.#isWanted = true;
  }

  /** This must see every request but sends. */
  note(operation: Operation): void {
    this.#isConsumer ||=
      operation.type === 'pull' || (operation.type === 'heartbeat' && operation.memberships.length > 0);
  }

  /** Tells whether to answer this send with GO_AWAY. */
  shouldGoAway({ version, flag }: Addressing): boolean {
    // A consumer that reconnects is out of its group until its next heartbeat.
    if (!this.#isWanted || this.#isConsumer) return false;
    if (version <= LAST_VERSION_WITHOUT_GO_AWAY || flag & Flag.oneway || !this.#isOldEnough) return false;
    this.#isWanted = false;
    return true;
  }

  /**
   * Tells whether to close the connection, now that this member may be cut off. The shard's address may lead to a
   * new master, and no client closes a connection over an error code.
   */
  shouldClose(): boolean {
    if (this.#isClosing || !this.#isOldEnough) return false;
    return (this.#isClosing = true);
  }

  get #isOldEnough(): boolean {
    return performance.now() - this.#openedAtMs > MIN_AGE_MS;
  }
}
