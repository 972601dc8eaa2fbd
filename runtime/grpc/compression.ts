import { unzipSync } from 'node:zlib';
import { PREFIX_BYTES } from './framing.ts';

/** No deflated data expands more than this. */
const MAX_RATIO = 1032;

export class ExpandsTooFarError extends Error {
  override readonly name = 'ExpandsTooFarError';
}

/** Bounds the work of decompressing one request, since a few kilobytes can hold gigabytes. */
export class InflationBudget {
  #leftBytes: number;

  constructor(maxBytes: number) {
    this.#leftBytes = maxBytes;
  }

  /** Counts bytes that came uncompressed. */
  spend(bytes: number): void {
    if ((this.#leftBytes -= bytes) < 0) throw new ExpandsTooFarError();
  }

  /** Reads both gzip's format and zlib's. */
  inflate(compressed: Buffer): Buffer {
    if (this.#leftBytes <= 0) throw new ExpandsTooFarError();
    try {
      const plain = unzipSync(compressed, { maxOutputLength: this.#leftBytes });
      this.#leftBytes -= plain.length;
      return plain;
    } catch (error) {
      // zlib does not say how far it got, so a failure counts as the most that it can have produced.
      this.#leftBytes -= Math.min(this.#leftBytes, compressed.length * MAX_RATIO);
      throw (error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE'
        ? new ExpandsTooFarError()
        : error;
    }
  }
}

/** The message in a frame, decompressed if the frame's flag says so. */
export function messageIn(frame: Buffer, maxInflatedBytes: number): Buffer {
  const message = frame.subarray(PREFIX_BYTES);
  return frame[0] === 0 ? message : new InflationBudget(maxInflatedBytes).inflate(message);
}
