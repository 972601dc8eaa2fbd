import type { Delivery } from './client-calls.ts';
import { recordSize } from './record.ts';
import type { LoggedRecord } from './record.ts';

/**
 * Joins records into a delivery. A part of a buffer is copied, since a view would take the whole buffer to another
 * thread.
 */
export function toDelivery(topic: string, found: readonly LoggedRecord[]): Delivery {
  const pieces = found.map(({ bytes }) => {
    const size = recordSize(bytes, 0);
    return size === bytes.length ? bytes : bytes.subarray(0, size);
  });
  const records = wholeBufferOf(pieces) ?? Buffer.concat(pieces);
  return { topic, records, logOffsets: found.map(({ offset }) => offset) };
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
