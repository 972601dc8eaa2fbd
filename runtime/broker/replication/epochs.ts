import type { EpochStart, LogHistory, LogPosition } from '../model/log-history.ts';
import type { Hello, MeetingPoint } from './protocol.ts';

/**
 * Returns the length of the prefix that two logs share. One process writes an epoch, so within it logs differ only in
 * length.
 */
function sharedLength(ours: LogHistory, theirs: LogHistory): number {
  const placeInTheirs = ({ epoch, offset, incarnation }: EpochStart): number =>
    theirs.epochs.findLastIndex(
      (other) => other.epoch === epoch && other.offset === offset && other.incarnation === incarnation,
    );
  const last = ours.epochs.findLastIndex((start) => placeInTheirs(start) >= 0);
  if (last < 0) return 0;
  const theirNext = theirs.epochs[placeInTheirs(ours.epochs[last]!) + 1];
  return Math.min(ours.epochs[last + 1]?.offset ?? ours.end, theirNext?.offset ?? theirs.end);
}

interface Circumstances {
  /** The follower may have the only other copy of an acknowledged write. */
  readonly isNeeded: boolean;
  readonly replicatedOffset: number;
  /** The last forced promotion began this epoch. */
  readonly forcedEpoch: number;
}

/** Returns where a follower continues, and what it must first do with the log that it has. */
export function meetingPoint(
  master: LogPosition,
  follower: Omit<Hello, 'type' | 'record' | 'name' | 'diskId'>,
  { isNeeded, replicatedOffset, forcedEpoch }: Circumstances,
): MeetingPoint {
  const shared = sharedLength(master, follower);
  const written = Math.min(shared, follower.durableEnd ?? shared);
  const isCut = shared < follower.end;
  // A forced promotion takes back records on the strength of which the follower may have freed messages.
  const hasFreedTooMuch = isCut && follower.start > 0 && forcedEpoch > (follower.epochs.at(-1)?.epoch ?? 0);
  const { unreadableOffset = -1 } = master;
  const cannotContinue =
    written < master.start || shared < follower.start || unreadableOffset >= shared || follower.lacksState;
  const starts = master.snapshotStarts.filter((start) => start > unreadableOffset);
  const start = starts.findLast((candidate) => candidate < replicatedOffset) ?? starts[0];
  if (start !== undefined && (cannotContinue || hasFreedTooMuch)) {
    const epochs = master.epochs.filter(({ offset }) => offset < start);
    const keptEnd = hasFreedTooMuch ? 0 : Math.min(written, start);
    return { from: start, restarts: true, skip: { start, keptEnd, epochs } };
  }
  // With no snapshot to skip to, the master has freed no single message, and its log has all that there is.
  const restarts = shared < master.start || shared < follower.start || (hasFreedTooMuch && !isNeeded);
  return { from: restarts ? master.start : shared, restarts };
}
