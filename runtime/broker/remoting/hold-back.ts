import type { Stored } from '../model/send-bundle.ts';

/** A front end goes by the master's word for this long. */
const LASTS_MS = 500;

/** Remembers that the master has lately held a tenant's sends back, which it says in their answers. */
export class HoldBack {
  #cause: Stored['heldBy'];
  #untilMs = 0;

  note({ heldBy }: Stored): void {
    if (!heldBy) return;
    this.#cause = heldBy;
    this.#untilMs = performance.now() + LASTS_MS;
  }

  get cause(): Stored['heldBy'] {
    if (this.#cause && performance.now() >= this.#untilMs) this.#cause = undefined;
    return this.#cause;
  }
}
