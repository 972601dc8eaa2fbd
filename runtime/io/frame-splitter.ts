import type { BufferPool } from './buffer-pool.ts';

export const LENGTH_BYTES = 4;
/**
 * A frame's whole buffer is allocated only once this much has arrived, because announcing a large frame costs its
 * sender nothing.
 */
const FIRST_ROOM_BYTES = 192 * 1024;

export class FrameTooLargeError extends Error {
  override readonly name = 'FrameTooLargeError';
}

/** Cuts a byte stream into frames. At `lengthAt`, each frame has the length of what follows as a u32. */
export class FrameSplitter {
  readonly #maxBytes: number;
  readonly #prefixBytes: number;
  readonly #onFrame: (frame: Buffer) => void;
  /** This collects a frame that spans chunks, or its length prefix while that is incomplete. */
  #partial: Buffer | undefined;
  #filledBytes = 0;
  #arrivingBytes = 0;
  /**
   * If this is set, frames that span chunks and fit are assembled here. They are valid only until `onFrame` returns.
   */
  room: Buffer | undefined;
  /** If this is set, the other frames that span chunks are assembled in its buffers, which their takers may give back. */
  pool: BufferPool | undefined;

  /** `onFrame` gets each frame with its length in front. */
  constructor(maxBytes: number, onFrame: (frame: Buffer) => void, lengthAt = 0) {
    this.#prefixBytes = lengthAt + LENGTH_BYTES;
    this.#maxBytes = maxBytes;
    this.#onFrame = onFrame;
  }

  get heldBytes(): number {
    return this.#filledBytes;
  }

  /** Returns the whole size of the frame that is arriving, as far as it is known. */
  get arrivingBytes(): number {
    return this.#arrivingBytes;
  }

  push(chunk: Buffer): void {
    let position = 0;
    while (position < chunk.length) {
      if (this.#partial) {
        position += this.#fill(this.#partial, chunk, position);
        continue;
      }
      const left = chunk.length - position;
      const size = left < this.#prefixBytes ? this.#prefixBytes : this.#sizeAt(chunk, position);
      if (size > left) this.#expect(size);
      else this.#onFrame(chunk.subarray(position, (position += size)));
    }
  }

  /** Lets go of the frame that is arriving. */
  discard(): void {
    this.#partial = undefined;
    this.#filledBytes = this.#arrivingBytes = 0;
  }

  #fill(partial: Buffer, chunk: Buffer, position: number): number {
    const copied = chunk.copy(partial, this.#filledBytes, position);
    this.#filledBytes += copied;
    if (this.#filledBytes < partial.length) return copied;
    const size = this.#sizeAt(partial, 0);
    if (size > partial.length) {
      partial.copy(this.#expect(size));
      this.pool?.recycle(partial);
    } else {
      this.discard();
      this.#onFrame(partial);
    }
    return copied;
  }

  #expect(size: number): Buffer {
    this.#arrivingBytes = size;
    if (this.room && size <= this.room.length) return (this.#partial = this.room.subarray(0, size));
    const bytes = this.#filledBytes < FIRST_ROOM_BYTES ? Math.min(size, FIRST_ROOM_BYTES) : size;
    return (this.#partial = this.pool?.take(bytes) ?? Buffer.allocUnsafe(bytes));
  }

  #sizeAt(bytes: Buffer, position: number): number {
    const length = bytes.readUInt32BE(position + this.#prefixBytes - LENGTH_BYTES);
    if (length > this.#maxBytes)
      throw new FrameTooLargeError(`a frame of ${length} bytes is over the limit of ${this.#maxBytes}`);
    return this.#prefixBytes + length;
  }
}
