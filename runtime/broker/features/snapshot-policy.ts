import type { ShardState } from '../model/shard-state.ts';

/** With no hurry, snapshots take at most one part in this many of the log. */
export const SNAPSHOT_SPACING = 16;
/** What has died since the last snapshot waits this long for the next: more if the log has hardly grown. */
const WAIT_MS = { whenShort: 250, usual: 5000, whenIdle: 600_000 };

interface Situation {
  /** Sends are refused for want of space, or soon will be. */
  readonly isShort: boolean;
  readonly freeBytes: number;
  readonly segmentBytes: number;
  /** A snapshot would be about this large. */
  readonly stateBytes: number;
  readonly sinceSnapshotMs: number;
}

/** A store frees only what is before the last snapshot. This tells whether one is worth its bytes before the segment ends. */
export function isSnapshotDue(
  { appliedOffset, snapshot, expiredTo = 0 }: Pick<ShardState, 'appliedOffset' | 'snapshot' | 'expiredTo'>,
  { isShort, freeBytes, segmentBytes, stateBytes, sinceSnapshotMs }: Situation,
): boolean {
  if (freeBytes <= stateBytes) return false;
  const tailBytes = appliedOffset - (snapshot?.end ?? 0);
  // Leases, offsets and delivered timers die with no expiry.
  if (isShort && tailBytes >= Math.max(2 * stateBytes, segmentBytes / 4)) return true;
  if (expiredTo <= (snapshot?.start ?? 0)) return false;
  if (isShort && tailBytes >= stateBytes) return sinceSnapshotMs >= WAIT_MS.whenShort;
  return sinceSnapshotMs >= (tailBytes >= SNAPSHOT_SPACING * stateBytes ? WAIT_MS.usual : WAIT_MS.whenIdle);
}
