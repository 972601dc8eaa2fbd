import type { Call } from './call.ts';
import type { CallQueue } from './call-queue.ts';
import { FifoQueue } from './fifo-queue.ts';

interface Line extends CallQueue {
  /** The queue would give this call up first. */
  readonly newest: Call | undefined;
}

/** Callers take turns, and so do the flows of one caller. More flows win a caller nothing from the others. */
export function createFairQueue(): CallQueue {
  return new Turns('caller', () => new Turns('flow', () => new FifoQueue()));
}

/** Serves its subqueues in turn. When the whole queue is full, the longest subqueue makes room for the others. */
class Turns implements Line {
  size = 0;
  readonly #key: 'caller' | 'flow';
  readonly #createLine: () => Line;
  /** The subqueues are in the order of their turns, and none is empty. */
  readonly #lines = new Map<number | string, Line>();
  /** The longest subqueue is tracked as calls arrive, so that a flood is found without a search. */
  #longest: Line | undefined;
  #lastServed: number | string = '';

  constructor(key: 'caller' | 'flow', createLine: () => Line) {
    this.#key = key;
    this.#createLine = createLine;
  }

  get newest(): Call | undefined {
    return (this.#longest?.size ? this.#longest : this.#lines.values().next().value)?.newest;
  }

  push(call: Call): void {
    let line = this.#lines.get(call[this.#key]);
    if (!line) this.#lines.set(call[this.#key], (line = this.#createLine()));
    line.push(call);
    this.#noteLength(line);
    this.size++;
  }

  remove(call: Call): void {
    const line = this.#lines.get(call[this.#key])!;
    line.remove(call);
    if (line.size === 0) this.#lines.delete(call[this.#key]);
    this.size--;
  }

  take(): Call | undefined {
    // The subqueue that had the last turn goes to the back only now, behind those that came while its call ran.
    const served = this.#lines.get(this.#lastServed);
    if (served && this.#lines.size > 1 && this.#lines.delete(this.#lastServed))
      this.#lines.set(this.#lastServed, served);
    const line = this.#lines.values().next().value;
    const call = line?.take();
    if (!line || !call) return undefined;
    this.#lastServed = call[this.#key];
    if (line.size === 0) this.#lines.delete(this.#lastServed);
    this.size--;
    return call;
  }

  findDisplaced(newcomer: Call): Call | undefined {
    const line = this.#lines.get(newcomer[this.#key]);
    // A flood whose calls are being refused pushes nothing, so its length is noted here too.
    if (line) this.#noteLength(line);
    const isOutnumbered = (this.#longest?.size ?? 0) > (line?.size ?? 0) + 1;
    return isOutnumbered ? this.newest : line?.findDisplaced?.(newcomer);
  }

  #noteLength(line: Line): void {
    if (line.size > (this.#longest?.size ?? 0)) this.#longest = line;
  }
}
