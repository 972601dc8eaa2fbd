const MIB = 1024 * 1024;
/** With this much, or no limit, every buffer has its full size. */
const AMPLE_BYTES = 1024 * MIB;
/** The state reaches its full size only with this much. */
const AMPLE_FOR_STATE_BYTES = 2048 * MIB;
/** The largest message must fit in each. */
const MIN_BYTES = 5 * MIB;

/** The bounds of a broker's buffers, in bytes. */
export type MemoryPlan = Record<keyof typeof FULL_SIZES, number>;

const FULL_SIZES = {
  /** The end of the log. Half as much again holds what was last read from its files. */
  cache: 32 * MIB,
  /** Sends that timed out give their bytes back to the scheduler, so a stuck disk needs a bound of its own. */
  unwritten: 128 * MIB,
  /** The unanswered requests of each IO thread. */
  intake: 72 * MIB,
  /** Topics, groups, offsets, locks and transactions, as JSON. The heap holds about ten times that. */
  state: 48 * MIB,
  /** Messages on their way to consumers, beyond the little that each connection may always have. */
  deliveries: 16 * MIB,
};

export function planMemory(limitBytes = Infinity): MemoryPlan {
  const sizes = Object.entries(FULL_SIZES).map(([name, bytes]) => {
    const share = Math.min(1, limitBytes / (name === 'state' ? AMPLE_FOR_STATE_BYTES : AMPLE_BYTES));
    return [name, Math.max(MIN_BYTES, bytes * share)];
  });
  return Object.fromEntries(sizes) as MemoryPlan;
}
