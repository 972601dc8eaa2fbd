import { z } from 'zod';
import { Address } from './settings.ts';

const count = z.int().min(0);
const identifier = z.string().max(253);

export const MAX_REPLICAS_PER_SHARD = 9;

export const Disk = z.object({
  name: identifier.describe('The member that had the disk.'),
  diskId: identifier.describe('Identity of the data on the disk. A wiped disk gets a new one.'),
});
export type Disk = z.infer<typeof Disk>;

export const InSyncSet = z.array(Disk).max(MAX_REPLICAS_PER_SHARD);

export const ForcedPromotion = z.object({
  epoch: count.describe('The epoch that it began.'),
  member: identifier.describe('The member that was promoted.'),
  endOffset: count.describe('Where its log ended. Anything later was given up.'),
});
export type ForcedPromotion = z.infer<typeof ForcedPromotion>;

export const Removal = z.object({
  logOffsets: z.record(identifier, count).describe("Where each shard's log ended when this one was removed."),
});
export type Removal = z.infer<typeof Removal>;

/** What a BrokerShard stores. It changes only by compare-and-swap, and replicas take their roles from it. */
export const ShardRecord = z.object({
  epoch: count.describe('Rises with every election.'),
  version: count.describe('Rises with every change to this record.'),
  master: z
    .object({
      name: identifier.describe('The member.'),
      incarnation: identifier.describe('The one run of its process that holds the epoch.'),
      host: Address.shape.host.describe('Where its replicas reach it.'),
      replicationPort: Address.shape.port.describe('The port that its replicas copy the log from.'),
      remotingPort: Address.shape.port.describe(
        'The port that clients are forwarded to while a member is of release 0.1.',
      ),
    })
    .optional()
    .describe('Absent during an election.'),
  /** The disks that count towards a quorum. It is empty while they are unknown, and an election then needs every disk. */
  inSync: InSyncSet,
  /** How many of those disks hold each acknowledged write. If it is absent, all of them do. */
  quorum: count.min(1).optional(),
  missedElection: InSyncSet.optional().describe(
    'The disks of the in-sync set that were out of reach in the last election, until the set next changes.',
  ),
  forcedPromotion: ForcedPromotion.optional().describe(
    'The last use of `sluice promote --accept-data-loss`.',
  ),
  outOfSync: InSyncSet.optional().describe(
    'The last disks of the members that have left the in-sync set. One that returns with an empty volume reports it.',
  ),
  removal: Removal.optional().describe(
    'Set when the shard is drained, until it has come back and dropped what was deleted meanwhile.',
  ),
});
export type ShardRecord = z.infer<typeof ShardRecord>;

/** It is at least 2 where the set allows, or an election would need every disk, the lost master's included. */
export function quorumFor(setSize: number, minInSync: number): number {
  return Math.min(setSize, Math.max(minInSync, 2));
}

/** This many disks of the in-sync set include one of every quorum. */
export function disksToFence({ inSync, quorum }: { inSync: readonly unknown[]; quorum?: number }): number {
  return inSync.length - (quorum ?? inSync.length) + 1;
}

/** With a proposal, a master asks to change the in-sync set of the record that has this epoch and version. */
export const Proposal = z.object({
  epoch: count,
  version: count,
  inSync: InSyncSet,
  quorum: ShardRecord.shape.quorum,
});
export type Proposal = z.infer<typeof Proposal>;

/**
 * `MissingStart`: some of the log's older files are gone. `NoState`: neither a snapshot nor a checkpoint stands for them.
 * `DamagedTail`: the log ends at damage. `Incomplete`: it has skipped to a snapshot, and is still being copied.
 */
export const LogDefect = z.enum(['MissingStart', 'NoState', 'DamagedTail', 'Incomplete']);
export type LogDefect = z.infer<typeof LogDefect>;

export const ReplicaStatus = Disk.extend({
  incarnation: identifier,
  /** This is the newest epoch that the replica has durably adopted. It acknowledges nothing from an older one. */
  epoch: count,
  /** The replica acts on this version of the record. It is 0 if this process has had no record yet. */
  version: count,
  /** A `Fenced` replica has no role, and its whole log is on disk. */
  role: z.enum(['None', 'Fenced', 'Follower', 'Master']),
  /** This is the epoch of the replica's last log record, or 0 if its log is empty. */
  lastEpoch: count,
  endOffset: count,
  /** This is true if the record that the replica acts on has its disk in the in-sync set. */
  isInSync: z.boolean().optional(),
  /** This is true if a follower believes that its master has gone. */
  masterLost: z.boolean(),
  /**
   * This is true of a master whose epoch record is acknowledged, and that has enough replicas to acknowledge writes.
   */
  writable: z.boolean(),
  /** This is true if the member is shutting down, and so should not become master. */
  leaving: z.boolean(),
  /**
   * A master sets this when it has answered its calls and wants another member to take over, while it stays a replica.
   */
  handover: z.object({ to: identifier.optional() }).optional(),
  /**
   * This is true if the replica's disk has finished nothing for some time, so that it can neither acknowledge nor be
   * fenced.
   */
  diskStuck: z.boolean().optional(),
  /** This is true of a master that has heard from no replica for some time. */
  cutOff: z.boolean().optional(),
  /** This is true if a person has asked to promote this replica, whatever that loses. */
  forced: z.boolean().optional(),
  logDefect: LogDefect.optional(),
  /** Whether it would have the set recorded with a quorum. A member of release 0.1 leaves this out. */
  acceptsQuorum: z.boolean().optional(),
  /** The quorum of the record that it acts on. */
  quorum: ShardRecord.shape.quorum,
  /** As master it wants the record written again under a new version, before it proposes a set with a quorum. */
  asksForRenewal: z.boolean().optional(),
  /** A set whose disks each hold every acknowledged write. */
  proposal: Proposal.optional(),
  /** A set with a quorum. It has its own field, since an operator of release 0.1 would record it without the quorum. */
  quorumProposal: Proposal.optional(),
});
export type ReplicaStatus = z.infer<typeof ReplicaStatus>;

/** A replica sends its status at least this often, and on every change except one of `endOffset`. */
export const STATUS_INTERVAL_MS = 250;
/** A replica or master that has said nothing for this long counts as gone. */
export const SILENCE_LIMIT_MS = 1500;
