import { crc32 } from 'node:zlib';
import { LRUCache } from 'lru-cache';
import { ENTRY_WORDS, NO_LIST } from './lists.ts';
import type { List, Lists } from './lists.ts';
import type { MemoryIndex } from './memory-index.ts';

/**
 * An index file has f64 numbers in pages, and each page ends in a checksum. The numbers are the count of lists, a row
 * for each list (key, first, bytes, start, length) in the order of the keys, and then the lists. The last page is only
 * as long as its numbers, or the padding of many small files would take the room that a small volume keeps for moves.
 */
export const PAGE_BYTES = 4096;
const PAGE_WORDS = PAGE_BYTES / Float64Array.BYTES_PER_ELEMENT - 1;
const ROW_WORDS = 5;
const REMEMBERED_LISTS = 1024;
/** The version seeds the checksums, so that an index of another shape is rebuilt like a damaged one. */
const INDEX_VERSION = 3;

export class DamagedIndexError extends Error {
  override readonly name = 'DamagedIndexError';
}

/** `seal` ties the index to its file. */
export function encodeIndex(index: MemoryIndex, seal: number): Uint8Array {
  const lists = index.finish();
  let start = 1 + lists.length * ROW_WORDS;
  const wordCount = lists.reduce((sum, { length }) => sum + length, start);
  const pageCount = Math.ceil(wordCount / PAGE_WORDS);
  const file = new Float64Array(wordCount + pageCount);
  // This runs too seldom to be optimized, and sends wait for it. So it has no loop over the numbers themselves.
  file[0] = lists.length;
  for (const [row, list] of lists.entries()) {
    const { key, first, bytes, length } = list;
    file.set([key, first, bytes, start, length], 1 + row * ROW_WORDS);
    file.set(list.read(0, length) as number[], start);
    start += length;
  }
  for (let number = pageCount - 1; number >= 0; number--) {
    const from = number * PAGE_WORDS;
    file.copyWithin(from + number, from, Math.min(wordCount, from + PAGE_WORDS));
    const page = file.subarray(from + number, from + number + PAGE_WORDS + 1);
    page[page.length - 1] = pageChecksum(page.subarray(0, -1), number, seal);
  }
  return new Uint8Array(file.buffer);
}

/** `page` has zeros in the place of whatever is past the file's end. */
export function checkPage(page: Float64Array, number: number, seal: number): Float64Array {
  const end = page.findLastIndex((word) => word !== 0);
  if (page[end] !== pageChecksum(page.subarray(0, end), number, seal)) throw new DamagedIndexError();
  return page;
}

/** The pages of an index file are checked before they are cached. */
export interface Pages {
  cached(number: number): Float64Array | undefined;
  load(number: number): Promise<Float64Array>;
}

interface FileList extends List {
  /** Its numbers begin after this many of the file's. */
  readonly start: number;
}

const NO_FILE_LIST: FileList = { ...NO_LIST, start: 0 };

/** Looks lists up in an index file, reading only the pages that it needs. */
export class IndexFile implements Lists {
  readonly #pages: Pages;
  readonly #lists = new LRUCache<number, FileList>({ max: REMEMBERED_LISTS });

  constructor(pages: Pages) {
    this.#pages = pages;
  }

  /** Returns entries of a queue's list, if the first of them is in this file and that needs no read. */
  entriesOf(key: number, queueOffset: number, maxCount: number): Float64Array | undefined {
    const { first, start, length } = this.#lists.get(key) ?? NO_FILE_LIST;
    const from = (queueOffset - first) * ENTRY_WORDS;
    if (from < 0 || from >= length) return undefined;
    const to = Math.min(length, from + maxCount * ENTRY_WORDS);
    const pages = pageNumbers(start + from, start + to).map((number) => this.#pages.cached(number));
    return pages.every((page) => page !== undefined) ? joinPages(pages, start + from, start + to) : undefined;
  }

  async list(key: number): Promise<List> {
    const list = this.#lists.get(key) ?? (await this.#find(key));
    this.#lists.set(key, list);
    return list;
  }

  async queues(): Promise<List[]> {
    const [count = 0] = await this.#read(0, 1);
    const rows = await this.#read(1, 1 + count * ROW_WORDS);
    const lists = Array.from({ length: count }, (_, row) =>
      this.#toList(rows.subarray(row * ROW_WORDS, (row + 1) * ROW_WORDS)),
    );
    return lists.filter(({ key }) => key >= 0);
  }

  #toList([key = 0, first = 0, bytes = 0, start = 0, length = 0]: Float64Array): FileList {
    return { key, first, bytes, start, length, read: (from, to) => this.#read(start + from, start + to) };
  }

  async #find(key: number): Promise<FileList> {
    const [count = 0] = await this.#read(0, 1);
    for (let low = 0, high = count; low < high;) {
      const row = (low + high) >>> 1;
      const rowAt = 1 + row * ROW_WORDS;
      const number = Math.floor(rowAt / PAGE_WORDS);
      const found = (this.#pages.cached(number) ?? (await this.#pages.load(number)))[rowAt % PAGE_WORDS]!;
      if (found === key) return this.#toList(await this.#read(rowAt, rowAt + ROW_WORDS));
      if (found < key) low = row + 1;
      else high = row;
    }
    return NO_FILE_LIST;
  }

  /** Reads every page, so that any damage is found. */
  async check(): Promise<void> {
    const [count = 0] = await this.#read(0, 1);
    const [start = 0, length = 0] = await this.#read(count * ROW_WORDS - 1, count * ROW_WORDS + 1);
    for (let number = 0; number * PAGE_WORDS < start + length; number++) await this.#pageOf(number);
  }

  async #read(from: number, to: number): Promise<Float64Array> {
    const pages = [];
    for (const number of pageNumbers(from, to)) pages.push(await this.#pageOf(number));
    return joinPages(pages, from, to);
  }

  #pageOf(number: number): Float64Array | Promise<Float64Array> {
    return this.#pages.cached(number) ?? this.#pages.load(number);
  }
}

function pageNumbers(from: number, to: number): number[] {
  const numbers = [];
  for (let number = Math.floor(from / PAGE_WORDS); number * PAGE_WORDS < to; number++) numbers.push(number);
  return numbers;
}

/** Returns a range of the file's numbers from the pages that have it. The result may be a view, so it must not be changed. */
function joinPages(pages: readonly Float64Array[], from: number, to: number): Float64Array {
  let at = from % PAGE_WORDS;
  if (pages.length === 1) return pages[0]!.subarray(at, at + to - from);
  // Node's own slabs are much quicker than memory of the array's own.
  const { buffer, byteOffset } = Buffer.allocUnsafe((to - from) * Float64Array.BYTES_PER_ELEMENT);
  const words = new Float64Array(buffer, byteOffset, to - from);
  let filled = 0;
  for (const page of pages) {
    const part = page.subarray(at, Math.min(PAGE_WORDS, at + words.length - filled));
    words.set(part, filled);
    filled += part.length;
    at = 0;
  }
  return words;
}

function pageChecksum(words: Float64Array, number: number, seal: number): number {
  const seed = crc32(`${INDEX_VERSION} ${number}`, seal);
  // A checksum is never 0, because what is missing of a page reads as zeros.
  return 1 + crc32(new Uint8Array(words.buffer, words.byteOffset, words.byteLength), seed);
}
