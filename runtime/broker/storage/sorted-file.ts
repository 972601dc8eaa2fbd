import type { BufferPool } from '../../io/buffer-pool.ts';
import { ENVELOPE_BYTES, MAX_RECORD_BYTES, inspectRecord, recordSize } from '../model/record.ts';
import type { LoggedRecord } from '../model/record.ts';
import { HEADER_BYTES } from './log-files.ts';
import type { LogFile } from './log-files.ts';
import type { Readable } from './recovery.ts';

/** In a sorted file each record comes after its log offset, as an f64. The two together are a frame. */
export const ID_BYTES = 8;
const SCAN_BYTES = 1024 * 1024;

/** A visitor is called with a record that starts at `at` in `bytes`, and whose frame starts at `position` in its file. */
export type FrameVisitor = (bytes: Buffer, at: number, offset: number, position: number) => void;

/** Returns how many bytes come before each record of a file. */
export function idBytesIn({ kind }: LogFile): number {
  return kind === 'sorted' ? ID_BYTES : 0;
}

export function toFrames(records: readonly LoggedRecord[], pool?: BufferPool): Buffer {
  const size = records.reduce((sum, { bytes }) => sum + ID_BYTES + bytes.length, 0);
  const frames = pool?.take(size) ?? Buffer.allocUnsafe(size);
  let at = 0;
  for (const { offset, bytes } of records)
    at += ID_BYTES + bytes.copy(frames, frames.writeDoubleBE(offset, at));
  return frames;
}

/** Visits whole frames that are known to be sound. */
export function visitFrames(frames: Buffer, position: number, visit: FrameVisitor): void {
  for (let at = 0; at < frames.length; at += ID_BYTES + recordSize(frames, at + ID_BYTES))
    visit(frames, at + ID_BYTES, frames.readDoubleBE(at), position + at);
}

/** Visits the sound frames of a file from a position on, about a megabyte of them, and tells whether there was nothing else. */
export async function scanFrames(
  source: Readable,
  file: LogFile,
  position: number,
  visit: FrameVisitor,
): Promise<{ next: number | undefined; isWhole: boolean }> {
  const size = file.bytes - HEADER_BYTES;
  let isWhole = size > 0;
  for (let want = SCAN_BYTES; position < size; want = ID_BYTES + MAX_RECORD_BYTES) {
    const bytes = await source.read(position, Math.min(size, position + want));
    const isLast = position + bytes.length === size;
    let at = 0;
    while (at < bytes.length) {
      const verdict = inspectFrame(bytes, at, file);
      if (verdict === 'partial' && !isLast) break;
      isWhole &&= verdict === 'sound';
      if (verdict === 'sound') visit(bytes, at + ID_BYTES, bytes.readDoubleBE(at), position + at);
      at += verdict === 'sound' ? ID_BYTES + recordSize(bytes, at + ID_BYTES) : 1;
    }
    if (at > 0) return { next: isLast ? undefined : position + at, isWhole };
  }
  return { next: undefined, isWhole };
}

export function inspectFrame(
  bytes: Buffer,
  at: number,
  { start, end }: LogFile,
): ReturnType<typeof inspectRecord> {
  if (bytes.length - at < ID_BYTES + ENVELOPE_BYTES) return 'partial';
  const offset = bytes.readDoubleBE(at);
  const isInRange = Number.isInteger(offset) && offset >= start && offset < end;
  return isInRange ? inspectRecord(bytes, at + ID_BYTES, offset) : 'damaged';
}
