// The content of a simulated file, with what it takes to undo the changes that are not flushed.
import type { Random } from '../random.ts';

/** A disk writes a sector whole or not at all, and gives out space by sectors. */
export const SECTOR_BYTES = 512;
const NO_BYTES = Buffer.alloc(0);

interface Change {
  readonly position: number;
  /** It is 0 for a truncation. */
  readonly writtenBytes: number;
  readonly sizeBefore: number;
  readonly overwritten: Buffer;
}

export function roundToSectors(bytes: number) {
  return Math.ceil(bytes / SECTOR_BYTES) * SECTOR_BYTES;
}

export class File {
  size = 0;
  /** How many names and open handles it has. Its space is free once it has none. */
  references = 0;
  #room = NO_BYTES;
  #unflushed: Change[] = [];

  /** The view lasts until the next change. */
  get bytes() {
    return this.#room.subarray(0, this.size);
  }

  write(position: number, bytes: Uint8Array) {
    this.#remember(position, position + bytes.length, bytes.length);
    this.#put(position, bytes);
  }

  truncate(size: number) {
    this.#remember(size, this.size, 0);
    this.#resize(size);
  }

  /** The medium rots: one bit changes, with no write. */
  flip(position: number, random: Random) {
    this.#room[position]! ^= 1 << random.below(8);
  }

  /** Returns the end of a flush, which covers only what was written before it began. */
  beginFlush() {
    const last = this.#unflushed.at(-1);
    return () => void this.#unflushed.splice(0, this.#unflushed.indexOf(last!) + 1);
  }

  /** Keeps the first few unflushed changes and a part of the next, whose rest is missing or zeros. */
  losePower(random: Random) {
    const [torn, ...later] = this.#unflushed.splice(0).slice(random.pick([0, 0, 1, 2]));
    for (const change of later.toReversed()) this.#undo(change);
    if (!torn) return;
    const { position, writtenBytes } = torn;
    const keptEnd = roundToSectors(position + random.below(writtenBytes)) - SECTOR_BYTES;
    const kept = Buffer.from(this.bytes.subarray(position, Math.max(position, keptEnd)));
    const { size } = this;
    this.#undo(torn);
    if (kept.length > 0) this.#put(position, kept);
    if (size > this.size && random.chance(0.3)) this.#resize(size);
  }

  #remember(from: number, to: number, writtenBytes: number) {
    const overwritten = from < this.size ? Buffer.from(this.bytes.subarray(from, to)) : NO_BYTES;
    this.#unflushed.push({ position: from, writtenBytes, sizeBefore: this.size, overwritten });
  }

  #undo({ position, sizeBefore, overwritten }: Change) {
    this.#resize(sizeBefore);
    if (overwritten.length > 0) this.#room.set(overwritten, position);
  }

  #put(position: number, bytes: Uint8Array) {
    this.#resize(Math.max(this.size, position + bytes.length));
    this.#room.set(bytes, position);
  }

  #resize(size: number) {
    if (size > this.#room.length) {
      const room = Buffer.allocUnsafe(Math.max(size, 2 * this.#room.length));
      room.set(this.bytes);
      this.#room = room;
    }
    if (size > this.size) this.#room.fill(0, this.size, size);
    this.size = size;
  }
}
