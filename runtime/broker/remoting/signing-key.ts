import { createHash, hash } from 'node:crypto';

const BLOCK_BYTES = 64;
const DIGEST_BYTES = 20;
const MAX_BYTES_PER_CHARACTER = 3;
const scratch = new ArrayBuffer(64 * 1024);
const scratchBytes = Buffer.from(scratch);
const scratchWords = new DataView(scratch);

/** This is text that is signed without being made a string. */
export interface SignedText {
  readonly maxBytes: number;
  /** Returns the position after the text. */
  writeTo(into: DataView, position: number): number;
}

/**
 * Computes HMAC-SHA1 as RFC 2104's two hashes. `createHmac` leaves a native object for each use that only a full
 * collection frees, which would take a fifth of a busy master's time.
 */
export class SigningKey {
  readonly #innerPad: Uint8Array;
  /** This buffer has the outer pad, and then room for the inner digest. */
  readonly #outer: Buffer;

  constructor(secret: string) {
    const given = Buffer.from(secret);
    const key = Buffer.concat(
      [given.length > BLOCK_BYTES ? hash('sha1', given, 'buffer') : given],
      BLOCK_BYTES,
    );
    this.#innerPad = key.map((byte) => byte ^ 0x36);
    this.#outer = Buffer.concat([key.map((byte) => byte ^ 0x5c)], BLOCK_BYTES + DIGEST_BYTES);
  }

  sign(text: string | SignedText, body: Uint8Array, encoding: 'base64' | 'hex'): string {
    const digest = this.#innerDigest(text, body);
    const outer = this.#outer;
    for (let at = 0; at < DIGEST_BYTES; at++) outer[BLOCK_BYTES + at] = digest.charCodeAt(at);
    return hash('sha1', outer, encoding);
  }

  #innerDigest(text: string | SignedText, body: Uint8Array): string {
    const isString = typeof text === 'string';
    const headBytes = BLOCK_BYTES + (isString ? MAX_BYTES_PER_CHARACTER * text.length : text.maxBytes);
    const inner = headBytes <= scratchBytes.length ? scratchBytes : Buffer.allocUnsafeSlow(headBytes);
    const words = inner === scratchBytes ? scratchWords : new DataView(inner.buffer);
    inner.set(this.#innerPad);
    const bodyAt = isString ? BLOCK_BYTES + inner.write(text, BLOCK_BYTES) : text.writeTo(words, BLOCK_BYTES);
    // A large body is not worth copying.
    if (inner !== scratchBytes || bodyAt + body.length > inner.length)
      return createHash('sha1').update(inner.subarray(0, bodyAt)).update(body).digest('binary');
    inner.set(body, bodyAt);
    return hash('sha1', new Uint8Array(scratch, 0, bodyAt + body.length), 'binary');
  }
}

/**
 * The comparison takes the same time wherever the signatures differ. `timingSafeEqual` would need two buffers, which
 * cost as much as the hash.
 */
export function isSameSignature(given: string, expected: string): boolean {
  let difference = given.length ^ expected.length;
  for (let at = 0; at < expected.length; at++) difference |= given.charCodeAt(at) ^ expected.charCodeAt(at);
  return difference === 0;
}
