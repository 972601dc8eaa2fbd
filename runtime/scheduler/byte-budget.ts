import type { Priority } from '../control/settings.ts';
import type { Call, Refusal } from './call.ts';

/** Each priority above Normal may always hold this share of the cap, however much the others hold. */
const RESERVED_SHARE = 1 / 8;

/** Caps the bytes of all the pod's calls that are queued, running or not yet answered. */
export class ByteBudget {
  heldBytes = 0;
  refusal!: Refusal;
  #maxBytes = 0;
  readonly #heldByPriority: Record<Priority, number> = {
    Normal: 0,
    High: 0,
    Replication: 0,
    MetaTransition: 0,
  };

  configure(maxBytes: number): void {
    const field = 'spec.scheduler.maxQueueBytes';
    const message = `the call does not fit under the cap of ${maxBytes} bytes of calls in progress; raise ${field}`;
    this.#maxBytes = maxBytes;
    this.refusal = { cause: 'QueueBytes', field, message };
  }

  hasRoomFor({ bytes, callClass: { priority } }: Call): boolean {
    if (this.heldBytes + bytes <= this.#maxBytes) return true;
    return priority !== 'Normal' && this.#heldByPriority[priority] + bytes <= this.#maxBytes * RESERVED_SHARE;
  }

  hold(call: Call): void {
    call.holdsBytes = true;
    this.#add(call.callClass.priority, call.bytes);
  }

  release(call: Call): void {
    if (!call.holdsBytes) return;
    call.holdsBytes = false;
    this.#add(call.callClass.priority, -call.bytes);
  }

  #add(priority: Priority, bytes: number): void {
    this.heldBytes += bytes;
    if (priority !== 'Normal') this.#heldByPriority[priority] += bytes;
  }
}
