// Cloning a call's origin costs more than the rest of the call, and most calls share theirs with an earlier one. So both
// ends of a worker's channel number the latest origins in the same way, and a known one travels as its number.
import type { CallSource } from './messages.ts';

const SLOTS = 1024;

export class OriginSender {
  readonly #slots = new Map<CallSource, number>();
  readonly #origins: CallSource[] = [];
  #next = 0;

  send(origin: CallSource): CallSource | number {
    const slot = this.#slots.get(origin);
    if (slot !== undefined || origin.message) return slot ?? origin;
    this.#slots.delete(this.#origins[this.#next]!);
    this.#slots.set((this.#origins[this.#next] = origin), this.#next);
    this.#next = (this.#next + 1) % SLOTS;
    return origin;
  }
}

export class OriginReceiver {
  readonly #origins: CallSource[] = [];
  #next = 0;

  receive(sent: CallSource | number): CallSource {
    if (typeof sent === 'number') return this.#origins[sent]!;
    // A message's origin is never used again.
    if (sent.message) return sent;
    this.#origins[this.#next] = sent;
    this.#next = (this.#next + 1) % SLOTS;
    return sent;
  }
}
