// How the members, the operator and the CRD of release 0.1 differ from today's, in a shard that is being upgraded.
import type { Observation } from '../../../operator/failover/decide.ts';
import { fromSpec, toSpec } from '../../../operator/api/shard-spec.ts';
import type { ShardRecord } from '../../../runtime/control/shard.ts';

/** What the old operator reads of a stored record, and what the old CRD keeps of it. */
export function withoutStoredQuorum(record: ShardRecord): ShardRecord {
  return fromSpec({ ...toSpec(record), quorum: undefined });
}

/** What an old member reads of a record that it is sent, and passes on in its hello. */
export function withoutQuorum(record: ShardRecord): ShardRecord {
  return { ...record, quorum: undefined };
}

const NEW_FIELDS = {
  logDefect: undefined,
  acceptsQuorum: undefined,
  quorum: undefined,
  asksForRenewal: undefined,
  quorumProposal: undefined,
};

/** What an old member says, and what the old operator hears of any member. */
export function withoutNewFields(status: Observation): Observation {
  const proposal = status.proposal?.quorum ? { ...status.proposal, quorum: undefined } : status.proposal;
  return { ...status, ...NEW_FIELDS, proposal };
}

/** An old master takes each recorded disk to hold everything, so it drops a lost one without a look at the rest. */
export function proposeSurvivors(record: ShardRecord, isUp: (diskId: string) => boolean) {
  const inSync = record.inSync.filter(({ diskId }) => isUp(diskId));
  return inSync.length < record.inSync.length ? { ...record, master: undefined, inSync } : undefined;
}
