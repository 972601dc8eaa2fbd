import { crc32 } from 'node:zlib';
import {
  ENVELOPE_BYTES,
  Envelope,
  Head,
  RecordType,
  headBytes,
  int32At,
  isMessage,
  setInt32At,
  uint32At,
} from './layout.ts';

export { ENVELOPE_BYTES, RecordType };
export const MAX_RECORD_BYTES = 8 * 1024 * 1024;

/** A visitor is called with a record that starts at `position` in `bytes` and at `offset` in the log. */
export type RecordVisitor = (bytes: Buffer, position: number, offset: number) => void;

export class DamagedLogError extends Error {
  override readonly name = 'DamagedLogError';
  /** The damaged record begins at this log offset. */
  readonly offset: number;

  constructor(offset: number) {
    super(`the record at log offset ${offset} is damaged`);
    this.offset = offset;
  }
}

export interface LoggedRecord {
  readonly offset: number;
  readonly bytes: Buffer;
}

/** An extent says where a record is in the log. */
export interface Extent {
  readonly offset: number;
  readonly size: number;
}

export function recordChecksum(bytes: Buffer, position: number): number {
  return uint32At(bytes, position + Envelope.checksum);
}

export function recordSize(bytes: Buffer, position: number): number {
  return uint32At(bytes, position + Envelope.size);
}

export function recordEpoch(bytes: Buffer, position: number): number {
  return uint32At(bytes, position + Envelope.epoch);
}

export function recordType(bytes: Buffer, position: number): number {
  return bytes[position + Envelope.type]!;
}

export function recordText(bytes: Buffer, position: number): string {
  return bytes.toString('utf8', position + ENVELOPE_BYTES, position + recordSize(bytes, position));
}

/** Fills in the envelope of a record whose payload is in place. */
export function sealRecord(record: Buffer, offset: number, epoch: number, type: RecordType): void {
  record.writeUInt32BE(record.length, Envelope.size);
  record.writeUInt8(type, Envelope.type);
  sealAt(record, 0, offset, epoch);
}

/** Fills in the rest of an envelope that has its size and its type. */
export function sealAt(bytes: Buffer, position: number, offset: number, epoch: number): void {
  setInt32At(bytes, position + Envelope.epoch, epoch);
  setInt32At(
    bytes,
    position + Envelope.checksum,
    checksum(bytes, position, recordSize(bytes, position), offset),
  );
}

/** The verdict `partial` means that the bytes end before the record does. */
export type Inspection = (bytes: Buffer, position: number, offset: number) => 'sound' | 'partial' | 'damaged';

/** Checks all of a record. */
export const inspectRecord: Inspection = (bytes, position, offset) => {
  const verdict = inspectHead(bytes, position, offset);
  if (verdict !== 'sound' || !isMessage(recordType(bytes, position))) return verdict;
  const found = crcOf(
    bytes,
    position + headBytes(bytes, position),
    position + recordSize(bytes, position),
    0,
  );
  return found === uint32At(bytes, position + Head.contentChecksum) ? 'sound' : 'damaged';
};

/** Checks all of a record but a message's content. */
export const inspectHead: Inspection = (bytes, position, offset) => {
  if (bytes.length - position < ENVELOPE_BYTES) return 'partial';
  const size = recordSize(bytes, position);
  if (size < ENVELOPE_BYTES || size > MAX_RECORD_BYTES) return 'damaged';
  if (bytes.length - position < size) return 'partial';
  return recordChecksum(bytes, position) === checksum(bytes, position, size, offset) ? 'sound' : 'damaged';
};

/** Checks what is needed to apply a record. Of messages, only a prepared one's content matters for that. */
export const inspectForState: Inspection = (bytes, position, offset) =>
  (recordType(bytes, position) === RecordType.prepared ? inspectRecord : inspectHead)(
    bytes,
    position,
    offset,
  );

/** Visits the sound records at the start of `bytes`, and tells how many bytes they take and what follows them. */
export function visitSoundRecords(
  bytes: Buffer,
  offset: number,
  visit?: RecordVisitor,
  inspect = inspectRecord,
): { length: number; next: 'partial' | 'damaged' } {
  for (let position = 0; ; position += recordSize(bytes, position)) {
    const verdict = inspect(bytes, position, offset + position);
    if (verdict !== 'sound') return { length: position, next: verdict };
    visit?.(bytes, position, offset + position);
  }
}

/** Visits whole records that are known to be sound, without checking them. */
export function visitRecords(bytes: Buffer, offset: number, visit: RecordVisitor): void {
  for (let position = 0; position < bytes.length; position += recordSize(bytes, position))
    visit(bytes, position, offset + position);
}

/**
 * The checksum is seeded with the offset, so that a record is sound only in its own place, and never inside a message's
 * body.
 */
function checksum(bytes: Buffer, position: number, size: number, offset: number): number {
  const from = position + Envelope.size;
  if (!isMessage(recordType(bytes, position))) return crcOf(bytes, from, position + size, offset % 2 ** 32);
  // A head is too short to be worth a call of crc32. Each step can be undone, so no change to one word goes unnoticed.
  let hash = offset | 0;
  for (let at = from, end = position + headBytes(bytes, position); at < end; at += 4) {
    hash = Math.imul(hash ^ int32At(bytes, at), 0x9e3779b1);
    hash ^= hash >>> 15;
  }
  return hash >>> 0;
}

export function crcOf(bytes: Uint8Array, from: number, to: number, seed: number): number {
  return crc32(new Uint8Array(bytes.buffer, bytes.byteOffset + from, to - from), seed);
}

/** A snapshot is a run of records, of which the last is empty. */
export function endsSnapshot(bytes: Buffer, position: number): boolean {
  return (
    recordType(bytes, position) === RecordType.snapshot && recordSize(bytes, position) === ENVELOPE_BYTES
  );
}
