import type { Call } from './call.ts';
import type { CallQueue } from './call-queue.ts';
import { FifoQueue } from './fifo-queue.ts';

interface Subqueue extends CallQueue {
  /** The queue would give this call up first. */
  readonly newest: Call | undefined;
}

/** Callers take turns, and so do the flows of one caller. More flows win a caller nothing from the others. */
export function createFairQueue(): CallQueue {
  return new RoundRobin('caller', () => new RoundRobin('flow', () => new FifoQueue()));
}

/** Serves its subqueues in turn. When the whole queue is full, the longest subqueue makes room for the others. */
class RoundRobin implements Subqueue {
  size = 0;
  readonly #key: 'caller' | 'flow';
  readonly #createSubqueue: () => Subqueue;
  /** The subqueues are in the order of their turns, and none is empty. */
  readonly #subqueues = new Map<number | string, Subqueue>();
  /** The longest subqueue is tracked as calls arrive, so that a flood is found without a search. */
  #longest: Subqueue | undefined;
  #lastServed: number | string = '';

  constructor(key: 'caller' | 'flow', createSubqueue: () => Subqueue) {
    this.#key = key;
    this.#createSubqueue = createSubqueue;
  }

  get newest(): Call | undefined {
    return (this.#longest?.size ? this.#longest : this.#subqueues.values().next().value)?.newest;
  }

  push(call: Call): void {
    let subqueue = this.#subqueues.get(call[this.#key]);
    if (!subqueue) this.#subqueues.set(call[this.#key], (subqueue = this.#createSubqueue()));
    subqueue.push(call);
    this.#noteLength(subqueue);
    this.size++;
  }

  remove(call: Call): void {
    const subqueue = this.#subqueues.get(call[this.#key])!;
    subqueue.remove(call);
    if (subqueue.size === 0) this.#subqueues.delete(call[this.#key]);
    this.size--;
  }

  take(): Call | undefined {
    // The subqueue that had the last turn goes to the back only now, behind those that came while its call ran.
    const served = this.#subqueues.get(this.#lastServed);
    if (served && this.#subqueues.size > 1 && this.#subqueues.delete(this.#lastServed))
      this.#subqueues.set(this.#lastServed, served);
    const subqueue = this.#subqueues.values().next().value;
    const call = subqueue?.take();
    if (!subqueue || !call) return undefined;
    this.#lastServed = call[this.#key];
    if (subqueue.size === 0) this.#subqueues.delete(this.#lastServed);
    this.size--;
    return call;
  }

  findDisplaced(newcomer: Call): Call | undefined {
    const subqueue = this.#subqueues.get(newcomer[this.#key]);
    // A flood whose calls are being refused pushes nothing, so its length is noted here too.
    if (subqueue) this.#noteLength(subqueue);
    const isOutnumbered = (this.#longest?.size ?? 0) > (subqueue?.size ?? 0) + 1;
    return isOutnumbered ? this.newest : subqueue?.findDisplaced?.(newcomer);
  }

  #noteLength(subqueue: Subqueue): void {
    if (subqueue.size > (this.#longest?.size ?? 0)) this.#longest = subqueue;
  }
}
