import { crc32 } from 'node:zlib';
import { LRUCache } from 'lru-cache';
import { NO_LIST } from './lists.ts';
import type { List, Lists } from './lists.ts';
import type { MemoryIndex } from './memory-index.ts';

/**
 * An index file has f64 numbers in pages, and each page ends in a checksum. The numbers are the count of lists, a row
 * for each list (key, first, bytes, start, length) in the order of the keys, and then the lists.
 */
export const PAGE_BYTES = 4096;
const PAGE_WORDS = PAGE_BYTES / Float64Array.BYTES_PER_ELEMENT - 1;
const ROW_WORDS = 5;
const REMEMBERED_LISTS = 256;
/** The version seeds the checksums, so that an index of another shape is rebuilt like a damaged one. */
const INDEX_VERSION = 2;

export class DamagedIndexError extends Error {
  override readonly name = 'DamagedIndexError';
}

/** `seal` ties the index to its file. */
export function encodeIndex(index: MemoryIndex, seal: number): Uint8Array {
  const lists = index.finish();
  let start = 1 + lists.length * ROW_WORDS;
  const pageCount = Math.ceil(lists.reduce((sum, { length }) => sum + length, start) / PAGE_WORDS);
  const file = new Float64Array(pageCount * (PAGE_WORDS + 1));
  let at = 0;
  const put = (word: number): void => {
    if (at % (PAGE_WORDS + 1) === PAGE_WORDS) at++;
    file[at++] = word;
  };
  put(lists.length);
  for (const { key, first, bytes, length } of lists) {
    [key, first, bytes, start, length].forEach(put);
    start += length;
  }
  for (const list of lists) for (const word of list.read(0, list.length) as number[]) put(word);
  for (let number = 0; number < pageCount; number++) {
    const page = file.subarray(number * (PAGE_WORDS + 1));
    page[PAGE_WORDS] = pageChecksum(page, number, seal);
  }
  return new Uint8Array(file.buffer);
}

export function checkPage(page: Float64Array, number: number, seal: number): Float64Array {
  if (page[PAGE_WORDS] !== pageChecksum(page, number, seal)) throw new DamagedIndexError();
  return page;
}

/** Looks lists up in an index file, reading only the pages that it needs. */
export class IndexFile implements Lists {
  readonly #page: (number: number) => Float64Array | Promise<Float64Array>;
  readonly #lists = new LRUCache<number, List>({ max: REMEMBERED_LISTS });

  constructor(page: (number: number) => Float64Array | Promise<Float64Array>) {
    this.#page = page;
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

  #toList([key = 0, first = 0, bytes = 0, start = 0, length = 0]: Float64Array): List {
    return { key, first, bytes, length, read: (from, to) => this.#read(start + from, start + to) };
  }

  async #find(key: number): Promise<List> {
    const [count = 0] = await this.#read(0, 1);
    for (let low = 0, high = count; low < high;) {
      const row = (low + high) >>> 1;
      const rowAt = 1 + row * ROW_WORDS;
      const list = this.#toList(await this.#read(rowAt, rowAt + ROW_WORDS));
      if (list.key === key) return list;
      if (list.key < key) low = row + 1;
      else high = row;
    }
    return NO_LIST;
  }

  /** Reads every page, so that any damage is found. */
  async check(): Promise<void> {
    const [count = 0] = await this.#read(0, 1);
    const [start = 0, length = 0] = await this.#read(count * ROW_WORDS - 1, count * ROW_WORDS + 1);
    for (let number = 0; number * PAGE_WORDS < start + length; number++) await this.#page(number);
  }

  async #read(from: number, to: number): Promise<Float64Array> {
    const words = new Float64Array(to - from);
    for (let filled = 0; filled < words.length;) {
      const page = await this.#page(Math.floor((from + filled) / PAGE_WORDS));
      const at = (from + filled) % PAGE_WORDS;
      const part = page.subarray(at, Math.min(PAGE_WORDS, at + words.length - filled));
      words.set(part, filled);
      filled += part.length;
    }
    return words;
  }
}

function pageChecksum(page: Float64Array, number: number, seal: number): number {
  const seed = crc32(`${INDEX_VERSION} ${number}`, seal);
  // A checksum is never 0, because a missing page reads as zeros.
  return 1 + crc32(new Uint8Array(page.buffer, page.byteOffset, PAGE_WORDS * page.BYTES_PER_ELEMENT), seed);
}
