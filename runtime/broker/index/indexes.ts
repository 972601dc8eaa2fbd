import { rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import type { Segment } from '../model/shard-state.ts';
import { listOffsets, nameAt } from '../storage/durable-file.ts';
import type { OpenFiles } from '../storage/open-files.ts';
import type { Volume } from '../storage/volume.ts';
import { DamagedIndexError, IndexFile, PAGE_BYTES, checkPage, encodeIndex } from './index-file.ts';
import type { Lists } from './lists.ts';
import { SegmentIndex } from './segment-index.ts';

const CACHED_PAGES = 1024;
const CACHED_FILES = 16;

export interface IndexesOptions {
  readonly folder: string;
  readonly files: OpenFiles;
  readonly volume: Volume;
  /** Makes a sealed segment's index again from its records. */
  readonly rebuild: (segment: Segment) => Promise<SegmentIndex>;
}

/**
 * Keeps the index of every segment. The open segment's is in memory, and the rest are in files that are never flushed.
 */
export class Indexes {
  open = new SegmentIndex(0, []);
  readonly #options: IndexesOptions;
  /** These indexes are sealed, but not yet written to their files. */
  readonly #unwritten = new Map<number, SegmentIndex>();
  readonly #fileBytes = new Map<number, number>();
  readonly #rebuilds = new Map<number, Promise<Lists>>();
  readonly #oneRebuild = pLimit(1);
  readonly #pages = new LRUCache<string, Float64Array>({ max: CACHED_PAGES });
  readonly #recentFiles = new LRUCache<number, IndexFile>({ max: CACHED_FILES });
  #bytes = 0;

  private constructor(options: IndexesOptions) {
    this.#options = options;
  }

  static async open(options: IndexesOptions): Promise<Indexes> {
    const indexes = new Indexes(options);
    for (const offset of await listOffsets(options.folder, '.index'))
      indexes.#setSize(offset, (await stat(indexes.#path(offset))).size);
    return indexes;
  }

  /** Returns the total size of the index files. */
  get bytes(): number {
    return this.#bytes;
  }

  /** Opens the next index, and returns a function that writes the sealed one. */
  seal(segment: Segment, next: SegmentIndex): () => Promise<void> {
    const index = this.open;
    this.open = next;
    this.#recentFiles.delete(segment.offset);
    this.#unwritten.set(segment.offset, index);
    return () => this.#write(segment, index);
  }

  /** Runs `read` on a segment's index. If that proves damaged or missing, it is rebuilt and `read` runs again. */
  async use<Result>(segment: Segment, read: (lists: Lists) => Promise<Result>): Promise<Result> {
    const inMemory = segment.seal ? this.#unwritten.get(segment.offset) : this.open;
    try {
      return await read(inMemory ?? this.#file(segment));
    } catch (error) {
      if (!(error instanceof DamagedIndexError)) throw error;
      return read(await this.#rebuild(segment));
    }
  }

  check(segment: Segment): Promise<void> {
    return this.use(segment, async (lists) => (lists instanceof IndexFile ? lists.check() : undefined));
  }

  async dropWhere(isGone: (offset: number) => boolean): Promise<void> {
    for (const offset of [...this.#fileBytes.keys()].filter(isGone)) {
      await rm(this.#path(offset), { force: true });
      this.#options.files.forget(this.#path(offset));
      this.#setSize(offset, 0);
    }
  }

  #file({ offset, seal }: Segment): IndexFile {
    const file =
      this.#recentFiles.get(offset) ??
      new IndexFile((number) => {
        const name = `${offset} ${seal!.checksum} ${number}`;
        return this.#pages.get(name) ?? this.#loadPage(name, offset, number, seal!.checksum);
      });
    this.#recentFiles.set(offset, file);
    return file;
  }

  async #loadPage(name: string, offset: number, number: number, seal: number): Promise<Float64Array> {
    const bytes = new Uint8Array(PAGE_BYTES);
    await this.#options.files.read(this.#path(offset), bytes, number * PAGE_BYTES);
    const page = checkPage(new Float64Array(bytes.buffer), number, seal);
    this.#pages.set(name, page);
    return page;
  }

  #rebuild(segment: Segment): Promise<Lists> {
    const rebuild =
      this.#rebuilds.get(segment.offset) ??
      this.#oneRebuild(async () => {
        const index = await this.#options.rebuild(segment);
        await this.#write(segment, index);
        return index;
      }).finally(() => this.#rebuilds.delete(segment.offset));
    this.#rebuilds.set(segment.offset, rebuild);
    return rebuild;
  }

  async #write({ offset, seal }: Segment, index: SegmentIndex): Promise<void> {
    const bytes = encodeIndex(index, seal!.checksum);
    await this.#options.volume.withRoom(() => writeFile(this.#path(offset), bytes));
    this.#options.files.forget(this.#path(offset));
    this.#setSize(offset, bytes.length);
    if (this.#unwritten.get(offset) === index) this.#unwritten.delete(offset);
    // A rebuilt index may have entries that the cached pages of the earlier one lack.
    for (const name of [...this.#pages.keys()].filter((key) => key.startsWith(`${offset} `)))
      this.#pages.delete(name);
  }

  #setSize(offset: number, bytes: number): void {
    this.#recentFiles.delete(offset);
    this.#bytes += bytes - (this.#fileBytes.get(offset) ?? 0);
    if (bytes > 0) this.#fileBytes.set(offset, bytes);
    else this.#fileBytes.delete(offset);
  }

  #path(offset: number): string {
    return join(this.#options.folder, nameAt(offset, '.index'));
  }
}
