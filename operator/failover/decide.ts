import { MAX_REPLICAS_PER_SHARD, disksToFence, quorumFor } from '../../runtime/control/shard.ts';
import type { ShardRecord } from '../../runtime/control/shard.ts';
import { countDisks, isInSync, names, toSet, wait } from './decision.ts';
import type { Decision, Observation, ShardPolicy } from './decision.ts';
import { awaitEveryDisk, elect, withMaster } from './election.ts';
import { canFollow, refusesNeeded } from './releases.ts';

export type { Decision, Observation, ShardPolicy };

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
      { epoch, version: 0, inSync: record?.inSync ?? [], quorum: record?.quorum },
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
    record: { ...withMaster(record, forced, { inSync: [] }), forcedPromotion },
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
  const successors = replicas.filter((replica) => replica !== master && isInSync(record, replica));
  const witnesses = successors.filter((replica) => replica.epoch === record.epoch && replica.masterLost);
  const able = replicas.filter((replica) => !replica.diskStuck);
  // The master may still have a quorum, which an election that cannot finish would only take away.
  const canElect = countDisks(able.filter((replica) => isInSync(record, replica))) >= disksToFence(record);
  if (!master) return watchAbsentMaster(record, name, witnesses, canElect);
  if (master.incarnation !== incarnation) return startElection(record, `the master ${name} restarted`);
  if (canElect && master.cutOff && witnesses.length >= policy.minInSync)
    return startElection(record, `the master ${name} is cut off from ${names(witnesses)}`);
  const wish = canElect && able.length >= policy.minInSync && wishToStepDown(record, master);
  if (wish && successors.some((replica) => !replica.leaving && !replica.diskStuck))
    return startElection(record, `the master ${name} ${wish}`);
  // With no quorum, a refused member of the set has all that was acknowledged, and the others can follow it.
  const refused = successors.filter(
    (it) => !canFollow(it, master) && !it.leaving && !it.diskStuck && record.quorum === undefined,
  );
  if (refused.length > 0 && refusesNeeded(master, [master, ...successors], policy))
    return startElection(record, `${names(refused)} of release 0.1 cannot follow the master ${name}`);
  return reviewProposal(record, master, policy) ?? introduceQuorum(record, replicas, policy);
}

function watchAbsentMaster(
  record: ShardRecord,
  name: string,
  [witness]: readonly Observation[],
  canElect: boolean,
): Decision {
  if (witness && canElect)
    return startElection(record, `${witness.name} confirms that the master ${name} is gone`);
  const obstacle = witness
    ? `an election needs ${disksToFence(record)} of the disks of ${names(record.inSync)}`
    : 'no in-sync replica confirms that it is gone';
  return wait('MasterUnreachable', `cannot reach the master ${name}, and ${obstacle}`);
}

function wishToStepDown(record: ShardRecord, master: Observation): string | undefined {
  if (master.diskStuck) return 'has a stuck disk';
  // It may have been the only safe candidate, and would be again until its replicas have caught up.
  if (disksToFence(record) > 1 && !master.writable) return undefined;
  return master.leaving ? 'is shutting down' : master.handover && 'hands over';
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

function rebuildRecord(replicas: readonly Observation[], policy: ShardPolicy): Decision {
  const waiting = awaitEveryDisk(replicas, policy);
  if (waiting) return waiting;
  const epoch = Math.max(...replicas.map((replica) => replica.epoch)) + 1;
  const message = `every disk has answered; electing a master for epoch ${epoch}`;
  return { kind: 'write', reason: 'RecordRebuilt', message, record: { epoch, version: 1, inSync: [] } };
}

/** The new epoch is recorded before anyone is fenced, which freezes the in-sync set. */
function startElection({ epoch, version, inSync, quorum }: ShardRecord, message: string): Decision {
  const record = { epoch: epoch + 1, version: version + 1, inSync, quorum };
  return { kind: 'write', reason: 'ElectionStarted', message, record };
}

function reviewProposal(record: ShardRecord, master: Observation, policy: ShardPolicy): Decision | undefined {
  if (master.epoch !== record.epoch || master.version !== record.version) return undefined;
  if (master.asksForRenewal) return renew(record, `${master.name} is about to change the in-sync set`);
  const proposal = master.quorumProposal ?? master.proposal;
  if (proposal?.epoch !== record.epoch || proposal.version !== record.version) return undefined;
  if (proposal.inSync.length < policy.minInSync) return undefined;
  const inSync = toSet(proposal.inSync);
  return {
    kind: 'write',
    reason: 'InSyncChanged',
    message: `the in-sync set is now ${names(inSync)}`,
    record: {
      ...record,
      version: record.version + 1,
      inSync,
      quorum: proposal.quorum,
      missedElection: undefined,
    },
  };
}

/** What all of a set hold, any quorum of it holds, so this needs no proposal. It waits until every member is upgraded. */
function introduceQuorum(
  record: ShardRecord,
  replicas: readonly Observation[],
  policy: ShardPolicy,
): Decision {
  const { length } = record.inSync;
  const quorum = quorumFor(length, policy.minInSync);
  const accepting = replicas.filter((replica) => replica.acceptsQuorum && isInSync(record, replica));
  if (record.quorum !== undefined || quorum === length || accepting.length < length)
    return { kind: 'steady' };
  return renew({ ...record, quorum }, `writes now wait for ${quorum} of ${names(record.inSync)}`);
}

function renew(record: ShardRecord, message: string): Decision {
  return {
    kind: 'write',
    reason: 'RecordRenewed',
    message,
    record: { ...record, version: record.version + 1 },
  };
}
