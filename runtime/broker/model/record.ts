import { crc32 } from 'node:zlib';

/**
 * Each record begins with a big-endian envelope: checksum u32, size u32 (the envelope included), epoch u32, type u8.
 */
export const ENVELOPE_BYTES = 13;
export const MAX_RECORD_BYTES = 8 * 1024 * 1024;

export const RecordType = {
  epoch: 1,
  barrier: 2,
  message: 3,
  change: 4,
  segment: 5,
  snapshot: 6,
  timer: 7,
  prepared: 8,
  released: 9,
  committed: 10,
} as const;
export type RecordType = (typeof RecordType)[keyof typeof RecordType];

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
  return bytes.readUInt32BE(position);
}

export function recordSize(bytes: Buffer, position: number): number {
  return bytes.readUInt32BE(position + 4);
}

export function recordEpoch(bytes: Buffer, position: number): number {
  return bytes.readUInt32BE(position + 8);
}

export function recordType(bytes: Buffer, position: number): number {
  return bytes.readUInt8(position + 12);
}

export function recordText(bytes: Buffer, position: number): string {
  return bytes.toString('utf8', position + ENVELOPE_BYTES, position + recordSize(bytes, position));
}

/** Fills in the envelope of a record whose payload is in place. */
export function sealRecord(record: Buffer, offset: number, epoch: number, type: RecordType): void {
  record.writeUInt32BE(record.length, 4);
  record.writeUInt32BE(epoch, 8);
  record.writeUInt8(type, 12);
  record.writeUInt32BE(checksum(record, 0, record.length, offset), 0);
}

/** Checks one record. The result `partial` means that the bytes end before the record does. */
export function inspectRecord(
  bytes: Buffer,
  position: number,
  offset: number,
): 'sound' | 'partial' | 'damaged' {
  if (bytes.length - position < ENVELOPE_BYTES) return 'partial';
  const size = recordSize(bytes, position);
  if (size < ENVELOPE_BYTES || size > MAX_RECORD_BYTES) return 'damaged';
  if (bytes.length - position < size) return 'partial';
  return recordChecksum(bytes, position) === checksum(bytes, position, size, offset) ? 'sound' : 'damaged';
}

/** Visits the sound records at the start of `bytes`, and tells how many bytes they take and what follows them. */
export function visitSoundRecords(
  bytes: Buffer,
  offset: number,
  visit?: RecordVisitor,
): { length: number; next: 'partial' | 'damaged' } {
  for (let position = 0; ; position += recordSize(bytes, position)) {
    const verdict = inspectRecord(bytes, position, offset + position);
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
  return crc32(new Uint8Array(bytes.buffer, bytes.byteOffset + position + 4, size - 4), offset % 2 ** 32);
}

/** A snapshot is a run of records, of which the last is empty. */
export function endsSnapshot(bytes: Buffer, position: number): boolean {
  return (
    recordType(bytes, position) === RecordType.snapshot && recordSize(bytes, position) === ENVELOPE_BYTES
  );
}
