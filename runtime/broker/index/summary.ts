/** A file's set of queues is summed up in this many numbers of 32 bits. */
const QUEUE_WORDS = 32;

/** A summary is the little of a file's index that stays in memory, so that most searches pass the file without a read. */
export class Summary {
  /** These are the earliest and the latest time at which a message in one of its queues was stored. */
  firstStoredAtMs = Infinity;
  lastStoredAtMs = 0;
  /** The last timer is due at this time, which is 0 if there is none. */
  lastDueMs = 0;
  /** This counts messages of every kind. */
  messages = 0;
  queues = 0;
  /** A run is messages of one queue that lie one after another. */
  runs = 0;
  readonly #queueBits = new Uint32Array(QUEUE_WORDS);

  static decode(words: ArrayLike<number>): Summary {
    const summary = new Summary();
    const [firstStoredAtMs, lastStoredAtMs, lastDueMs, messages, queues, runs, ...bits] = Array.from(words);
    summary.#queueBits.set(bits);
    return Object.assign(summary, { firstStoredAtMs, lastStoredAtMs, lastDueMs, messages, queues, runs });
  }

  encode(): number[] {
    const { firstStoredAtMs, lastStoredAtMs, lastDueMs, messages, queues, runs } = this;
    return [firstStoredAtMs, lastStoredAtMs, lastDueMs, messages, queues, runs, ...this.#queueBits];
  }

  addQueue(key: number): void {
    const bit = bitOf(key);
    this.queues++;
    this.#queueBits[bit >>> 5]! |= 1 << bit;
  }

  mayHaveQueue(key: number): boolean {
    const bit = bitOf(key);
    return (this.#queueBits[bit >>> 5]! & (1 << bit)) !== 0;
  }
}

function bitOf(key: number): number {
  return (Math.imul(key, 0x9e3779b1) >>> 16) % (QUEUE_WORDS * 32);
}
