import type { Disk, ReplicaStatus, ShardRecord } from '../../runtime/control/shard.ts';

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
  | 'RecordRebuilt'
  | 'RecordRenewed'
  | 'ElectionStarted'
  | 'MasterElected'
  | 'InSyncChanged'
  | 'PromotedWithDataLoss';

export type Decision =
  | { readonly kind: 'steady' }
  | {
      readonly kind: 'wait';
      readonly reason: WaitReason;
      readonly message: string;
      /** No member's return can end this wait. */
      readonly needsPerson?: true;
    }
  | {
      readonly kind: 'write';
      readonly reason: WriteReason;
      readonly message: string;
      /** It may be written only if the stored record is still the one that the decision was made from. */
      readonly record: ShardRecord;
    };

export function wait(reason: WaitReason, message: string): Decision {
  return { kind: 'wait', reason, message };
}

export function waitForPerson(message: string): Decision {
  return { kind: 'wait', reason: 'NoSafeCandidate', message, needsPerson: true };
}

/** Members that run on clones of one volume have the same disk, which counts once. */
export function countDisks(disks: readonly Disk[]): number {
  return new Set(disks.map((disk) => disk.diskId)).size;
}

export function isInSync(record: ShardRecord, { diskId }: Disk): boolean {
  return record.inSync.some((member) => member.diskId === diskId);
}

export function toSet(disks: readonly Disk[]): Disk[] {
  return disks.map(({ name, diskId }) => ({ name, diskId })).toSorted((a, b) => a.name.localeCompare(b.name));
}

export function names(disks: readonly Disk[]): string {
  return disks.map((disk) => disk.name).join(', ');
}
