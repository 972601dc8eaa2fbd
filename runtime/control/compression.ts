// Remoting producers compress large bodies, and say how in a message's system flag.
import { inflateSync, zstdDecompressSync } from 'node:zlib';
import { decompressLz4 } from './lz4.ts';

const COMPRESSED_FLAG = 1;
/** By bits 8 to 10 of the flag. Older clients know only zlib, and leave those bits 0. */
const DECOMPRESSORS = [inflateSync, decompressLz4, zstdDecompressSync, inflateSync];

/** The body as its producer was given it. Undefined if that is over `maxBytes`, or the body is not what its flag says. */
export function decompressBody(body: Uint8Array, systemFlag: number, maxBytes: number): Buffer | undefined {
  const bytes = Buffer.from(body.buffer, body.byteOffset, body.length);
  if (!(systemFlag & COMPRESSED_FLAG)) return bytes;
  try {
    return DECOMPRESSORS[(systemFlag >> 8) & 7]?.(bytes, { maxOutputLength: maxBytes });
  } catch {
    return undefined;
  }
}
