import {
  type Disk,
  MAX_REPLICAS_PER_SHARD,
  type ReplicaStatus,
  type ShardRecord,
} from '../../runtime/control/shard.ts';

/** The latest status of a replica that the operator can reach now, and where its siblings reach it. */
export interface Observation extends ReplicaStatus {
  readonly host: string;
  readonly replicationPort: number;
  readonly remotingPort: number;
}

export interface ShardPolicy {
  /** Every member that the shard should have, reachable or not. */
  readonly members: readonly string[];
  readonly minInSync: number;
}

type WaitReason = 'WaitingForDisks' | 'Fencing' | 'NoSafeCandidate' | 'MasterUnreachable';
type WriteReason =
  'RecordRebuilt' | 'ElectionStarted' | 'MasterElected' | 'InSyncChanged' | 'PromotedWithDataLoss';

export type Decision =
  | { readonly kind: 'steady' }
  | { readonly kind: 'wait'; readonly reason: WaitReason; readonly message: string }
  | {
      readonly kind: 'write';
      readonly reason: WriteReason;
      readonly message: string;
      /** To be written only if the stored record is still the one that the decision was made from. */
      readonly record: ShardRecord;
    };

/** With no record, a forced promotion has to pass the epoch of any disk that comes back later. */
const UNSEEN_EPOCHS = 1000;

/** The next step for one shard. Stale inputs are safe: they lead to a write that conflicts, or a needless election. */
export function decideShard(
  record: ShardRecord | undefined,
  replicas: readonly Observation[],
  policy: ShardPolicy,
): Decision {
  const safe = decideSafely(record, replicas, policy);
  const forced = safe.kind === 'wait' ? replicas.find((replica) => replica.forced) : undefined;
  const decision =
    forced && safe.kind === 'wait' && safe.reason !== 'Fencing' ? force(record, forced, replicas) : safe;
  if (decision.kind !== 'write' || !record) return decision;
  return { ...decision, record: withHistory(record, decision.record) };
}

/** Carries over what no election depends on. */
function withHistory(previous: ShardRecord, next: ShardRecord): ShardRecord {
  const outOfSync = [...(previous.outOfSync ?? []), ...previous.inSync]
    .filter(({ name }) => !next.inSync.some((disk) => disk.name === name))
    .slice(-MAX_REPLICAS_PER_SHARD);
  return {
    ...next,
    forcedPromotion: next.forcedPromotion ?? previous.forcedPromotion,
    outOfSync: outOfSync.length > 0 ? outOfSync : undefined,
    removal: previous.removal,
  };
}

/** What a person's `--accept-data-loss` does where the rules would wait. */
function force(
  record: ShardRecord | undefined,
  forced: Observation,
  replicas: readonly Observation[],
): Decision {
  const { name: member, endOffset } = forced;
  const message = `${member} is promoted by force; whatever other disks have past log offset ${endOffset} is given up`;
  if (!record || replicas.some((replica) => isAhead(replica, record))) {
    const epoch = Math.max(...replicas.map((replica) => replica.epoch)) + UNSEEN_EPOCHS;
    return startElection(
      { epoch, version: 0, inSync: record?.inSync ?? [] },
      `${member} is to be promoted by force`,
    );
  }
  if (record.master) return startElection(record, `${member} is to be promoted by force`);
  if (forced.role !== 'Fenced' || forced.epoch !== record.epoch)
    return wait('Fencing', `waiting for ${member} to adopt epoch ${record.epoch}`);
  const forcedPromotion = { epoch: record.epoch, member, endOffset };
  return {
    kind: 'write',
    reason: 'PromotedWithDataLoss',
    message,
    record: { ...withMaster(record, forced, []), forcedPromotion },
  };
}

function decideSafely(
  record: ShardRecord | undefined,
  replicas: readonly Observation[],
  policy: ShardPolicy,
): Decision {
  if (!record) return rebuildRecord(replicas, policy);
  const ahead = replicas.filter((replica) => isAhead(replica, record));
  // A disk from outside the set may be another cluster's. It cannot void the record, nor be passed over in an election.
  if (ahead.some((replica) => record.inSync.length === 0 || isInSync(record, replica))) {
    return rebuildRecord(replicas, policy);
  }
  if (record.master) return watchMaster(record, record.master, replicas, policy);
  // A stuck disk can never be fenced, so it counts as absent.
  if (ahead.length === 0)
    return elect(
      record,
      replicas.filter((replica) => !replica.diskStuck),
      policy,
    );
  return wait(
    'NoSafeCandidate',
    `the disk of ${names(ahead)} has seen a newer record: if the BrokerShard came from a backup, delete it; if the volume is another cluster's, replace it`,
  );
}

function watchMaster(
  record: ShardRecord,
  { name, incarnation }: NonNullable<ShardRecord['master']>,
  replicas: readonly Observation[],
  policy: ShardPolicy,
): Decision {
  const master = replicas.find((replica) => replica.name === name);
  const heirs = replicas.filter((replica) => replica !== master && isInSync(record, replica));
  const witnesses = heirs.filter((replica) => replica.epoch === record.epoch && replica.masterLost);
  if (!master) {
    const [witness] = witnesses;
    return witness
      ? startElection(record, `${witness.name} confirms that the master ${name} is gone`)
      : wait(
          'MasterUnreachable',
          `cannot reach the master ${name}, and no in-sync replica confirms that it is gone`,
        );
  }
  if (master.incarnation !== incarnation) return startElection(record, `the master ${name} restarted`);
  if (master.cutOff && witnesses.length >= policy.minInSync)
    return startElection(record, `the master ${name} is cut off from ${names(witnesses)}`);
  const able = replicas.filter((replica) => !replica.diskStuck);
  const wish = wishToStepDown(master);
  if (
    wish &&
    able.length >= policy.minInSync &&
    heirs.some((replica) => !replica.leaving && !replica.diskStuck)
  )
    return startElection(record, `the master ${name} ${wish}`);
  return reviewProposal(record, master, policy);
}

function wishToStepDown({ leaving, handover, diskStuck }: Observation): string | undefined {
  if (diskStuck) return 'has a stuck disk';
  return leaving ? 'is shutting down' : handover && 'hands over';
}

/** The members that the shard's address should lead to. Those that are not master hold and forward requests. */
export function chooseRoute(record: ShardRecord | undefined, replicas: readonly Observation[]): string[] {
  if (record && replicas.some((replica) => isInSync(record, replica) && isAhead(replica, record))) return [];
  return record?.master ? [record.master.name] : replicas.map((replica) => replica.name).toSorted();
}

/** The stored record was restored from a backup, or our copy of it is stale and the write will conflict. */
function isAhead(replica: Observation, record: ShardRecord): boolean {
  return replica.epoch === record.epoch ? replica.version > record.version : replica.epoch > record.epoch;
}

function isInSync(record: ShardRecord, { diskId }: Disk): boolean {
  return record.inSync.some((member) => member.diskId === diskId);
}

function rebuildRecord(replicas: readonly Observation[], policy: ShardPolicy): Decision {
  const missing = absentFrom(replicas, policy.members);
  if (missing.length > 0) return waitForDisks(missing);
  const epoch = Math.max(...replicas.map((replica) => replica.epoch)) + 1;
  const message = `every disk has answered; electing a master for epoch ${epoch}`;
  return { kind: 'write', reason: 'RecordRebuilt', message, record: { epoch, version: 1, inSync: [] } };
}

/** The new epoch is recorded before anyone is fenced, which freezes the in-sync set. */
function startElection({ epoch, version, inSync }: ShardRecord, message: string): Decision {
  const record = { epoch: epoch + 1, version: version + 1, inSync };
  return { kind: 'write', reason: 'ElectionStarted', message, record };
}

function elect(record: ShardRecord, replicas: readonly Observation[], policy: ShardPolicy): Decision {
  const setIsKnown = record.inSync.length > 0;
  const missing = setIsKnown ? [] : absentFrom(replicas, policy.members);
  if (missing.length > 0) return waitForDisks(missing);

  const candidates = setIsKnown ? replicas.filter((replica) => isInSync(record, replica)) : replicas;
  if (candidates.length === 0) {
    return wait(
      'NoSafeCandidate',
      `waiting for the disk of one of ${names(record.inSync)}: only they hold every acknowledged message`,
    );
  }
  // A master could acknowledge nothing yet, and a second log may show that this one has lost its tail.
  if (replicas.length < policy.minInSync) {
    return wait(
      'WaitingForDisks',
      `a master needs ${policy.minInSync} members (spec.replication.minInSync); waiting for one of ${absentFrom(replicas, policy.members).join(', ')}`,
    );
  }
  // An unfenced replica may still be acknowledging the old master, so its position means nothing yet.
  const unfenced = candidates.filter(
    (replica) => replica.role !== 'Fenced' || replica.epoch !== record.epoch,
  );
  if (unfenced.length > 0)
    return wait('Fencing', `waiting for ${names(unfenced)} to adopt epoch ${record.epoch}`);

  if (!setIsKnown) return electFromAllDisks(record, candidates, policy);
  const staying = candidates.filter((replica) => !replica.leaving);
  const inSync = staying.length >= policy.minInSync ? staying : record.inSync;
  return promote(record, preferred(candidates), inSync);
}

/** Any in-sync disk is safe to elect, so wishes can narrow the choice as long as they leave one. */
function preferred(candidates: readonly Observation[]): readonly Observation[] {
  const heir = candidates.find((replica) => replica.handover?.to)?.handover?.to;
  const wishes = [
    (replica: Observation): boolean => !replica.leaving,
    (replica: Observation): boolean => !replica.handover && !replica.cutOff,
    (replica: Observation): boolean => replica.name === heir,
  ];
  return wishes.reduce((left, wish) => (left.some(wish) ? left.filter(wish) : left), candidates);
}

/** With no set to go by, the most advanced log holds every acknowledged write unless all its copies were wiped. */
function electFromAllDisks(
  record: ShardRecord,
  disks: readonly Observation[],
  policy: ShardPolicy,
): Decision {
  const blank = disks.filter((disk) => disk.lastEpoch === 0);
  if (blank.length === disks.length) return promote(record, disks, disks);
  if (blank.length < policy.minInSync) return promote(record, disks, []);
  return wait(
    'NoSafeCandidate',
    `the record is missing and the disks of ${names(blank)} are empty: they may have held the only copies of acknowledged messages`,
  );
}

function promote(record: ShardRecord, candidates: readonly Observation[], inSync: readonly Disk[]): Decision {
  const best = candidates.reduce((one, other) =>
    (other.lastEpoch - one.lastEpoch ||
      other.endOffset - one.endOffset ||
      one.name.localeCompare(other.name)) > 0
      ? other
      : one,
  );
  const message = `${best.name} is master in epoch ${record.epoch}`;
  return { kind: 'write', reason: 'MasterElected', message, record: withMaster(record, best, inSync) };
}

function withMaster(
  { epoch, version }: ShardRecord,
  chosen: Observation,
  inSync: readonly Disk[],
): ShardRecord {
  const { name, incarnation, host, replicationPort, remotingPort } = chosen;
  return {
    epoch,
    version: version + 1,
    master: { name, incarnation, host, replicationPort, remotingPort },
    inSync: toSet(inSync),
  };
}

function reviewProposal(record: ShardRecord, { proposal }: Observation, policy: ShardPolicy): Decision {
  if (proposal?.epoch !== record.epoch || proposal.version !== record.version) return { kind: 'steady' };
  if (proposal.inSync.length < policy.minInSync) return { kind: 'steady' };
  const inSync = toSet(proposal.inSync);
  return {
    kind: 'write',
    reason: 'InSyncChanged',
    message: `the in-sync set is now ${names(inSync)}`,
    record: { ...record, version: record.version + 1, inSync },
  };
}

function toSet(disks: readonly Disk[]): Disk[] {
  return disks.map(({ name, diskId }) => ({ name, diskId })).toSorted((a, b) => a.name.localeCompare(b.name));
}

function absentFrom(replicas: readonly Observation[], members: readonly string[]): string[] {
  return members.filter((name) => !replicas.some((replica) => replica.name === name));
}

function waitForDisks(missing: readonly string[]): Decision {
  return wait(
    'WaitingForDisks',
    `no in-sync set is recorded, so every disk is needed; waiting for ${missing.join(', ')}`,
  );
}

function wait(reason: WaitReason, message: string): Decision {
  return { kind: 'wait', reason, message };
}

function names(disks: readonly Disk[]): string {
  return disks.map((disk) => disk.name).join(', ');
}
