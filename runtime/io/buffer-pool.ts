import { getOrInsert } from '../control/maps.ts';

/** Smaller buffers are cut from Node's own slabs, which is as quick. */
const MIN_POOLED_BYTES = 4096;

/**
 * Lends buffers that are used again, since a new one costs page faults and then a collection. A buffer that is never
 * given back is simply collected, so only its last user needs to know of the pool.
 */
export class BufferPool {
  readonly #idleBySize = new Map<number, ArrayBufferLike[]>();
  readonly #lent = new WeakSet<ArrayBufferLike>();
  readonly #maxIdleBytes: number;
  #idleBytes = 0;

  constructor(maxIdleBytes: number) {
    this.#maxIdleBytes = maxIdleBytes;
  }

  /** The buffer has old bytes in it. */
  take(bytes: number): Buffer {
    if (bytes < MIN_POOLED_BYTES) return Buffer.allocUnsafe(bytes);
    const size = roundUp(bytes);
    const idle = this.#idleBySize.get(size)?.pop();
    if (idle) this.#idleBytes -= size;
    const memory = idle ?? Buffer.allocUnsafeSlow(size).buffer;
    this.#lent.add(memory);
    return Buffer.from(memory, 0, bytes);
  }

  /** Works like `take`, but even a small buffer has its memory to itself, and so can go to another thread. */
  takeUnshared(bytes: number): Buffer {
    return bytes < MIN_POOLED_BYTES ? Buffer.allocUnsafeSlow(bytes) : this.take(bytes);
  }

  /** Takes back the whole buffer of which this is a view, so nothing may use any of it again. Other buffers are ignored. */
  recycle({ buffer: memory }: Uint8Array): void {
    // A buffer that has been handed to another thread is empty.
    if (!this.#lent.delete(memory) || memory.byteLength === 0) return;
    const size = memory.byteLength;
    const idle = getOrInsert(this.#idleBySize, size, () => []);
    // The sizes that are wanted have changed, or a burst has passed.
    if (this.#idleBytes + size > this.#maxIdleBytes) this.#keepOnly(size, idle);
    if (this.#idleBytes + size > this.#maxIdleBytes && idle.length > 0) return;
    this.#idleBytes += size;
    idle.push(memory);
  }

  #keepOnly(size: number, idle: ArrayBufferLike[]): void {
    this.#idleBySize.clear();
    this.#idleBySize.set(size, idle);
    this.#idleBytes = size * idle.length;
  }
}

/** There are four sizes between one power of two and the next. */
function roundUp(bytes: number): number {
  const step = 2 ** (29 - Math.clz32(bytes));
  return Math.ceil(bytes / step) * step;
}

/** Each thread has this one for what it reads from the log and writes to clients. */
export const bufferPool = new BufferPool(16 * 1024 * 1024);
