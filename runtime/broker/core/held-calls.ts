import type { ClientConnection } from '../master/client-connection.ts';
import { TimedQueue } from '../master/timed-queue.ts';
import type { Clock } from '../model/clock.ts';
import type { CallRequest } from '../model/messages.ts';

const MAX_CALLS = 100_000;

export interface Arrival {
  readonly connection: ClientConnection;
  readonly request: CallRequest;
}

/** Holds calls while the shard has no master. Refusing them would spend a client's three tries in milliseconds. */
export class HeldCalls {
  readonly #waiting: TimedQueue<Arrival & { readonly sinceMs: number }>;
  readonly #turnAway: (arrival: Arrival) => void;
  readonly #maxBytes: number;
  readonly #clock: Clock;
  #bytes = 0;

  constructor(clock: Clock, limitMs: () => number, maxBytes: number, turnAway: (arrival: Arrival) => void) {
    this.#clock = clock;
    this.#maxBytes = maxBytes;
    this.#turnAway = turnAway;
    this.#waiting = new TimedQueue(
      limitMs,
      (arrival) => {
        this.#bytes -= arrival.request.bytes;
        turnAway(arrival);
      },
      clock,
    );
  }

  hold(arrival: Arrival): void {
    const { connection, request } = arrival;
    if (this.#waiting.size >= MAX_CALLS || this.#bytes + request.bytes > this.#maxBytes)
      return this.#turnAway(arrival);
    this.#bytes += request.bytes;
    this.#waiting.push({ connection, request, sinceMs: this.#clock.monotonicMs() });
  }

  takeAll(): Arrival[] {
    this.#bytes = 0;
    return this.#waiting.takeAll();
  }
}
