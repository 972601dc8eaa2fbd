import { crc32 } from 'node:zlib';
import { LRUCache } from 'lru-cache';
import { NO_LIST } from './lists.ts';
import type { List, Lists } from './lists.ts';
import type { SegmentIndex } from './segment-index.ts';

/**
 * An index file has f64 numbers in pages, and each page ends in a checksum. The numbers are the count of lists, a row
 * for each list (key, first, start, length) in the order of the keys, and then the lists.
 */
export const PAGE_BYTES = 4096;
const PAGE_WORDS = PAGE_BYTES / Float64Array.BYTES_PER_ELEMENT - 1;
const ROW_WORDS = 4;
const REMEMBERED_LISTS = 256;
/** The version seeds the checksums, so that an index of another shape is rebuilt like a damaged one. */
const INDEX_VERSION = 1;

export class DamagedIndexError extends Error {
  override readonly name = 'DamagedIndexError';
}

/** `seal` ties the file to the content of its segment. */
export function encodeIndex(index: SegmentIndex, seal: number): Uint8Array {
  const lists = index.all();
  let start = 1 + lists.length * ROW_WORDS;
  const pageCount = Math.ceil(lists.reduce((sum, [, { words }]) => sum + words.length, start) / PAGE_WORDS);
  const file = new Float64Array(pageCount * (PAGE_WORDS + 1));
  let at = 0;
  const put = (word: number): void => {
    if (at % (PAGE_WORDS + 1) === PAGE_WORDS) at++;
    file[at++] = word;
  };
  put(lists.length);
  for (const [key, { first, words }] of lists) {
    [key, first, start, words.length].forEach(put);
    start += words.length;
  }
  for (const [, { words }] of lists) for (const word of words) put(word);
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

  async #find(key: number): Promise<List> {
    const [count = 0] = await this.#read(0, 1);
    for (let low = 0, high = count; low < high;) {
      const row = (low + high) >>> 1;
      const rowAt = 1 + row * ROW_WORDS;
      const [found = 0, first = 0, start = 0, length = 0] = await this.#read(rowAt, rowAt + ROW_WORDS);
      if (found === key) return { first, length, read: (from, to) => this.#read(start + from, start + to) };
      if (found < key) low = row + 1;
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

  async #read(from: number, to: number): Promise<number[]> {
    const words = [];
    while (from < to) {
      const page = await this.#page(Math.floor(from / PAGE_WORDS));
      for (let at = from % PAGE_WORDS; at < PAGE_WORDS && from < to; at++, from++) words.push(page[at]!);
    }
    return words;
  }
}

function pageChecksum(page: Float64Array, number: number, seal: number): number {
  const seed = crc32(`${INDEX_VERSION} ${number}`, seal);
  // A checksum is never 0, because a missing page reads as zeros.
  return 1 + crc32(new Uint8Array(page.buffer, page.byteOffset, PAGE_WORDS * page.BYTES_PER_ELEMENT), seed);
}
