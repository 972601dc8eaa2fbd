// Remoting producers compress large bodies, and say how in a message's system flag.
import { inflateSync, zstdDecompressSync } from 'node:zlib';
import { decompressLz4 } from './lz4.ts';

const COMPRESSED_FLAG = 1;
/** Bits 8 to 10 of the flag index this list. Older clients know only zlib, and leave those bits 0. */
const DECOMPRESSORS = [inflateSync, decompressLz4, zstdDecompressSync, inflateSync];

/**
 * Returns the body as its producer was given it, or undefined if that is over `maxBytes` or the body does not match its
 * flag.
 */
export function decompressBody(body: Uint8Array, systemFlag: number, maxBytes: number): Buffer | undefined {
  const bytes = Buffer.from(body.buffer, body.byteOffset, body.length);
  if (!(systemFlag & COMPRESSED_FLAG)) return bytes;
  try {
    return DECOMPRESSORS[(systemFlag >> 8) & 7]?.(bytes, { maxOutputLength: maxBytes });
  } catch {
    return undefined;
  }
}
