import { type ReplicaStatus, disksToFence, quorumFor } from '../../runtime/control/shard.ts';
import type { Disk, ShardRecord } from '../../runtime/control/shard.ts';
import { countDisks, isInSync, names, toSet, wait, waitForPerson } from './decision.ts';
import type { Decision, Observation, ShardPolicy } from './decision.ts';
import { canFollow, isOldRelease, refusesNeeded } from './releases.ts';

/** The next step for a record that has no master. */
export function elect(record: ShardRecord, replicas: readonly Observation[], policy: ShardPolicy): Decision {
  if (record.inSync.length === 0) return electFromAllDisks(record, replicas, policy);
  const voters = replicas.filter((replica) => isInSync(record, replica));
  // A master could acknowledge nothing yet, and a second log may show that this one has lost its tail.
  if (voters.length > 0 && replicas.length < policy.minInSync) {
    return wait(
      'WaitingForDisks',
      `a master needs ${policy.minInSync} members (spec.replication.minInSync); waiting for one of ${absentFrom(replicas, policy.members).join(', ')}`,
    );
  }
  if (countDisks(voters) < disksToFence(record)) return waitForVoters(record, voters, replicas);
  return awaitFences(record, voters) ?? electFromVoters(record, voters, replicas, policy);
}

/** A member that is in reach with another disk will not bring its recorded one back. */
function waitForVoters(
  record: ShardRecord,
  voters: readonly Observation[],
  replicas: readonly Observation[],
): Decision {
  const lacking = disksToFence(record) - countDisks(voters);
  const absent = unfencedDisks(record, voters);
  const replaced = absent.filter(({ name }) => replicas.some((replica) => replica.name === name));
  if (absent.length - replaced.length < lacking)
    return waitForPerson(
      `the disks of ${names(replaced)} are new, and an acknowledged message may have been only on their old ones: restore a volume, or use sluice promote`,
    );
  return wait(
    'NoSafeCandidate',
    `waiting for the disk of ${lacking} of ${names(absent)}: an acknowledged message may be on no other`,
  );
}

/** An unfenced replica may still be acknowledging the old master, so its position means nothing yet. */
function awaitFences({ epoch }: ShardRecord, voters: readonly Observation[]): Decision | undefined {
  const unfenced = voters.filter((replica) => replica.role !== 'Fenced' || replica.epoch !== epoch);
  if (unfenced.length === 0) return undefined;
  return wait('Fencing', `waiting for ${names(unfenced)} to adopt epoch ${epoch}`);
}

function electFromVoters(
  record: ShardRecord,
  voters: readonly Observation[],
  replicas: readonly Observation[],
  policy: ShardPolicy,
): Decision {
  // Any `disksToFence` voters include one that has every acknowledged write, so a log as long as theirs has too.
  const safe = voters.filter((candidate) => {
    const longer = voters.filter((voter) => compareLogs(voter, candidate) > 0);
    return countDisks(voters) - countDisks(longer) >= disksToFence(record);
  });
  const absent = absentFrom(
    replicas,
    record.inSync.map(({ name }) => name),
  );
  const candidates = soundest(safe, absent);
  if (candidates.length === 0) return waitForWholeLog(safe, absent);
  const chosen = longest(preferred(candidates, voters, policy));
  return promote(record, chosen, inheritedSet(record, chosen, voters, policy));
}

/** A log that lacks its start can serve from its checkpoint. That is a last resort, when no other disk can come. */
function soundest(safe: readonly Observation[], absent: readonly string[]): readonly Observation[] {
  const whole = safe.filter(({ logDefect }) => logDefect === undefined);
  if (whole.length > 0 || absent.length > 0) return whole;
  return safe.filter(({ logDefect }) => logDefect === 'MissingStart');
}

function waitForWholeLog(unfit: readonly Observation[], absent: readonly string[]): Decision {
  const outlook =
    absent.length > 0 ? `waiting for ${absent.join(', ')}` : 'no other is known to be as far along';
  return wait('NoSafeCandidate', `the log of ${names(unfit)} lacks its oldest segments; ${outlook}`);
}

/** Wishes narrow the choice among safe candidates, as long as they leave one. */
function preferred(
  candidates: readonly Observation[],
  voters: readonly Observation[],
  policy: ShardPolicy,
): readonly Observation[] {
  const successor = voters.find((replica) => replica.handover?.to)?.handover?.to;
  const wishes = [
    (replica: Observation): boolean => !replica.leaving,
    (replica: Observation): boolean => !refusesNeeded(replica, voters, policy),
    (replica: Observation): boolean => !replica.handover && !replica.cutOff,
    (replica: Observation): boolean => replica.name === successor,
    // Under such a master every member stays in sync, and the upgrade can still be rolled back.
    isOldRelease,
  ];
  return wishes.reduce((left, wish) => (left.some(wish) ? left.filter(wish) : left), candidates);
}

interface RecordedSet {
  readonly inSync: readonly Disk[];
  readonly quorum?: number;
  readonly missedElection?: Disk[];
}

/** The in-sync set that a new master starts with. */
function inheritedSet(
  record: ShardRecord,
  chosen: Observation,
  voters: readonly Observation[],
  { minInSync }: ShardPolicy,
): RecordedSet {
  const knowsQuorums = !isOldRelease(chosen);
  // Some members may lag, so only the master can change the set, once it has brought enough of them up to date.
  // A master of release 0.1 would take each of them to hold everything, so it is given no set and builds its own.
  if (disksToFence(record) > 1)
    return knowsQuorums ? { ...record, missedElection: unfencedDisks(record, voters) } : { inSync: [] };
  const staying = voters.filter((replica) => !replica.leaving && canFollow(replica, chosen));
  const inSync = staying.length >= minInSync ? staying : record.inSync;
  const keepsQuorum = knowsQuorums && record.quorum !== undefined;
  return { inSync, quorum: keepsQuorum ? quorumFor(inSync.length, minInSync) : undefined };
}

/** With no set to go by, the most advanced log holds every acknowledged write unless all its copies were lost. */
function electFromAllDisks(
  record: ShardRecord,
  disks: readonly Observation[],
  policy: ShardPolicy,
): Decision {
  const waiting = awaitEveryDisk(disks, policy) ?? awaitFences(record, disks);
  if (waiting) return waiting;
  if (disks.every(({ lastEpoch, logDefect }) => lastEpoch === 0 && !logDefect))
    return promote(record, longest(disks), { inSync: disks });
  const lost = disks.filter(({ lastEpoch, logDefect }) => lastEpoch === 0 || logDefect === 'DamagedTail');
  const kept = disks.filter((disk) => !lost.includes(disk));
  if (lost.length >= policy.minInSync || kept.length === 0) {
    return wait(
      'NoSafeCandidate',
      `the record is missing and the disks of ${names(lost)} are empty or damaged: they may have held the only copies of acknowledged messages`,
    );
  }
  const safe = kept.filter((disk) => compareLogs(disk, longest(kept)) === 0);
  const candidates = soundest(safe, []);
  if (candidates.length === 0) return waitForWholeLog(safe, []);
  return promote(record, longest(candidates), { inSync: [] });
}

export function awaitEveryDisk(replicas: readonly Observation[], policy: ShardPolicy): Decision | undefined {
  const absent = absentFrom(replicas, policy.members);
  if (absent.length === 0) return undefined;
  return wait(
    'WaitingForDisks',
    `no in-sync set is recorded, so every disk is needed; waiting for ${absent.join(', ')}`,
  );
}

function compareLogs(one: ReplicaStatus, other: ReplicaStatus): number {
  return one.lastEpoch - other.lastEpoch || one.endOffset - other.endOffset;
}

function longest(candidates: readonly Observation[]): Observation {
  return candidates.toSorted(
    (one, other) => compareLogs(other, one) || one.name.localeCompare(other.name),
  )[0]!;
}

function promote(record: ShardRecord, chosen: Observation, set: RecordedSet): Decision {
  const message = `${chosen.name} is master in epoch ${record.epoch}`;
  return { kind: 'write', reason: 'MasterElected', message, record: withMaster(record, chosen, set) };
}

export function withMaster(
  { epoch, version }: ShardRecord,
  { name, incarnation, host, replicationPort, remotingPort }: Observation,
  { inSync, quorum, missedElection }: RecordedSet,
): ShardRecord {
  return {
    epoch,
    version: version + 1,
    master: { name, incarnation, host, replicationPort, remotingPort },
    inSync: toSet(inSync),
    quorum,
    missedElection,
  };
}

function unfencedDisks({ inSync }: ShardRecord, voters: readonly Observation[]): Disk[] {
  return inSync.filter(({ diskId }) => !voters.some((voter) => voter.diskId === diskId));
}

function absentFrom(replicas: readonly Observation[], members: readonly string[]): string[] {
  return members.filter((name) => !replicas.some((replica) => replica.name === name));
}

/** Puts first the log whose forced promotion would lose least. A log that gives no state would be dropped whole. */
export function rankForPromotion(logs: readonly ReplicaStatus[]): ReplicaStatus[] {
  const lack = ({ logDefect }: ReplicaStatus): number => ['Incomplete', 'NoState'].indexOf(logDefect ?? '');
  return logs.toSorted((a, b) => lack(a) - lack(b) || compareLogs(b, a));
}
