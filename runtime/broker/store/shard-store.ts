import type { ShardRecord } from '../../control/shard.ts';
import type { Records } from '../model/delivery.ts';
import type { Chosen, Entries } from '../model/entries.ts';
import type { Located } from '../model/located.ts';
import type { LogPosition, Skip } from '../model/log-history.ts';
import type { Deferral } from '../model/message-record.ts';
import type { Extent, LoggedRecord, RecordType, RecordVisitor } from '../model/record.ts';
import type { SegmentRecord } from '../model/segment-record.ts';
import type { AcknowledgedQueue, AcknowledgedState } from '../model/shard-state.ts';
import type { Timer } from '../model/timer.ts';

export interface QueueRange {
  readonly from: number;
  readonly maxCount: number;
  /** The first record is returned whatever its size. */
  readonly maxBytes: number;
}

/** A master appends through this interface. An append returns its record at once, and reaches the disk later. */
export interface ShardLog extends LogPosition {
  /** `fill` writes the payload, from ENVELOPE_BYTES on, and must not throw. */
  append(type: RecordType, payloadBytes: number, fill: (record: Buffer) => void): Buffer;
  appendText(type: RecordType, text: string): Buffer;
  /** Appends message records that lack only their place, which `place` fills in. It must not throw. */
  appendLaidOut(records: Uint8Array, place: RecordVisitor): Buffer;
  /** Appends whole records of a master's log. */
  appendCopied(records: Buffer): void;
  startSegment(facts: Omit<SegmentRecord, 'epoch'>): Buffer;
  startEpoch(epoch: number, incarnation: string): void;
}

/** Finds acknowledged messages. Other calls are served while a read is under way, so the state may change meanwhile. */
export interface ShardReader {
  /**
   * Returns at least one of the range's messages, unless the queue does not hold the first.
   * `admit` is asked with each message's size before it is read, and the range ends at the first that it refuses.
   */
  readQueue(
    queue: AcknowledgedQueue,
    range: QueueRange,
    admit?: (bytes: number) => boolean,
  ): Promise<LoggedRecord[]>;
  /** Looks a range up in the index. It returns at least one entry, unless the queue does not hold the first message. */
  entries(queue: AcknowledgedQueue, from: number, maxCount: number): Promise<Entries>;
  /** Reads the first of the chosen messages, or all of them. It returns at least one, unless the queue does not hold that. */
  readChosen(queue: AcknowledgedQueue, chosen: readonly Chosen[]): Promise<Records>;
  /** Says where the chosen messages are in the files, unless there are none, or one is lost or not yet written. */
  locate(queue: AcknowledgedQueue, chosen: readonly Chosen[], tags?: readonly string[]): Located | undefined;
  /** Tells whether a message is so near the log's end that reading it needs no disk. */
  isInMemory(queue: AcknowledgedQueue, queueOffset: number): boolean;
  /** Returns at least the first of the records. */
  read(extents: readonly Extent[]): Promise<LoggedRecord[]>;
  /** Returns nothing if the queue does not hold the message, or if no replica has a sound copy of it. */
  findOne(queue: AcknowledgedQueue, queueOffset: number): Promise<LoggedRecord | undefined>;
  storedAtMs(queue: AcknowledgedQueue, queueOffset: number): Promise<number | undefined>;
  /** Returns the queue offset of the first message that was stored at or after a time. */
  firstStoredFrom(queue: AcknowledgedQueue, timeMs: number): Promise<number>;
  /** Returns the message at a log offset that a client named, if one begins there. */
  messageAt(offset: number): Promise<LoggedRecord | undefined>;
  /** Yields the messages that may have the key, the newest first, from before the log offset `end` if it is given. */
  withKey(
    topicId: number,
    key: string,
    fromMs: number,
    toMs: number,
    end?: number,
  ): AsyncIterable<LoggedRecord>;
  /** Returns the first timers of the whole log that come after `after`, in order. */
  earliestTimers(after: Deferral, count: number): Promise<Timer[]>;
}

/** This is all that a member needs from its storage. */
export interface ShardStore {
  /** This is the state that the acknowledged part of the log gives. It is replaced when the log is cut. */
  readonly state: AcknowledgedState;
  readonly log: ShardLog;
  readonly reader: ShardReader;
  readonly identity: { readonly diskId: string; readonly fencedEpoch: number; readonly record?: ShardRecord };
  readonly usedBytes: number;
  readonly freeBytes: number;
  readonly indexes: { readonly owedBytes: number };
  /** `isExhausted` means that a write has found no room, even in the reserve. */
  readonly volume: { readonly reserveBytes: number; readonly isExhausted: boolean };
  /** This member has skipped, and its volume has no room for the next file that it has to copy. */
  readonly lacksRoomToCopy: boolean;
  /** This describes damage that is known and not repaired. */
  readonly damage: string | undefined;

  /** Tells whether the segment that begins at `offset` has to end early, because its index is full. */
  isIndexFull(offset: number): boolean;
  /** Applies the log to the state up to `commit`. The store tells its listener when it has. */
  advance(commit: number): void;
  /** Lets the store free the space of what has died before `replicatedOffset`, which no election can take back. */
  reclaim(replicatedOffset: number): void;
  tick(): void;

  saveFence(epoch: number, onSaved: () => void): void;
  /** Keeps the record for the next run, which finds it in `identity`. */
  saveRecord(record: ShardRecord): void;
  /** Drops whatever the files hold after a damaged record. Call it before the first write in a new role. */
  giveUpDamagedTail(): void;
  truncate(offset: number): void;
  /** Drops every record, and goes on from `offset`, where a segment of the master's log begins. */
  restart(offset: number): void;
  /** Goes on from a snapshot in the master's log, and copies the messages before it from the peers. */
  skip(skip: Skip): void;
  /** Notes that the log is whole again. */
  endSkip(): void;
  /** Takes a log that has skipped as it is. Call it before the first write as master. */
  giveUpSkip(): void;
}

/** A store tells its member of changes through this listener. */
export interface StoreListener {
  /** This is called at the end of a turn that appended. */
  appended(): void;
  /** This is called whenever more of the log is on disk, or some of it is taken back. */
  changed(): void;
  /** This is called when more records are applied. `grown` is valid only during the call. */
  applied(grown: ReadonlySet<AcknowledgedQueue>): void;
}
