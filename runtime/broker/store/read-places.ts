import { bufferPool } from '../../io/buffer-pool.ts';
import type { Records } from '../model/delivery.ts';
import type { Places } from '../model/located.ts';
import { inspectRecord, recordSize } from '../model/record.ts';
import { BLOCK_BYTES, Block } from '../storage/block-cache.ts';
import type { BlockCache, CachedFile } from '../storage/block-cache.ts';

/** Larger records gain nothing from a block, and are read straight to where they are wanted. */
const MAX_CACHED_RECORD_BYTES = BLOCK_BYTES / 4;
const UNREAD = -1;

/** A window has the bytes between two positions of a file. */
interface Window {
  readonly bytes: Buffer;
  readonly start: number;
  readonly end: number;
}

/** This is a file of the log as one thread reads it. */
export interface RecordFile extends CachedFile {
  /** In a segment, position 0 is at this log offset. */
  readonly start: number;
  readonly end: number;
  /** In a sorted file, each record comes after this many bytes that have its log offset. */
  readonly idBytes: number;
  /** Returns sound records from a position on, if the log's tail has them. They last for this turn. */
  inTail?(position: number): Buffer | undefined;
}

/** A pattern says how to group places into reads. */
export interface ReadPattern {
  readonly loadsBlocks: boolean;
  /** Records this close together come in one read, with the bytes between them. */
  readonly maxGapBytes: number;
  readonly maxReadBytes: number;
  readonly parallelReads: number;
}

export const ReadPattern = {
  /** A consumer's next messages. Others are likely to want those around them. */
  queue: { loadsBlocks: true, maxGapBytes: 4096, maxReadBytes: 1024 * 1024, parallelReads: 8 },
  /** What a filter passes. Nothing else is read, beyond the page that a disk reads anyway. */
  sparse: { loadsBlocks: false, maxGapBytes: 4096, maxReadBytes: 256 * 1024, parallelReads: 8 },
  /** Records in the page cache, where one more system call costs as much as the bytes of the largest gap. */
  cached: { loadsBlocks: false, maxGapBytes: 16 * 1024, maxReadBytes: 256 * 1024, parallelReads: 1 },
  /** Much of a file at once, in the background. */
  bulk: { loadsBlocks: false, maxGapBytes: 32 * 1024, maxReadBytes: 1024 * 1024, parallelReads: 1 },
} satisfies Record<string, ReadPattern>;

export interface FilePlaces extends Places {
  readonly file: RecordFile;
}

/** The records are as they are stored, up to the first damaged one. */
export interface PlacesRead extends Records {
  /** The damaged record has this log offset, unless that is damaged too. */
  readonly damagedOffset: number | undefined;
}

export function totalBytes(wanted: readonly Places[]): number {
  let bytes = 0;
  for (const { sizes } of wanted) for (const size of sizes) bytes += size;
  return bytes;
}

/** Reads and checks records of some files at once, on any thread. `into` has room for just those records. */
export async function readPlaces(
  wanted: readonly FilePlaces[],
  into: Buffer,
  cache: BlockCache,
  pattern: ReadPattern,
): Promise<PlacesRead> {
  const reads = planReads(wanted, into, cache, pattern);
  const pending = reads.map((read) => read.run()).filter((it) => it !== undefined);
  if (pending.length > 0) await Promise.all(pending);
  return joinReads(reads, into);
}

/** Works like `readPlaces` for files whose reads return at once. It returns nothing unless all the records are sound. */
export function readPlacesNow(
  wanted: readonly FilePlaces[],
  into: Buffer,
  cache: BlockCache,
  pattern: ReadPattern,
): Records | undefined {
  const reads = planReads(wanted, into, cache, pattern);
  return reads.every((read) => read.runNow()) ? joinReads(reads, into) : undefined;
}

function planReads(
  wanted: readonly FilePlaces[],
  into: Buffer,
  cache: BlockCache,
  pattern: ReadPattern,
): FileRead[] {
  const reads: FileRead[] = [];
  for (const places of wanted)
    reads.push(new FileRead(places, into, reads.at(-1)?.starts.at(-1) ?? 0, cache, pattern));
  return reads;
}

function joinReads(reads: readonly FileRead[], into: Buffer): PlacesRead {
  let logOffsets: number[] = [];
  for (const read of reads) {
    logOffsets = logOffsets.length === 0 ? read.logOffsets : logOffsets.concat(read.logOffsets);
    const { damagedOffset } = read;
    if (damagedOffset !== undefined)
      return { records: into.subarray(0, read.starts[read.logOffsets.length]), logOffsets, damagedOffset };
  }
  return { records: into, logOffsets, damagedOffset: undefined };
}

/** Takes each record from the log's tail, from a cached block or else from the file. */
class FileRead {
  /** Each record goes to this position of the output. One more number says where the last ends. */
  readonly starts: number[];
  readonly logOffsets: number[] = [];
  damagedOffset: number | undefined;
  readonly #file: RecordFile;
  readonly #positions: readonly number[];
  readonly #sizes: readonly number[];
  readonly #into: Buffer;
  readonly #cache: BlockCache;
  readonly #pattern: ReadPattern;
  #lastFailedOffset = 0;

  constructor(places: FilePlaces, into: Buffer, at: number, cache: BlockCache, pattern: ReadPattern) {
    this.#file = places.file;
    this.#positions = places.positions;
    this.#sizes = places.sizes;
    this.#into = into;
    this.#cache = cache;
    this.#pattern = pattern;
    this.starts = [at];
    for (const size of places.sizes) {
      this.starts.push((at += size));
      this.logOffsets.push(UNREAD);
    }
  }

  /** Returns a promise unless all the records were in memory. */
  run(): Promise<void> | undefined {
    const loads = this.#takeFromMemory(this.#pattern.loadsBlocks);
    return this.logOffsets.includes(UNREAD) ? this.#takeRest(loads) : undefined;
  }

  /** Tells whether it has all the records. */
  runNow(): boolean {
    if (this.#pattern.loadsBlocks) void this.#takeFromMemory(true);
    for (const { from, to } of this.#findSpans()) void this.#readSpan(from, to);
    return !this.logOffsets.includes(UNREAD);
  }

  /** Returns the loads of the blocks that will have more of the records. */
  #takeFromMemory(mayLoad: boolean): Promise<void>[] {
    const loads: Promise<void>[] = [];
    let window: Window | undefined;
    for (let at = 0, runEnd = -1, blockEnd = 0; at < this.#sizes.length; at++) {
      if (this.logOffsets[at] !== UNREAD) continue;
      const position = this.#positions[at]!;
      if (position !== runEnd || position >= blockEnd || position === window?.end) {
        window = this.#windowAt(position, mayLoad && this.#sizes[at]! <= MAX_CACHED_RECORD_BYTES);
        blockEnd = position - (position % BLOCK_BYTES) + BLOCK_BYTES;
        const loading = window instanceof Block ? window.loading : undefined;
        if (loading && loading !== loads.at(-1)) loads.push(loading);
      }
      runEnd = this.#endOf(at);
      if (!window || runEnd > window.end) continue;
      if (window instanceof Block) this.#takeFromBlock(at, window);
      else this.#take(at, window, true);
    }
    return loads;
  }

  #windowAt(position: number, mayLoad: boolean): Window | undefined {
    const bytes = this.#file.inTail?.(position);
    if (bytes) return { bytes, start: position, end: position + bytes.length };
    return mayLoad ? this.#cache.use(this.#file, position) : this.#cache.find(this.#file, position);
  }

  #takeFromBlock(at: number, block: Block): void {
    const position = this.#positions[at]!;
    if (this.#take(at, block, block.isChecked(position))) block.setChecked(position);
    else this.#cache.drop(this.#file, position);
  }

  async #takeRest(loads: readonly Promise<void>[]): Promise<void> {
    if (loads.length > 0) {
      await Promise.all(loads);
      void this.#takeFromMemory(false);
      if (!this.logOffsets.includes(UNREAD)) return;
    }
    const spans = this.#findSpans().reverse();
    const readSpans = async (): Promise<void> => {
      for (let span; (span = spans.pop());) await this.#readSpan(span.from, span.to);
    };
    await Promise.all(Array.from({ length: Math.min(spans.length, this.#pattern.parallelReads) }, readSpans));
    // A read may have failed for a page that is not this record's, so only a read of its own shows damage.
    for (let at; (at = this.logOffsets.indexOf(UNREAD)) >= 0;) {
      await this.#readSpan(at, at + 1);
      if (this.logOffsets[at] !== UNREAD) continue;
      this.damagedOffset = this.#lastFailedOffset;
      this.logOffsets.length = at;
    }
  }

  /** Groups the unread places, by their indexes, into one read each. */
  #findSpans(): { from: number; to: number }[] {
    const { maxGapBytes, maxReadBytes } = this.#pattern;
    const spans: { from: number; to: number }[] = [];
    for (let at = 0; at < this.#sizes.length; at++) {
      if (this.logOffsets[at] !== UNREAD) continue;
      const span = spans.at(-1);
      const gap = span?.to === at ? this.#positions[at]! - this.#endOf(at - 1) : -1;
      const isNear = gap >= 0 && gap <= maxGapBytes;
      if (isNear && this.#endOf(at) - this.#positions[span!.from]! <= maxReadBytes) span!.to++;
      else spans.push({ from: at, to: at + 1 });
    }
    return spans;
  }

  #readSpan(from: number, to: number): Promise<void> | void {
    const start = this.#positions[from]!;
    const end = this.#endOf(to - 1);
    const isDirect = this.starts[to]! - this.starts[from]! === end - start;
    const bytes = isDirect
      ? this.#into.subarray(this.starts[from], this.starts[to])
      : bufferPool.take(end - start);
    const take = (): void => {
      const window = { bytes, start, end };
      for (let at = from; at < to; at++) this.#take(at, window, false, isDirect);
      if (!isDirect) bufferPool.recycle(bytes);
    };
    return this.#file.read(start, bytes)?.then(take) ?? take();
  }

  /** Puts a record in the output if it is sound, and tells whether it is. */
  #take(at: number, { bytes, start }: Window, isChecked: boolean, isInOutput = false): boolean {
    const { idBytes } = this.#file;
    const position = this.#positions[at]!;
    const size = this.#sizes[at]!;
    const from = position - start + idBytes;
    const offset = idBytes > 0 ? bytes.readDoubleBE(from - idBytes) : this.#file.start + position;
    if (!isChecked && !(covers(this.#file, offset) && isSound(bytes, from, offset, size))) {
      this.#lastFailedOffset = offset;
      return false;
    }
    if (!isInOutput) bytes.copy(this.#into, this.starts[at], from, from + size);
    this.logOffsets[at] = offset;
    return true;
  }

  #endOf(at: number): number {
    return this.#positions[at]! + this.#file.idBytes + this.#sizes[at]!;
  }
}

/** The offset in a frame may have rotted, and a checksum covers only the low 32 bits of its whole part. */
function covers({ start, end }: RecordFile, offset: number): boolean {
  return Number.isInteger(offset) && offset >= start && offset < end;
}

function isSound(bytes: Buffer, at: number, offset: number, size: number): boolean {
  return recordSize(bytes, at) === size && inspectRecord(bytes, at, offset) === 'sound';
}
