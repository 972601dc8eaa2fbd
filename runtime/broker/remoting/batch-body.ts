import { viewOf } from './frame.ts';

export interface BatchEntry {
  readonly flag: number;
  readonly body: Uint8Array;
  readonly properties: Uint8Array;
}

/**
 * Returns the messages in the body of a batch send, or undefined if it is malformed. It stops at one more than `max`.
 */
export function decodeBatch(bytes: Buffer, max: number): BatchEntry[] | undefined {
  const entries = [];
  for (let at = 0; at < bytes.length && entries.length <= max;) {
    // Each message begins with its size, a magic value and a checksum that nobody fills in, its flag and its body's
    // length.
    const bodyAt = at + 20;
    const bodyEnd = bodyAt <= bytes.length ? bodyAt + bytes.readUInt32BE(at + 16) : Infinity;
    const end = bodyEnd + 2 <= bytes.length ? bodyEnd + 2 + bytes.readUInt16BE(bodyEnd) : Infinity;
    if (end > bytes.length) return undefined;
    const properties = viewOf(bytes, bodyEnd + 2, end);
    entries.push({ flag: bytes.readInt32BE(at + 12), body: viewOf(bytes, bodyAt, bodyEnd), properties });
    at = end;
  }
  return entries.length > 0 ? entries : undefined;
}
