import { segmentBytesFor } from './segment-size.ts';
import type { ShardState, Usage } from './shard-state.ts';

/** The index and a sorted file take about this many bytes for each record. */
export const RECORD_OVERHEAD_BYTES = 40;

/**
 * Each kind of write is taken until this many bytes are in use. Each limit leaves room for the writes of the next, so
 * the write that frees space always fits. On a usual volume they are 90%, 93%, 95%, 96% and 97%.
 */
export interface FillLimits {
  readonly send: number;
  /** The topics that hold little of the volume take sends up to here. */
  readonly lightSend: number;
  /** A move is a retry or a dead letter. Its original stays while another group has yet to read it. */
  readonly move: number;
  /** A release takes the place of its original: a timer that comes due, a commit, or a redriven dead letter. */
  readonly release: number;
  /** This is the move of a message that keeps the rest of its queue from being freed. */
  readonly unblock: number;
}

/** Sends must leave the room for these, which the volume does not hold yet. */
export interface Owed {
  /** The next snapshot would be about this large. */
  readonly stateBytes: number;
  readonly indexBytes: number;
}

/** `largestBytes` is the size of the largest message that may have to be stored again. */
export function fillLimits(
  capacityBytes: number,
  { snapshot }: Pick<ShardState, 'snapshot'>,
  largestBytes: number,
  { stateBytes, indexBytes }: Owed = { stateBytes: 0, indexBytes: 0 },
): FillLimits {
  const percent = capacityBytes / 100;
  const snapshotBytes = snapshot ? snapshot.end - snapshot.start : 0;
  // The rest is for bookkeeping, for the next snapshot, and for a file while it is rewritten.
  const unblock = capacityBytes - Math.max(3 * percent, segmentBytesFor(capacityBytes) + 2 * snapshotBytes);
  // A copy has a few more properties than its original.
  const copyBytes = largestBytes + 1024;
  const release = unblock - Math.max(percent, copyBytes);
  // A larger state takes its growth in the log and in the checkpoint, and lowers the limits above by twice that.
  const owedBytes = indexBytes + 4 * Math.max(0, stateBytes - snapshotBytes);
  const lightSend = release - Math.max(3 * percent, copyBytes) - owedBytes;
  return { send: lightSend - 3 * percent, lightSend, move: release - percent, release, unblock };
}

/** Returns about how much of the disk some live records take. */
export function footprint({ records, bytes }: Pick<Usage, 'records' | 'bytes'>): number {
  return bytes + records * RECORD_OVERHEAD_BYTES;
}

export function liveBytesOf({ topics }: ShardState): number {
  return topics.values().reduce((sum, { usage }) => sum + footprint(usage), 0);
}
