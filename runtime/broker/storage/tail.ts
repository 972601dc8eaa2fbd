import { BufferPool } from '../../io/buffer-pool.ts';

const SLAB_BYTES = 1024 * 1024;
/** Spare slabs may take this share of the cache's size. */
const SPARE_SHARE = 1 / 2;

interface Slab {
  readonly offset: number;
  bytes: Buffer;
  length: number;
  /** A view of what was cut off may still be in use, and no pin knows of it. */
  wasCut?: true;
}

/**
 * Keeps the newest bytes of the log in memory: what is still to be written, and what replicas and consumers that keep
 * up will read next. No record spans two slabs. Slabs are used again, since V8 would need a full collection for each 64
 * MiB of them. So a view lasts only until the next `evict`, unless `pin` protects it.
 */
export class Tail {
  readonly #slabs: Slab[] = [];
  readonly #spares: BufferPool;
  readonly #pins = new Set<{ readonly from: number }>();
  readonly #cacheBytes: number;
  #end: number;
  #heldBytes = 0;

  constructor(end: number, cacheBytes: number) {
    this.#cacheBytes = cacheBytes;
    this.#spares = new BufferPool(cacheBytes * SPARE_SHARE);
    this.#end = end;
  }

  get end(): number {
    return this.#end;
  }

  get start(): number {
    return this.#slabs[0]?.offset ?? this.#end;
  }

  /** Adds room for whole records, which the caller fills at once. */
  extend(size: number): Buffer {
    let slab = this.#slabs.at(-1);
    if (!slab || slab.length + size > slab.bytes.length) {
      slab = { offset: this.#end, bytes: this.#spares.take(Math.max(size, SLAB_BYTES)), length: 0 };
      this.#slabs.push(slab);
      this.#heldBytes += slab.bytes.buffer.byteLength;
    }
    this.#end += size;
    return slab.bytes.subarray(slab.length, (slab.length += size));
  }

  /** Returns the bytes from `from`, which is at or after `start`, up to `to`. */
  views(from: number, to: number): Buffer[] {
    const views = [];
    let index = this.#slabs.findLastIndex((slab) => slab.offset <= from);
    for (let slab = this.#slabs[index]; slab && from < to; slab = this.#slabs[++index]) {
      const view = slab.bytes.subarray(from - slab.offset, Math.min(to - slab.offset, slab.length));
      views.push(view);
      from += view.length;
    }
    return views;
  }

  /** Replaces as much of a range as is here. */
  overwrite(offset: number, bytes: Buffer): void {
    let at = Math.max(0, this.start - offset);
    for (const view of this.views(offset + at, offset + bytes.length)) at += bytes.copy(view, 0, at);
  }

  /** Returns a boundary between records at or soon after `offset`. */
  boundaryFrom(offset: number): number {
    const slab = this.#slabs.findLast((candidate) => candidate.offset < offset);
    return slab ? slab.offset + slab.length : offset;
  }

  /** Lets go of the oldest slabs beyond the cache's size, but of nothing from `keepFrom` on. */
  evict(keepFrom: number): void {
    for (let slab = this.#slabs[0]; slab && this.#heldBytes > this.#cacheBytes; slab = this.#slabs[0]) {
      if (slab.offset + slab.length > keepFrom) return;
      this.#heldBytes -= slab.bytes.buffer.byteLength;
      this.#slabs.shift();
      if (this.#canReuse(slab)) this.#spares.recycle(slab.bytes);
    }
  }

  /** Views from this offset on stay as they are until the returned function is called. */
  pin(from: number): () => void {
    const pin = { from };
    this.#pins.add(pin);
    return () => this.#pins.delete(pin);
  }

  restart(offset: number): void {
    this.#slabs.length = 0;
    this.cut(offset);
  }

  cut(offset: number): void {
    this.#end = offset;
    this.#slabs.length = this.#slabs.findLastIndex((slab) => slab.offset < offset) + 1;
    const last = this.#slabs.at(-1);
    if (last) {
      last.length = offset - last.offset;
      last.bytes = last.bytes.subarray(0, last.length);
      last.wasCut = true;
    }
    this.#heldBytes = this.#slabs.reduce((sum, slab) => sum + slab.bytes.buffer.byteLength, 0);
  }

  #canReuse({ offset, length, wasCut }: Slab): boolean {
    return !wasCut && this.#pins.values().every(({ from }) => from >= offset + length);
  }
}
