const MIB = 1024 * 1024;
/** With this much memory, or with no limit, every buffer has its full size. */
const AMPLE_BYTES = 1024 * MIB;
/** The state reaches its full size only with this much memory. */
const AMPLE_FOR_STATE_BYTES = 2048 * MIB;
/** The largest message must fit in each buffer. */
const MIN_BYTES = 5 * MIB;

/** A plan bounds each of a broker's buffers, in bytes. */
export type MemoryPlan = Record<keyof typeof FULL_SIZES, number>;

const FULL_SIZES = {
  /** The cache keeps the end of the log. A further half of this size keeps what was last read from the log's files. */
  cache: 32 * MIB,
  /** Sends that timed out give their bytes back to the scheduler, so a stuck disk needs a bound of its own. */
  unwritten: 128 * MIB,
  /**
   * This bounds the unanswered requests of each IO thread. It is well within the default `maxQueueBytes`, so that fast
   * producers are made to wait before any is refused.
   */
  intake: 24 * MIB,
  /**
   * This bounds topics, groups, offsets, locks and transactions, as JSON. They take about ten times that on the heap.
   */
  state: 48 * MIB,
  /** This bounds the messages on their way to consumers, beyond the little that each connection may always have. */
  deliveries: 16 * MIB,
};

export function planMemory(limitBytes = Infinity): MemoryPlan {
  const sizes = Object.entries(FULL_SIZES).map(([name, bytes]) => {
    const share = Math.min(1, limitBytes / (name === 'state' ? AMPLE_FOR_STATE_BYTES : AMPLE_BYTES));
    return [name, Math.max(MIN_BYTES, bytes * share)];
  });
  return Object.fromEntries(sizes) as MemoryPlan;
}
