import type { LogDefect } from '../../control/shard.ts';
import { findLogDefect } from '../model/log-history.ts';
import type { EpochStart, LogEnd, LogPosition, Skip } from '../model/log-history.ts';
import {
  DamagedLogError,
  ENVELOPE_BYTES,
  RecordType,
  endsSnapshot,
  inspectHead,
  inspectRecord,
  recordSize,
  sealAt,
  sealRecord,
  visitRecords,
  visitSoundRecords,
} from '../model/record.ts';
import type { RecordVisitor } from '../model/record.ts';
import { collectBoundaries } from './log-boundaries.ts';
import { LogWriter } from './log-writer.ts';
import type { LogListener, WritePolicy } from './log-writer.ts';
import { readSound } from './recovery.ts';
import type { SegmentRecord } from '../model/segment-record.ts';
import { VOLUME_FORMAT } from '../model/shard-state.ts';
import type { Segments } from './segments.ts';
import { Tail } from './tail.ts';

/** A follower that is behind the log's start can keep its files if one of this many past epochs is its last. */
const MAX_PAST_EPOCHS = 256;

/** This is what was found in the log's files at start. */
export interface RecoveredLog {
  readonly end: number;
  readonly epochs: EpochStart[];
  /** This has one offset within each whole snapshot. */
  readonly snapshots: number[];
  readonly hasCheckpoint: boolean;
  /** The files go on past a damaged record at `end`. */
  readonly isDamaged: boolean;
}

export interface LogOptions extends RecoveredLog {
  readonly cacheBytes: number;
}

/** The store tells its log what it has found wrong with the files. */
export interface LogFaults {
  /** Some file before the log's start is missing, and a peer may have it. */
  readonly hasGaps: boolean;
  readonly awaitsBackfill: boolean;
  readonly unreadableOffset?: number;
}

/** This is a shard's log. Appends go to its tail in memory, from which its writer takes them to the files. */
export class Log implements LogPosition, WritePolicy {
  flushEachWrite = true;
  faults: LogFaults = { hasGaps: false, awaitsBackfill: false };
  skippedFrom: LogEnd | undefined;
  makeRoom = (): Promise<void> | undefined => undefined;
  /** This much of the log's end stays in memory. */
  readonly cacheBytes: number;
  readonly #segments: Segments;
  readonly #tail: Tail;
  readonly #writer: LogWriter;
  #epochs: EpochStart[];
  #snapshots: number[];
  #hasCheckpoint: boolean;
  #isDamaged: boolean;
  /** What is in memory needs no checking from this offset on. */
  #soundFrom = 0;
  /** This is set until the files of an abandoned log are gone. */
  #restartOffset: number | undefined;

  constructor(segments: Segments, options: LogOptions, listener: LogListener) {
    const { end, epochs, cacheBytes } = options;
    this.#snapshots = options.snapshots;
    this.#hasCheckpoint = options.hasCheckpoint;
    this.#isDamaged = options.isDamaged;
    this.#segments = segments;
    this.#epochs = epochs;
    this.#tail = new Tail(end, cacheBytes);
    this.cacheBytes = cacheBytes;
    this.#writer = new LogWriter({ segments, tail: this.#tail, policy: this, listener });
  }

  get start(): number {
    return this.#restartOffset ?? this.#segments.start;
  }

  /** Tells whether the files of an abandoned log have yet to be deleted. */
  get isRestarting(): boolean {
    return this.#restartOffset !== undefined;
  }

  get end(): number {
    return this.#tail.end;
  }

  get durableEnd(): number {
    return this.#writer.durableEnd;
  }

  /** The generation rises when records are taken back, so that work which began earlier can tell that it is stale. */
  get generation(): number {
    return this.#writer.generation;
  }

  /** The segments from the log's start on begin at these offsets. */
  get segmentStarts(): number[] {
    return [
      ...new Set([
        ...(this.#restartOffset === undefined ? this.#segments.starts : []),
        ...this.#writer.newStarts,
      ]),
    ].filter((start) => start < this.end);
  }

  /** The segments that have no durable record yet begin at these offsets. */
  get unwrittenStarts(): readonly number[] {
    return this.#writer.newStarts;
  }

  /** A log of format 1 offers none, since release 0.1 could not open the volume of a follower that has skipped. */
  get snapshotStarts(): number[] {
    if (this.#segments.format < VOLUME_FORMAT) return [];
    const starts = this.segmentStarts;
    return this.#snapshots.flatMap((at) => starts.findLast((start) => start <= at) ?? []);
  }

  get unreadableOffset(): number | undefined {
    return this.faults.unreadableOffset;
  }

  get awaitsBackfill(): boolean {
    return this.faults.awaitsBackfill;
  }

  get epochs(): readonly EpochStart[] {
    return this.#epochs;
  }

  get defect(): LogDefect | undefined {
    const { start } = this;
    const hasSnapshot = (this.#snapshots.at(-1) ?? -1) >= start;
    return findLogDefect({
      start,
      hasSnapshot,
      hasCheckpoint: this.#hasCheckpoint,
      isDamaged: this.#isDamaged,
      hasGaps: this.faults.hasGaps,
      isSkipping: this.skippedFrom !== undefined,
    });
  }

  startEpoch(epoch: number, incarnation: string): void {
    this.#epochs.push({ epoch, offset: this.end, incarnation });
    this.appendText(RecordType.epoch, incarnation);
  }

  startSegment(facts: Omit<SegmentRecord, 'epoch'>): Buffer {
    this.#writer.newStarts.push(this.end);
    return this.appendText(RecordType.segment, JSON.stringify({ ...facts, epoch: this.#epochs.at(-1) }));
  }

  /** Appends a record and returns it. `fill` writes the payload, from ENVELOPE_BYTES on, and must not throw. */
  append(type: RecordType, payloadBytes: number, fill: (record: Buffer) => void): Buffer {
    const offset = this.end;
    const record = this.#tail.extend(ENVELOPE_BYTES + payloadBytes);
    fill(record);
    sealRecord(record, offset, this.#epochs.at(-1)?.epoch ?? 0, type);
    if (type === RecordType.snapshot && endsSnapshot(record, 0)) this.#snapshots.push(offset);
    if (type === RecordType.format) this.#segments.format = VOLUME_FORMAT;
    this.#writer.writeAtTurnEnd();
    return record;
  }

  appendText(type: RecordType, text: string): Buffer {
    return this.append(type, Buffer.byteLength(text), (record) => record.write(text, ENVELOPE_BYTES));
  }

  /** Appends message records that lack only their place, which `place` fills in. It must not throw. Returns the copy. */
  appendLaidOut(records: Uint8Array, place: RecordVisitor): Buffer {
    const offset = this.end;
    const epoch = this.#epochs.at(-1)?.epoch ?? 0;
    const copy = this.#tail.extend(records.length);
    copy.set(records);
    for (let at = 0; at < copy.length; at += recordSize(copy, at)) {
      place(copy, at, offset + at);
      sealAt(copy, at, offset + at, epoch);
    }
    this.#writer.writeAtTurnEnd();
    return copy;
  }

  /** Appends whole records of a master's log. The master has checked their content where it can, and TLS vouches for the way. */
  appendCopied(bytes: Buffer): void {
    const { length } = visitSoundRecords(
      bytes,
      this.end,
      collectBoundaries(this.#epochs, this.#writer.newStarts, this.#snapshots, this.#segments),
      inspectHead,
    );
    if (length > 0) {
      // A message whose content the master could not repair comes alone.
      if (recordSize(bytes, 0) === length && inspectRecord(bytes, 0, this.end) !== 'sound')
        this.#soundFrom = this.end + length;
      bytes.copy(this.#tail.extend(length), 0, 0, length);
      this.#writer.writeAtTurnEnd();
    }
    if (length < bytes.length) throw new Error(`the master sent a damaged record for offset ${this.end}`);
  }

  /** Nothing appended afterwards counts as durable until the cut is. The files are cut only after `prepared`. */
  truncate(offset: number, prepared: Promise<void>): void {
    this.#tail.cut(offset);
    this.#soundFrom = Math.min(this.#soundFrom, offset);
    this.#epochs = this.#epochs.filter((start) => start.offset < offset);
    this.#snapshots = this.#snapshots.filter((at) => at < offset);
    this.#isDamaged = false;
    this.#writer.truncate(offset, prepared);
  }

  /**
   * Goes on from `start`, where a segment of the master's log begins, and drops the records from `keptEnd` on.
   * `dropOlder` deletes those that are before the log's present start.
   */
  restart(
    { start: offset, keptEnd, epochs }: Skip,
    prepared: Promise<unknown>,
    dropOlder: () => Promise<void>,
  ): void {
    this.#tail.restart(offset);
    this.#soundFrom = 0;
    this.#epochs = [...epochs];
    this.#snapshots = [];
    this.#hasCheckpoint = false;
    this.#isDamaged = false;
    this.#restartOffset = offset;
    this.#writer.restart(offset, prepared, async () => {
      await this.#segments.restart(offset, keptEnd);
      await dropOlder();
      if (this.skippedFrom) this.#segments.format = VOLUME_FORMAT;
      if (this.#restartOffset === offset) this.#restartOffset = undefined;
    });
  }

  /** Runs a change to the files once no other is under way. */
  changeFiles<Result>(change: () => Promise<Result>): Promise<Result> {
    return this.#writer.changeFiles(change);
  }

  /** Flushes what has been written, without holding up writes or waiting for those that may have found no room. */
  syncWritten(): Promise<void> {
    return this.#writer.syncWritten();
  }

  /** Moves the log's start to the segment at `offset`. The catalog has the files before it from then on. */
  release(offset: number): void {
    this.#segments.release(offset);
    this.#snapshots = this.#snapshots.filter((at) => at >= this.start);
    const inForce = this.#epochs.findLastIndex((start) => start.offset < this.start);
    this.#epochs.splice(0, Math.max(0, inForce - MAX_PAST_EPOCHS));
  }

  /** Writes a peer's copy of some records over damaged ones, and tells whether the copy was of any use. */
  patch(offset: number, copy: Buffer, generation: number): Promise<boolean> {
    return this.#writer.changeFiles(async () => {
      const starts: number[] = [];
      const written = copy.subarray(0, Math.max(0, this.durableEnd - offset));
      const { length } = visitSoundRecords(written, offset, collectBoundaries([], starts));
      if (length === 0 || generation !== this.generation || offset < this.start) return false;
      this.#tail.overwrite(offset, copy.subarray(0, length));
      await this.#segments.write(offset, [copy.subarray(0, length)], starts);
      await this.#segments.sync(offset, offset + length);
      return true;
    });
  }

  /**
   * Returns the bytes of a range if they are in memory and sound, in pieces that end between records. They last for this turn.
   */
  cached(from: number, to: number): Buffer[] | undefined {
    return from >= Math.max(this.#tail.start, this.#soundFrom) ? this.#tail.views(from, to) : undefined;
  }

  /** Works like `cached`, but lengthens a range that ends inside a record. */
  cachedWhole(from: number, to: number): Buffer[] | undefined {
    return this.cached(from, this.#tail.boundaryFrom(to));
  }

  /** Makes cached bytes from this offset on last until the returned function is called. */
  pin(from: number): () => void {
    return this.#tail.pin(from);
  }

  /** Reads bytes without checking their checksums. */
  async read(from: number, to: number, into: Buffer = Buffer.allocUnsafe(to - from)): Promise<Buffer> {
    const split = Math.min(Math.max(from, this.#tail.start), to);
    let filled = split - from;
    for (const view of this.#tail.views(split, to)) filled += view.copy(into, filled);
    if (split > from) await this.#segments.readInto(from, into.subarray(0, split - from));
    return into.subarray(0, filled);
  }

  /** Reads the first records of a range. It returns at least one, and about `bytes` in all. */
  async readRecords(from: number, to: number, bytes?: number): Promise<Buffer> {
    const records = await readSound(this, from, to, bytes);
    if (records.length === 0) throw new DamagedLogError(from);
    return records;
  }

  /** Visits the records of a range at once if it is in memory, and tells whether it was. */
  scanCached(from: number, to: number, visit: RecordVisitor): boolean {
    const views = this.cached(from, to);
    for (const view of views ?? []) {
      visitRecords(view, from, visit);
      from += view.length;
    }
    return views !== undefined;
  }

  /** Resolves once all that was appended before the call is flushed. */
  sync(): Promise<void> {
    return this.#writer.sync();
  }
}
