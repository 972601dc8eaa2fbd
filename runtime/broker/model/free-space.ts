/** A file takes whole blocks, which have this size on the usual file systems. So it may take this much beyond its bytes. */
export const BLOCK_BYTES = 4096;

/** These are running totals of what a store puts on its volume. */
export interface Writes {
  readonly logEnd: number;
  readonly indexBytes: number;
  /** This counts segments and indexes. */
  readonly files: number;
}

/**
 * Returns how much is free at least, given how much was at the last look. Too high a figure would let sends pass their
 * limit, and keep the room of the writes that come after them. Too low a figure lasts only until the next look.
 */
export function estimateFreeBytes(seenBytes: number, atLook: Writes, now: Writes): number {
  const takenBytes =
    Math.max(0, now.logEnd - atLook.logEnd) +
    (now.indexBytes - atLook.indexBytes) +
    (now.files - atLook.files) * BLOCK_BYTES;
  return Math.max(0, seenBytes - takenBytes);
}
