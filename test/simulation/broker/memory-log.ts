// A log of real record bytes in memory. It reaches its disk only when a flush ends, which is a step of its own.
import assert from 'node:assert/strict';
import { type EpochStart, findLogDefect } from '../../../runtime/broker/model/log-history.ts';
import {
  ENVELOPE_BYTES,
  type LoggedRecord,
  RecordType,
  recordSize,
  sealRecord,
  visitSoundRecords,
} from '../../../runtime/broker/model/record.ts';
import type { SegmentRecord } from '../../../runtime/broker/model/segment-record.ts';
import { collectBoundaries } from '../../../runtime/broker/storage/log.ts';
import type { ShardLog } from '../../../runtime/broker/store/shard-store.ts';
import type { ShardRecord } from '../../../runtime/control/shard.ts';

/** What outlives a process. */
export class Disk {
  diskId: string;
  fencedEpoch = 0;
  record: ShardRecord | undefined;
  start = 0;
  records: LoggedRecord[] = [];
  /** The state just after the first record of the segment at `offset`. */
  checkpoint: { offset: number; record: Buffer; state: string } | undefined;

  constructor(diskId: string) {
    this.diskId = diskId;
  }
}

export interface LogHost {
  /** Runs `work` after this turn. */
  soon(work: () => void): void;
  /** Runs `work` once the disk has finished a write. */
  write(work: () => void): void;
  changed(): void;
}

export class MemoryLog implements ShardLog {
  start: number;
  end: number;
  durableEnd: number;
  epochs: EpochStart[] = [];
  records: LoggedRecord[] = [];
  /** It rises when records are taken back, so that work that began before can tell. */
  generation = 0;
  readonly #disk: Disk;
  readonly #host: LogHost;
  #snapshots: number[] = [];
  #hasCheckpoint: boolean;
  #flushedGeneration = 0;
  #isTurnEndScheduled = false;
  #isFlushing = false;

  constructor(disk: Disk, host: LogHost) {
    this.#disk = disk;
    this.#host = host;
    this.start = this.end = disk.start;
    for (const { bytes } of disk.records) this.#add(bytes);
    this.durableEnd = this.end;
    this.#hasCheckpoint = this.checkpoint !== undefined;
    if (this.defect !== 'NoState') return;
    // As in the real store, a log that gives no state counts as an empty one on a new disk.
    [this.records, this.epochs, this.end, this.durableEnd] = [[], [], this.start, this.start];
    disk.diskId += '+';
  }

  get defect() {
    const { start } = this;
    const hasSnapshot = (this.#snapshots.at(-1) ?? -1) >= start;
    return findLogDefect({ start, hasSnapshot, hasCheckpoint: this.#hasCheckpoint, isDamaged: false });
  }

  /** The disk's checkpoint, if this log has the record that it ends with. */
  get checkpoint() {
    const { checkpoint } = this.#disk;
    return checkpoint && this.at(checkpoint.offset)?.bytes.equals(checkpoint.record) ? checkpoint : undefined;
  }

  /** The index of the first record at or after an offset. */
  indexOf(offset: number) {
    let low = 0;
    for (let high = this.records.length; low < high;) {
      const middle = (low + high) >> 1;
      if (this.records[middle]!.offset < offset) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  at(offset: number) {
    const record = this.records[this.indexOf(offset)];
    return record?.offset === offset ? record : undefined;
  }

  /** The records that begin in a range. */
  between(from: number, to: number) {
    return to <= from ? [] : this.records.slice(this.indexOf(from), this.indexOf(to));
  }

  append(type: RecordType, payloadBytes: number, fill: (record: Buffer) => void) {
    return this.#seal(type, this.epochs.at(-1)?.epoch ?? 0, payloadBytes, fill);
  }

  appendText(type: RecordType, text: string, epoch = this.epochs.at(-1)?.epoch ?? 0) {
    return this.#seal(type, epoch, Buffer.byteLength(text), (record) => record.write(text, ENVELOPE_BYTES));
  }

  appendCopied(records: Buffer) {
    if (records.length === 0) return;
    const { length } = visitSoundRecords(records, this.end, (bytes, at) =>
      this.#add(bytes.subarray(at, at + recordSize(bytes, at))),
    );
    assert.equal(length, records.length, 'the master shipped records that do not continue this log');
    this.#scheduleTurnEnd();
  }

  startSegment(facts: Omit<SegmentRecord, 'epoch'>) {
    return this.appendText(RecordType.segment, JSON.stringify({ ...facts, epoch: this.epochs.at(-1) }));
  }

  startEpoch(epoch: number, incarnation: string) {
    this.appendText(RecordType.epoch, incarnation, epoch);
  }

  /** The disk keeps the records that are cut until the next flush. */
  truncate(offset: number) {
    this.records.length = this.indexOf(offset);
    this.epochs = this.epochs.filter((start) => start.offset < offset);
    this.#snapshots = this.#snapshots.filter((at) => at < offset);
    this.end = offset;
    this.durableEnd = Math.min(this.durableEnd, offset);
    this.generation++;
    this.#scheduleTurnEnd();
  }

  restart(offset: number) {
    this.truncate(0);
    this.#hasCheckpoint = false;
    this.start = this.end = this.durableEnd = offset;
  }

  dropBefore(offset: number) {
    const inForce = this.epochs.findLastIndex((start) => start.offset < offset);
    this.epochs.splice(0, Math.max(0, inForce));
    this.records.splice(0, this.indexOf(offset));
    this.start = offset;
    this.save(this.durableEnd);
  }

  /** Puts the records before an offset on the disk. */
  save(end: number) {
    this.#disk.start = this.start;
    this.#disk.records = this.records.slice(0, this.indexOf(end));
  }

  #seal(type: RecordType, epoch: number, payloadBytes: number, fill: (record: Buffer) => void) {
    const record = Buffer.allocUnsafe(ENVELOPE_BYTES + payloadBytes);
    fill(record);
    sealRecord(record, this.end, epoch, type);
    this.#add(record);
    this.#scheduleTurnEnd();
    return record;
  }

  #add(bytes: Buffer) {
    collectBoundaries(this.epochs, [], this.#snapshots)(bytes, 0, this.end);
    this.records.push({ offset: this.end, bytes });
    this.end += bytes.length;
  }

  #scheduleTurnEnd() {
    if (this.#isTurnEndScheduled) return;
    this.#isTurnEndScheduled = true;
    this.#host.soon(() => {
      this.#isTurnEndScheduled = false;
      this.#flush();
      this.#host.changed();
    });
  }

  #flush() {
    const { end, generation } = this;
    if (this.#isFlushing || (this.durableEnd === end && this.#flushedGeneration === generation)) return;
    this.#isFlushing = true;
    this.#host.write(() => {
      this.#isFlushing = false;
      if (generation === this.generation) {
        this.save(end);
        this.durableEnd = end;
        this.#flushedGeneration = generation;
      }
      this.#flush();
      this.#host.changed();
    });
  }
}
