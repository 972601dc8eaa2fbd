const BLOCK_BYTES = 256 * 1024;
/** At most this many blocks load at once. Further readers read the files without the cache. */
const MAX_LOADS = 4;

interface Block {
  readonly bytes: Buffer;
  /** This promise is set until the block is filled. */
  loading: Promise<void> | undefined;
}

/**
 * Caches recently read parts of the log's files. A topic's queues lie interleaved in the log, so without this cache a
 * group that drains eight queues would read every byte eight times.
 */
export class BlockCache {
  readonly #read: (from: number, into: Buffer) => Promise<void>;
  readonly #maxBlocks: number;
  /** Blocks are keyed by their numbers, and the oldest comes first. */
  readonly #blocks = new Map<number, Block>();
  #loads = 0;

  constructor(maxBytes: number, read: (from: number, into: Buffer) => Promise<void>) {
    this.#maxBlocks = Math.max(1, Math.floor(maxBytes / BLOCK_BYTES));
    this.#read = read;
  }

  /** Fills `into` with the bytes at `offset`, unchecked, if they are all here. */
  copy(offset: number, into: Buffer): boolean {
    for (let at = 0; at < into.length;) {
      const block = this.#blocks.get(Math.floor((offset + at) / BLOCK_BYTES));
      if (!block || block.loading) return false;
      const from = (offset + at) % BLOCK_BYTES;
      at += block.bytes.copy(into, at, from, Math.min(BLOCK_BYTES, from + into.length - at));
    }
    return true;
  }

  /** Tries to load the block that has `offset`, if it ends by `end`. The files must not change before `end`. */
  async load(offset: number, end: number): Promise<void> {
    const number = Math.floor(offset / BLOCK_BYTES);
    const known = this.#blocks.get(number);
    if (known) return known.loading;
    if ((number + 1) * BLOCK_BYTES > end || this.#loads >= MAX_LOADS) return;
    const block: Block = { bytes: this.#takeRoom(), loading: undefined };
    this.#blocks.set(number, block);
    this.#loads++;
    block.loading = this.#read(number * BLOCK_BYTES, block.bytes)
      .then(
        () => void (block.loading = undefined),
        // The error is dropped, because the uncached read that follows meets it too.
        () => void this.#blocks.delete(number),
      )
      .finally(() => this.#loads--);
    return block.loading;
  }

  clear(): void {
    this.#blocks.clear();
  }

  #takeRoom(): Buffer {
    const [number, oldest] = this.#blocks.entries().next().value ?? [];
    if (this.#blocks.size < this.#maxBlocks) return Buffer.allocUnsafeSlow(BLOCK_BYTES);
    this.#blocks.delete(number!);
    return oldest!.loading ? Buffer.allocUnsafeSlow(BLOCK_BYTES) : oldest!.bytes;
  }
}
