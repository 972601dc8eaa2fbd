import type { Change } from '../model/changes.ts';
import type { FillLimits } from '../model/fill-limits.ts';
import type { Deferral, Message } from '../model/message-record.ts';
import type { Extent, RecordType } from '../model/record.ts';
import type { AppendedQueue, AppendedState } from '../model/shard-state.ts';
import type { Growth } from './state-budget.ts';
import type { TenantUsage } from './tenant-usage.ts';

/** `bookkeeping` stores no message. */
export type WriteKind = keyof FillLimits | 'bookkeeping';

/**
 * Where a feature puts the records that it decides on. Each is applied to `state` at once, since the next may depend
 * on it, as a message does on the id of its new topic. Nothing here waits for a disk or a replica.
 */
export interface Journal {
  readonly state: AppendedState;
  readonly tenantUsage: Pick<TenantUsage, 'checkTopic' | 'checkGroup'>;
  /** Whether the cluster has other shards. */
  readonly hasSiblings: boolean;
  /** Whether there is room for leases that only make things faster. */
  readonly hasStateToSpare: boolean;
  record(change: Change): void;
  /** A deferral with no id takes the record's offset for one. */
  append(
    type: RecordType,
    message: Message,
    queue: AppendedQueue,
    storedAtMs: number,
    deferral?: Partial<Deferral>,
  ): Extent;
  /** Appends plain messages that are laid out already to one queue, and adds the offset of each to `logOffsets`. */
  appendLaidOut(records: Buffer, queue: AppendedQueue, storedAtMs: number, logOffsets: number[]): void;
  /** Says why the log cannot take `bytes` more of this kind of write, if it cannot. */
  findNoRoom(kind: WriteKind, bytes?: number): string | undefined;
  /** Throws a Refusal where `findNoRoom` gives a cause. */
  checkRoom(kind: WriteKind, bytes?: number): void;
  /** Tells whether the state, which every replica holds in memory, may grow by this many bytes or things. */
  mayGrow(amount: number, growth: Growth): boolean;
  /** Throws a Refusal where `mayGrow` says no, or if the disk has no room for bookkeeping. */
  checkGrowth(amount: number, growth: Growth): void;
}
