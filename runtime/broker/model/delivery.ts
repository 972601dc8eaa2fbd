import type { Delivery } from './client-calls.ts';
import { isFormat1Message, upgradeRecord } from './format-1-record.ts';
import { recordSize, recordType } from './record.ts';
import type { LoggedRecord } from './record.ts';

/** These records lie back to back. */
export interface Records {
  readonly records: Buffer;
  readonly logOffsets: readonly number[];
}

export const NO_RECORDS: Records = { records: Buffer.alloc(0), logOffsets: [] };

export function joinRecords(parts: readonly Records[]): Records {
  if (parts.length <= 1) return parts[0] ?? NO_RECORDS;
  return {
    records: Buffer.concat(parts.map(({ records }) => records)),
    logOffsets: parts.flatMap(({ logOffsets }) => logOffsets),
  };
}

export function splitRecords({ records, logOffsets }: Records): LoggedRecord[] {
  let end = 0;
  return logOffsets.map((offset) => ({
    offset,
    bytes: records.subarray(end, (end += recordSize(records, end))),
  }));
}

/** Converts those of a topic's messages that have format 1. */
export function upgradeRecords(found: Records, topic: string): Records {
  const { records } = found;
  let position = 0;
  while (position < records.length && !isFormat1Message(recordType(records, position)))
    position += recordSize(records, position);
  if (position === records.length) return found;
  return toRecords(
    splitRecords(found).map(({ offset, bytes }) => ({
      offset,
      bytes: isFormat1Message(recordType(bytes, 0)) ? upgradeRecord(bytes, 0, () => topic) : bytes,
    })),
  );
}

/**
 * Joins records into a delivery. A part of a buffer is copied, since a view would take the whole buffer to another
 * thread.
 */
export function toDelivery(topic: string, found: readonly LoggedRecord[]): Delivery {
  return { topic, ...toRecords(found) };
}

export function toRecords(found: readonly LoggedRecord[]): Records {
  const pieces = found.map(({ bytes }) => {
    const size = recordSize(bytes, 0);
    return size === bytes.length ? bytes : bytes.subarray(0, size);
  });
  const records = wholeBufferOf(pieces) ?? Buffer.concat(pieces);
  return { records, logOffsets: found.map(({ offset }) => offset) };
}

function wholeBufferOf(pieces: readonly Buffer[]): Buffer | undefined {
  const buffer = pieces[0]?.buffer;
  let end = 0;
  for (const piece of pieces) {
    if (piece.byteOffset !== end || piece.buffer !== buffer) return undefined;
    end += piece.length;
  }
  return buffer?.byteLength === end ? Buffer.from(buffer) : undefined;
}
