import type { ReplicaLoad } from '../../control/report.ts';

/** At most this many shipments are timed at once. Later ones go untimed until the follower has caught up. */
const MAX_TIMED_SHIPMENTS = 1024;

/** Measures how long one follower takes to acknowledge what it is sent. */
export class AckTimes {
  readonly #name: string;
  readonly #shipments: { end: number; atMs: number }[] = [];
  #ackedOffset = 0;
  #acks = 0;
  #ackMs = 0;

  constructor(name: string) {
    this.#name = name;
  }

  shipped(end: number): void {
    if (this.#shipments.length < MAX_TIMED_SHIPMENTS) this.#shipments.push({ end, atMs: performance.now() });
  }

  acknowledged(offset: number): void {
    const nowMs = performance.now();
    this.#ackedOffset = offset;
    while ((this.#shipments[0]?.end ?? Infinity) <= offset) {
      this.#acks++;
      this.#ackMs += nowMs - this.#shipments.shift()!.atMs;
    }
  }

  take(logEnd: number): ReplicaLoad {
    const nowMs = performance.now();
    const waitingMs = nowMs - (this.#shipments[0]?.atMs ?? nowMs);
    const lagBytes = Math.max(0, logEnd - this.#ackedOffset);
    const load = { name: this.#name, acks: this.#acks, ackMs: this.#ackMs, waitingMs, lagBytes };
    [this.#acks, this.#ackMs] = [0, 0];
    return load;
  }
}
