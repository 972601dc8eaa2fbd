import type { ClientConnection } from '../master/client-connection.ts';
import type { Clock } from '../model/clock.ts';
import type { Answer } from '../model/messages.ts';
import type { InnerCall } from './inner-client.ts';

/** By then a master that could be reached would have dropped the member for its silence. */
const GIVE_UP_MS = 120_000;
const PAUSE_MS = 500;
const MAX_PENDING = 10_000;

interface Dependencies {
  readonly clock: Clock;
  readonly call: (call: InnerCall) => Promise<Answer>;
}

/**
 * Tells the master of each consumer that has closed its connection, until one has the replicas' acknowledgement.
 * A new master would otherwise keep the consumer in its group, with queues that nobody reads.
 */
export class Departures {
  readonly #parts: Dependencies;
  #pending = 0;
  #isStopped = false;

  constructor(parts: Dependencies) {
    this.#parts = parts;
  }

  report({ memberships }: ClientConnection): void {
    for (const [group, { clientId, user }] of memberships)
      if (this.#pending < MAX_PENDING)
        void this.#tell({ operation: { type: 'depart', group, clientId }, user, bytes: 0 });
  }

  stop(): void {
    this.#isStopped = true;
  }

  async #tell(departure: InnerCall): Promise<void> {
    const { clock, call } = this.#parts;
    this.#pending++;
    for (
      const untilMs = clock.monotonicMs() + GIVE_UP_MS;
      !this.#isStopped && clock.monotonicMs() < untilMs;
    ) {
      const answer = await call(departure);
      if (answer.type === 'result' || answer.cause !== 'Unavailable') break;
      await new Promise<void>((resume) => clock.after(PAUSE_MS, resume));
    }
    this.#pending--;
  }
}
