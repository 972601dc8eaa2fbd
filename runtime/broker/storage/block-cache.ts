export const BLOCK_BYTES = 256 * 1024;
/** A block goes this far into the next, so that a small record always lies whole in the block where it begins. */
const OVERLAP_BYTES = 4096;
/** No message is smaller than this, so each has a flag of its own. */
const BYTES_PER_FLAG = 64;
/** A block that was read ahead keeps its room this long for its first reader. */
const AWAITED_MS = 1000;
const BLOCKS_PER_FILE = 2 ** 16;

export interface CachedFile {
  /** The bytes before this position never change. */
  readonly stableBytes: number;
  /** Returns no promise if the bytes are there at once. */
  read(position: number, into: Buffer): Promise<unknown> | undefined;
}

export interface LoadPolicy {
  /** Loading a block costs about as much as this many small reads. */
  readonly readsPerLoad: number;
  /** Reads are counted in this many blocks, and then the counts begin again. */
  readonly countedBlocks: number;
}

export const LoadPolicy = {
  /** Each read costs a trip to the thread pool, and a load also brings its block into the page cache. */
  waiting: { readsPerLoad: 6, countedBlocks: 1024 },
  /** Reads from the page cache are cheap, so a load pays only if many follow before the block is pushed out. */
  immediate: { readsPerLoad: 24, countedBlocks: 16 },
} satisfies Record<string, LoadPolicy>;

export class Block {
  readonly bytes = Buffer.allocUnsafeSlow(BLOCK_BYTES + OVERLAP_BYTES);
  /** It has the bytes between these positions of its file, which is none until it is loaded. */
  start = 0;
  end = 0;
  loading: Promise<void> | undefined;
  /** This counts the reads that it has saved. */
  uses = 0;
  hasReadAhead = false;
  requestedAtMs = 0;
  readonly #checked = new Uint8Array(BLOCK_BYTES / BYTES_PER_FLAG);

  reset(start: number): void {
    this.start = this.end = start;
    this.uses = 0;
    this.hasReadAhead = false;
    this.requestedAtMs = performance.now();
    this.#checked.fill(0);
  }

  /** Tells whether an earlier reader has found the record at a position of the file to be sound. */
  isChecked(position: number): boolean {
    return this.#checked[Math.floor((position - this.start) / BYTES_PER_FLAG)] === 1;
  }

  setChecked(position: number): void {
    this.#checked[Math.floor((position - this.start) / BYTES_PER_FLAG)] = 1;
  }
}

/**
 * Caches the parts of files that get many small reads, as when a group drains queues that lie interleaved. A block is
 * loaded only once the reads in it have cost as much as the load, or ahead of readers for whom the last blocks paid.
 * So scattered readers read no more than they want.
 */
export class BlockCache {
  readonly #maxBlocks: number;
  readonly #policy: LoadPolicy;
  /** The oldest block comes first. */
  readonly #blocks = new Map<number, Block>();
  /** This counts the recent reads in blocks that are not here. */
  readonly #misses = new Map<number, number>();
  readonly #fileKeys = new WeakMap<CachedFile, number>();
  #fileCount = 0;

  constructor(maxBytes: number, policy: LoadPolicy = LoadPolicy.waiting) {
    this.#policy = policy;
    this.#maxBlocks = Math.floor(maxBytes / BLOCK_BYTES);
  }

  /** Returns the block that has a position, which may still be loading. Another may take its room after this turn. */
  find(file: CachedFile, position: number): Block | undefined {
    return this.#blocks.get(this.#keyOf(file, position));
  }

  /** Works like `find`, and counts one read at the position, which may begin to load its block and the next. */
  use(file: CachedFile, position: number): Block | undefined {
    const key = this.#keyOf(file, position);
    const block = this.#blocks.get(key) ?? this.#miss(file, key);
    if (!block) return undefined;
    block.uses++;
    if (
      !block.hasReadAhead &&
      block.uses + (this.#blocks.get(key - 1)?.uses ?? 0) >= this.#policy.readsPerLoad
    ) {
      block.hasReadAhead = true;
      if (!this.#blocks.has(key + 1)) this.#load(file, key + 1, block);
    }
    return block;
  }

  /** Forgets a block in which something is damaged, since the file may be repaired or the read may have failed. */
  drop(file: CachedFile, position: number): void {
    this.#blocks.delete(this.#keyOf(file, position));
  }

  #keyOf(file: CachedFile, position: number): number {
    let first = this.#fileKeys.get(file);
    if (first === undefined) this.#fileKeys.set(file, (first = this.#fileCount++ * BLOCKS_PER_FILE));
    return first + Math.floor(position / BLOCK_BYTES);
  }

  #miss(file: CachedFile, key: number): Block | undefined {
    const misses = (this.#misses.get(key) ?? 0) + 1;
    if (misses === 1 && this.#misses.size >= this.#policy.countedBlocks) this.#misses.clear();
    const block = misses >= this.#policy.readsPerLoad ? this.#load(file, key) : undefined;
    if (!block) return void this.#misses.set(key, misses);
    this.#misses.delete(key);
    block.uses = this.#policy.readsPerLoad;
    return block;
  }

  #load(file: CachedFile, key: number, inUse?: Block): Block | undefined {
    const start = (key % BLOCKS_PER_FILE) * BLOCK_BYTES;
    const end = Math.min(start + BLOCK_BYTES + OVERLAP_BYTES, file.stableBytes);
    const block = end > start ? this.#takeRoom(inUse) : undefined;
    if (!block) return undefined;
    block.reset(start);
    this.#blocks.set(key, block);
    block.loading = file.read(start, block.bytes.subarray(0, end - start))?.then(
      () => {
        block.end = end;
        block.loading = undefined;
      },
      // The error is dropped, because the uncached read that follows meets it too.
      () => void this.#blocks.delete(key),
    );
    if (!block.loading) block.end = end;
    return block;
  }

  /** With more readers than blocks, those that find no room read without the cache, and push out no other's blocks. */
  #takeRoom(inUse: Block | undefined): Block | undefined {
    if (this.#blocks.size < this.#maxBlocks) return new Block();
    const awaitedSinceMs = performance.now() - AWAITED_MS;
    for (const [key, block] of this.#blocks) {
      if (block.loading || block === inUse) continue;
      if (block.uses === 0 && block.requestedAtMs > awaitedSinceMs) continue;
      this.#blocks.delete(key);
      return block;
    }
    return undefined;
  }
}
