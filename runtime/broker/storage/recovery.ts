import {
  ENVELOPE_BYTES,
  MAX_RECORD_BYTES,
  RecordType,
  inspectForState,
  inspectRecord,
  recordSize,
  visitRecords,
  visitSoundRecords,
} from '../model/record.ts';
import type { RecordVisitor } from '../model/record.ts';
import type { Segments } from './segments.ts';

const SCAN_BYTES = 1024 * 1024;

export interface Readable {
  read(from: number, to: number): Promise<Buffer>;
}

/**
 * Reads about `bytes` of whole, sound records from `from` on. It returns none if the first is damaged or ends after
 * `to`.
 */
export async function readSound(
  source: Readable,
  from: number,
  to: number,
  bytes = SCAN_BYTES,
): Promise<Buffer> {
  const some = await source.read(from, Math.min(to, from + Math.max(bytes, ENVELOPE_BYTES)));
  const { length, next } = visitSoundRecords(some, from);
  if (length > 0 || next === 'damaged' || some.length < ENVELOPE_BYTES) return some.subarray(0, length);
  const large = await source.read(from, Math.min(to, from + recordSize(some, 0)));
  return large.subarray(0, visitSoundRecords(large, from).length);
}

/** Returns the message at `from` if no more than its content is damaged, and otherwise nothing. */
export async function readDespiteContent(source: Readable, from: number, to: number): Promise<Buffer> {
  const envelope = await source.read(from, Math.min(to, from + ENVELOPE_BYTES));
  const size = envelope.length < ENVELOPE_BYTES ? 0 : Math.min(recordSize(envelope, 0), MAX_RECORD_BYTES);
  const record = await source.read(from, Math.min(to, from + size));
  return record.subarray(0, inspectForState(record, 0, from) === 'sound' ? size : 0);
}

export interface Recovery {
  /** The sound records end at this offset. */
  readonly end: number;
  /** What follows `end` is not a torn write. It may hold acknowledged messages, so it was not cut. */
  readonly isDamaged: boolean;
  readonly tornBytes: number;
}

/** Checks the log from `from` on, and cuts a torn last write. The log is known to be flushed up to `flushedOffset`. */
export async function recoverLog(
  segments: Segments,
  from: number,
  flushedOffset: number,
  visit: RecordVisitor,
): Promise<Recovery> {
  const size = segments.end;
  let end = from;
  while (end < size) {
    let records = await readSound(segments, end, size);
    // What was flushed cannot be a torn write, and a message whose content has rotted stops only its own queue.
    if (records.length === 0 && end < flushedOffset) records = await readDespiteContent(segments, end, size);
    if (records.length === 0) break;
    visitRecords(records, end, visit);
    end += records.length;
  }
  const isDamaged =
    end < size && (end < flushedOffset || (await findSoundRecord(segments, end + 1, size)) < size);
  if (!isDamaged) await segments.cut(end);
  await flushAgain(segments, Math.max(flushedOffset, segments.starts.at(-1) ?? end), end);
  return { end, isDamaged, tornBytes: isDamaged ? 0 : size - end };
}

/**
 * After a failed flush, Linux treats the pages as if they were on disk. A flush stores them only if they are written
 * again.
 */
async function flushAgain(segments: Segments, from: number, to: number): Promise<void> {
  for (let offset = from; offset < to; offset += SCAN_BYTES)
    await segments.write(offset, [await segments.read(offset, Math.min(to, offset + SCAN_BYTES))], []);
  await segments.sync();
}

/** Returns the offset of the first sound record in a range, or else the range's end. */
export async function findSoundRecord(source: Readable, from: number, to: number): Promise<number> {
  for (let start = from; start < to; start += MAX_RECORD_BYTES) {
    const bytes = await source.read(start, Math.min(to, start + 2 * MAX_RECORD_BYTES));
    for (let position = 0; position < Math.min(bytes.length, MAX_RECORD_BYTES); position++) {
      if (hasPlausibleType(bytes, position) && inspectRecord(bytes, position, start + position) === 'sound')
        return start + position;
    }
  }
  return to;
}

/** This check saves a checksum at nearly every position, because epochs stay far below 2^24 and there are few types. */
function hasPlausibleType(bytes: Buffer, position: number): boolean {
  const type = bytes[position + ENVELOPE_BYTES - 1] ?? 0;
  return type > 0 && type <= RecordType.committed && bytes[position + 8] === 0;
}
