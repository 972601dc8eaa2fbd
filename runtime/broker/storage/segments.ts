import { rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { replaceFile, syncFolder } from './durable-file.ts';
import { FlushingFile, HAS_FLUSHING_WRITES } from './flushing-file.ts';
import { HEADER_BYTES, segmentName } from './log-files.ts';
import type { OpenFiles } from './open-files.ts';
import { headerOf, writeFormat } from './segment-header.ts';
import type { Volume } from './volume.ts';

interface WriteOptions {
  /** A write waits for room only while this returns true. */
  readonly isWanted?: () => boolean;
  /** The write ends only once the last segment is flushed. */
  readonly isFlushed?: boolean;
}

export interface FoundSegments {
  readonly starts: readonly number[];
  readonly end: number;
  readonly format: number;
}

/** Keeps the bytes from the log's start on, in files that each begin with a record. Reads may run at any time. */
export class Segments {
  /** The next write may have records of this volume format, so the last file's header says so by then. */
  format: number;
  /** This counts the files that have been made since the start. */
  madeCount = 0;
  readonly #folder: string;
  readonly #files: OpenFiles;
  readonly #volume: Volume;
  readonly #flushing = new FlushingFile();
  #starts: number[];
  #lastPath = { start: -1, path: '' };
  #end: number;
  #writtenFormat: number;
  /** These count the writes that did not flush themselves. What an earlier process wrote counts as one. */
  #plainWrites = 1;
  #flushedWrites = 0;
  #lastFlush = Promise.resolve();

  constructor(folder: string, files: OpenFiles, volume: Volume, found: FoundSegments) {
    this.#folder = folder;
    this.#files = files;
    this.#volume = volume;
    this.#starts = [...found.starts];
    this.#end = found.end;
    this.format = this.#writtenFormat = found.format;
  }

  get starts(): readonly number[] {
    return this.#starts;
  }

  get start(): number {
    return this.#starts[0] ?? this.#end;
  }

  get end(): number {
    return this.#end;
  }

  pathAt(offset: number): string {
    return this.#path(this.#starts.findLast((start) => start <= offset) ?? offset);
  }

  async read(from: number, to: number): Promise<Buffer> {
    const bytes = Buffer.allocUnsafe(to - from);
    await this.readInto(from, bytes);
    return bytes;
  }

  async readInto(from: number, bytes: Buffer): Promise<void> {
    for (let offset = from, to = from + bytes.length; offset < to;) {
      const at = this.#starts.findLastIndex((start) => start <= offset);
      const start = this.#starts[at] ?? offset;
      const end = Math.min(to, this.#starts[at + 1] ?? to);
      const part = bytes.subarray(offset - from, end - from);
      await this.#files.read(this.#path(start), part, HEADER_BYTES + offset - start);
      offset = end;
    }
  }

  /** Writes at the end, or over what is there. `starts` are the offsets at which segments begin. */
  async write(
    offset: number,
    pieces: readonly Buffer[],
    starts: readonly number[],
    { isWanted, isFlushed = false }: WriteOptions = {},
  ): Promise<void> {
    // A write that flushes itself saves a trip to the thread pool, but it covers no earlier write.
    const flushesItself = isFlushed && HAS_FLUSHING_WRITES && this.#flushedWrites === this.#plainWrites;
    if (this.#writtenFormat < this.format) await this.#raiseFormat();
    // All the pieces go in one system call, since each call costs a turn of the event loop, and turns are long under
    // load.
    for (let rest = slicePieces(pieces, 0, Infinity); rest.length > 0;) {
      if (offset === 0 || starts.includes(offset)) await this.#begin(offset, isWanted);
      const start = this.#starts.findLast((candidate) => candidate <= offset);
      if (start === undefined) throw new Error(`no segment holds log offset ${offset}`);
      const part = slicePieces(rest, 0, (starts.find((next) => next > offset) ?? Infinity) - offset);
      const path = this.#path(start);
      const { bytesWritten } = await this.#volume.withRoom(async () => {
        const file = await (flushesItself ? this.#flushing.get(path) : this.#files.get(path));
        return file.writev(part, HEADER_BYTES + offset - start);
      }, isWanted);
      if (!flushesItself) this.#plainWrites++;
      offset += bytesWritten;
      rest = slicePieces(rest, bytesWritten, Infinity);
      this.#end = Math.max(this.#end, offset);
    }
    if (isFlushed && !flushesItself) await this.sync();
  }

  /**
   * Flushes the segments that hold `from` and all after it, or up to `to`. Linux tells only one flush of a failure, so
   * they run one at a time, and none succeeds after one has failed.
   */
  sync(from = this.#end, to = Infinity): Promise<void> {
    const writes = this.#plainWrites;
    return (this.#lastFlush = this.#lastFlush.then(async () => {
      const first = this.#starts.findLast((start) => start <= from) ?? 0;
      for (const start of this.#starts.filter((candidate) => candidate >= first && candidate < to))
        await (await this.#files.get(this.#path(start))).datasync();
      if (to === Infinity) this.#flushedWrites = writes;
    }));
  }

  /** Cuts the log durably. The newest file goes first, so that a crash part-way leaves no gap. */
  async cut(offset: number): Promise<void> {
    if (offset >= this.#end) return;
    while ((this.#starts.at(-1) ?? -1) >= offset) await this.#remove(this.#starts.pop()!);
    this.#end = offset;
    const last = this.#starts.at(-1);
    if (last === undefined) return;
    await (await this.#files.get(this.#path(last))).truncate(HEADER_BYTES + offset - last);
    await this.sync();
  }

  /** Leaves the files up to `keptEnd` to the catalog, and deletes the rest. The next write is at `offset`. */
  async restart(offset: number, keptEnd: number): Promise<void> {
    await this.cut(keptEnd);
    // A cut at the log's end leaves a last segment that has no record.
    if (this.#starts.at(-1) === keptEnd) await this.#remove(this.#starts.pop()!);
    await this.sync();
    this.#starts = [];
    this.#end = offset;
    await this.#flushing.close();
  }

  /** Leaves the files that end at or before `offset` to the catalog. */
  release(offset: number): void {
    while ((this.#starts[1] ?? Infinity) <= offset) this.#starts.shift();
  }

  close(): Promise<void> {
    return this.#flushing.close();
  }

  async #raiseFormat(): Promise<void> {
    const last = this.#starts.at(-1);
    this.#writtenFormat = this.format;
    if (last !== undefined) await writeFormat(this.#files, this.#path(last), this.format);
  }

  /** A new last segment waits for the one before it to be flushed, so that only the last can ever be torn. */
  async #begin(offset: number, isWanted?: () => boolean): Promise<void> {
    const path = this.#path(offset);
    if (this.#starts.includes(offset) && (await stat(path).catch(() => undefined))) return;
    if (offset >= this.#end) {
      await this.sync();
      // Left open, the segment would keep its space after the reclaimer has deleted it.
      await this.#flushing.close();
    }
    await this.#volume.withRoom(() => replaceFile(path, [headerOf(this.format)]), isWanted);
    this.madeCount++;
    await this.#forget(path);
    // A repair may have put some of this segment's records in the one before, while this one was missing.
    const before = offset < this.#end ? this.#starts.findLast((start) => start < offset) : undefined;
    if (before !== undefined)
      await (await this.#files.get(this.#path(before))).truncate(HEADER_BYTES + offset - before);
    this.#starts = [...new Set([...this.#starts, offset])].sort((a, b) => a - b);
  }

  async #remove(start: number): Promise<void> {
    await rm(this.#path(start), { force: true });
    await this.#forget(this.#path(start));
    await syncFolder(this.#folder);
  }

  async #forget(path: string): Promise<void> {
    this.#files.forget(path);
    await this.#flushing.close(path);
  }

  #path(start: number): string {
    if (this.#lastPath.start !== start)
      this.#lastPath = { start, path: join(this.#folder, segmentName(start)) };
    return this.#lastPath.path;
  }
}

/** Returns the bytes between two positions of the pieces, with no empty piece. */
function slicePieces(pieces: readonly Buffer[], from: number, to: number): Buffer[] {
  const slices = [];
  let end = 0;
  for (const piece of pieces) {
    const start = end;
    end += piece.length;
    if (Math.min(end, to) <= Math.max(start, from)) continue;
    const isWhole = start >= from && end <= to;
    slices.push(isWhole ? piece : piece.subarray(Math.max(0, from - start), Math.min(end, to) - start));
  }
  return slices;
}
