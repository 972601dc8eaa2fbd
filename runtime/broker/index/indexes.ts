import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import { getOrInsert } from '../../control/maps.ts';
import { listFiles, syncFolder } from '../storage/durable-file.ts';
import { RECORD_OVERHEAD_BYTES } from '../model/fill-limits.ts';
import { BLOCK_BYTES } from '../model/free-space.ts';
import type { LogRange } from '../model/shard-state.ts';
import { parseFileName, rangeName } from '../storage/log-files.ts';
import type { LogFile } from '../storage/log-files.ts';
import type { OpenFiles } from '../storage/open-files.ts';
import { NO_ROOM, unlessOutOfRoom } from '../storage/volume.ts';
import { DamagedIndexError, IndexFile, PAGE_BYTES, checkPage, encodeIndex } from './index-file.ts';
import { SUMMARY_KEY } from './lists.ts';
import type { Lists } from './lists.ts';
import { MemoryIndex } from './memory-index.ts';
import { Summary } from './summary.ts';

const CACHED_PAGES = 1024;
const PAGES_PER_READ = 8;
const MAX_PAGES_PER_FILE = 2 ** 20;
const CACHED_FILES = 16;
/** This much of the indexes for which the volume has no room stays in memory. The rest are built again when needed. */
const UNWRITTEN_BYTES = 24 * 1024 * 1024;

export interface IndexesOptions {
  readonly folder: string;
  readonly files: OpenFiles;
  /** Tells whether the volume can spare this many bytes. */
  readonly hasRoom: (bytes: number) => boolean;
  /** Makes a file's index again from its records. `isExpected` means that it was left out for want of room. */
  readonly rebuild: (file: LogFile, isExpected: boolean) => Promise<MemoryIndex>;
}

/** Keeps the index of every file. The open segment's is in memory, and the rest are in files that are never flushed. */
export class Indexes {
  open = new MemoryIndex();
  /** These are known without an index, so that timers need not wait until a whole volume of format 1 is indexed. */
  readonly lastDueTimes = new WeakMap<LogFile, number | undefined>();
  /** These count all that has been written since the start, deleted or not. */
  readonly written = { bytes: 0, files: 0 };
  /** A read may still name a segment as open after it has been sealed. */
  readonly #ofOpenFiles = new WeakMap<LogFile, MemoryIndex>();
  readonly #options: IndexesOptions;
  /** These indexes are whole, and about to be written. */
  readonly #writing = new Map<string, MemoryIndex>();
  readonly #unwritten = new LRUCache<string, Uint8Array>({
    maxSize: UNWRITTEN_BYTES,
    sizeCalculation: ({ length }) => Math.min(length, UNWRITTEN_BYTES),
  });
  /** This has the size of each index for which the volume had no room. */
  readonly #lackedRoom = new Map<string, number>();
  readonly #fileBytes = new Map<string, number>();
  readonly #summaries = new WeakMap<LogFile, Summary>();
  readonly #rebuilds = new Map<string, Promise<Lists>>();
  readonly #oneRebuild = pLimit(1);
  readonly #pages = new LRUCache<number, Float64Array>({ max: CACHED_PAGES });
  /** A file's pages are cached under consecutive numbers from this one. A text would cost more than the lookup. */
  readonly #firstPageKeys = new Map<string, number>();
  readonly #recentFiles = new LRUCache<LogFile, IndexFile>({ max: CACHED_FILES });
  #bytes = 0;
  #owedBytes = 0;
  #nextPageKey = 0;

  private constructor(options: IndexesOptions) {
    this.#options = options;
  }

  static async open(options: IndexesOptions): Promise<Indexes> {
    const indexes = new Indexes(options);
    for (const [name, bytes] of await listFiles(options.folder)) indexes.#setSize(name, bytes);
    return indexes;
  }

  /** Returns the total size of the index files. */
  get bytes(): number {
    return this.#bytes;
  }

  /** Returns about how much the indexes will take that wait for their turn, or that are not written for want of room. */
  get owedBytes(): number {
    let bytes = this.#owedBytes;
    for (const { summary } of this.#writing.values())
      bytes += summary.messages * RECORD_OVERHEAD_BYTES + BLOCK_BYTES;
    return bytes;
  }

  bytesOf(file: LogFile): number {
    return this.#fileBytes.get(nameOf(file)) ?? 0;
  }

  begin(open: LogFile): void {
    this.#ofOpenFiles.set(open, (this.open = new MemoryIndex()));
  }

  /** Takes the whole index of a file that will not change, and returns a function that writes it. */
  add(file: LogFile, index: MemoryIndex): () => Promise<void> {
    this.#writing.set(nameOf(file), index);
    this.#summaries.set(file, index.summary);
    return () => this.#write(file, index);
  }

  /** Runs `read` on a file's index. If that proves damaged or missing, it is rebuilt and `read` runs again. */
  async use<Result>(file: LogFile, read: (lists: Lists) => Promise<Result>): Promise<Result> {
    try {
      return await read(this.#ofOpenFiles.get(file) ?? this.#listsOf(file));
    } catch (error) {
      if (!(error instanceof DamagedIndexError)) throw error;
      return read(await this.#rebuild(file));
    }
  }

  /** Returns a file's index if that has been used lately. */
  cachedOf(file: LogFile): IndexFile | undefined {
    return this.#recentFiles.get(file);
  }

  summaryOf(file: LogFile): Summary | Promise<Summary> {
    return this.#ofOpenFiles.get(file)?.summary ?? this.#summaries.get(file) ?? this.#loadSummary(file);
  }

  /** Returns when a file's last timer is due, or 0. */
  async lastDueMsOf(file: LogFile): Promise<number> {
    return this.lastDueTimes.get(file) ?? (await this.summaryOf(file)).lastDueMs;
  }

  check(file: LogFile): Promise<void> {
    return this.use(file, async (lists) => (lists instanceof IndexFile ? lists.check() : undefined));
  }

  /** Deletes the indexes that are not wanted, and files with other names, such as the indexes of release 0.1. */
  async sweep(isWanted: (of: LogRange & { readonly generation: number }) => boolean): Promise<void> {
    const isGone = (name: string): boolean => {
      const file = parseFileName(name.replace(/\.index$/, '.sorted'), 0);
      return !file || !isWanted(file);
    };
    for (const name of this.#writing.keys().filter(isGone)) this.#writing.delete(name);
    const gone = [...this.#fileBytes.keys(), ...this.#lackedRoom.keys()].filter(isGone);
    for (const name of gone) await this.#remove(name);
    if (gone.length > 0) await syncFolder(this.#options.folder);
  }

  #listsOf(file: LogFile): Lists {
    const known = this.#recentFiles.get(file);
    if (known) return known;
    const name = nameOf(file);
    const inMemory = this.#writing.get(name);
    if (inMemory) return inMemory;
    const lists = new IndexFile({
      cached: (number) => this.#pages.get(this.#firstPageKey(name) + number),
      load: (number) => this.#loadPage(name, number),
    });
    this.#recentFiles.set(file, lists);
    return lists;
  }

  async #loadSummary(file: LogFile): Promise<Summary> {
    const summary = await this.use(file, async (lists) => {
      const list = await lists.list(SUMMARY_KEY);
      return Summary.decode(await list.read(0, list.length));
    });
    this.#summaries.set(file, summary);
    return summary;
  }

  /** A reader that has come from the page before is likely to go on, so the next pages come in the same read. */
  async #loadPage(name: string, number: number): Promise<Float64Array> {
    const unwritten = this.#unwritten.get(name);
    const wanted = this.#pages.has(this.#firstPageKey(name) + number - 1) ? PAGES_PER_READ : 1;
    const left = Math.ceil((this.#fileBytes.get(name) ?? 0) / PAGE_BYTES) - number;
    const count = Math.max(1, Math.min(wanted, left));
    const bytes = new Uint8Array(count * PAGE_BYTES);
    if (unwritten) bytes.set(unwritten.subarray(number * PAGE_BYTES, (number + count) * PAGE_BYTES));
    else await this.#options.files.read(this.#path(name), bytes, number * PAGE_BYTES);
    const keep = (at: number): Float64Array => {
      const words = new Float64Array(bytes.buffer.slice(at * PAGE_BYTES, (at + 1) * PAGE_BYTES));
      this.#pages.set(this.#firstPageKey(name) + number + at, checkPage(words, number + at, crc32(name)));
      return words;
    };
    const page = keep(0);
    for (let at = 1; at < count; at++) keep(at);
    return page;
  }

  #firstPageKey(name: string): number {
    return getOrInsert(this.#firstPageKeys, name, () => (this.#nextPageKey += MAX_PAGES_PER_FILE));
  }

  #rebuild(file: LogFile): Promise<Lists> {
    const name = nameOf(file);
    return getOrInsert(this.#rebuilds, name, () =>
      this.#oneRebuild(async () => {
        const index = await this.#options.rebuild(file, this.#lackedRoom.has(name));
        await this.add(file, index)();
        return index;
      }).finally(() => this.#rebuilds.delete(name)),
    );
  }

  async #write(file: LogFile, index: MemoryIndex): Promise<void> {
    const name = nameOf(file);
    const bytes = encodeIndex(index, crc32(name));
    await this.#remove(name);
    const written = this.#options.hasRoom(bytes.length)
      ? await writeFile(this.#path(name), bytes).catch(unlessOutOfRoom)
      : NO_ROOM;
    if (written === NO_ROOM) {
      await this.#remove(name);
      this.#lackedRoom.set(name, bytes.length);
      this.#owedBytes += bytes.length;
      this.#unwritten.set(name, bytes);
    } else {
      this.#setSize(name, bytes.length);
      this.written.bytes += bytes.length;
      this.written.files++;
    }
    this.#forget(name);
    this.#recentFiles.delete(file);
    if (this.#writing.get(name) === index) this.#writing.delete(name);
    // A sweep has found that the file is gone.
    else if (!this.#writing.has(name)) await this.#remove(name);
  }

  async #remove(name: string): Promise<void> {
    await rm(this.#path(name), { force: true });
    this.#forget(name);
    this.#unwritten.delete(name);
    this.#owedBytes -= this.#lackedRoom.get(name) ?? 0;
    this.#lackedRoom.delete(name);
    this.#setSize(name, undefined);
  }

  /** A rebuilt index may have entries that the cached pages of the earlier one lack. */
  #forget(name: string): void {
    this.#options.files.forget(this.#path(name));
    this.#firstPageKeys.delete(name);
  }

  #setSize(name: string, bytes: number | undefined): void {
    this.#bytes += (bytes ?? 0) - (this.#fileBytes.get(name) ?? 0);
    if (bytes === undefined) this.#fileBytes.delete(name);
    else this.#fileBytes.set(name, bytes);
  }

  #path(name: string): string {
    return join(this.#options.folder, name);
  }
}

function nameOf(file: LogFile): string {
  return `${rangeName(file)}.index`;
}
