import { endOf } from '../model/log-history.ts';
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

type FollowerLog = Omit<Hello, 'type' | 'record' | 'name' | 'diskId'>;

/** Returns where a follower continues, and what it must first do with the log that it has. */
export function meetingPoint(
  master: LogPosition,
  follower: FollowerLog,
  { isNeeded, replicatedOffset, forcedEpoch }: Circumstances,
): MeetingPoint {
  const shared = sharedLength(master, follower);
  const written = Math.min(shared, follower.durableEnd ?? shared);
  // A forced promotion takes back records on the strength of which the follower may have freed messages.
  const hasFreedTooMuch =
    shared < follower.end && follower.start > 0 && forcedEpoch > endOf(follower).lastEpoch;
  const mustSkip = hasFreedTooMuch || written < master.start || cannotContinue(master, follower, shared);
  const start = mustSkip ? chooseSnapshot(master, replicatedOffset) : undefined;
  if (start !== undefined) {
    const epochs = master.epochs.filter(({ offset }) => offset < start);
    const keptEnd = hasFreedTooMuch ? 0 : Math.min(written, start);
    return { from: start, restarts: true, skip: { start, keptEnd, epochs } };
  }
  // With no snapshot to skip to, the master has freed no single message, and its log has all that there is.
  const restarts = shared < master.start || losesItsStart(follower, shared) || (hasFreedTooMuch && !isNeeded);
  return { from: restarts ? master.start : shared, restarts };
}

function cannotContinue(
  { unreadableOffset = -1 }: LogPosition,
  follower: FollowerLog,
  shared: number,
): boolean {
  return losesItsStart(follower, shared) || unreadableOffset >= shared || follower.lacksState === true;
}

/** The last snapshot that no election can take back leaves the follower the least log to hold. */
function chooseSnapshot(
  { snapshotStarts, unreadableOffset = -1 }: LogPosition,
  replicatedOffset: number,
): number | undefined {
  const starts = snapshotStarts.filter((start) => start > unreadableOffset);
  return starts.findLast((start) => start < replicatedOffset) ?? starts[0];
}

/** A cut would take the log's first segment, and with it the snapshot that stands for all before. */
function losesItsStart({ start, end }: LogHistory, shared: number): boolean {
  return shared < start || (shared === start && start > 0 && end > start);
}
