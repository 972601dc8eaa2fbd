import type { EpochStart, LogHistory } from '../model/log-history.ts';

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

/**
 * Returns where a follower continues, and whether it must first drop all that it has. A follower that `isNeeded` drops
 * only what is trimmed.
 */
export function meetingPoint(
  master: LogHistory,
  follower: LogHistory,
  isNeeded: boolean,
): { from: number; restarts: boolean } {
  const shared = sharedLength(master, follower);
  // After a forced promotion, a cut may take the snapshot that stood for what the follower has deleted.
  const mayLoseItsState = !isNeeded && shared < follower.end && follower.start > master.start;
  const restarts = shared < master.start || shared < follower.start || mayLoseItsState;
  return { from: restarts ? master.start : shared, restarts };
}
