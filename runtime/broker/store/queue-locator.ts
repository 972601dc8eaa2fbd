import type { Indexes } from '../index/indexes.ts';
import {
  ENTRY_WORDS,
  queueKey,
  unpackPlace,
  unpackPosition,
  unpackSize,
  unpackStoredAtMs,
  unpackTag,
} from '../index/lists.ts';
import type { Place } from '../index/lists.ts';
import type { Entries } from '../model/entries.ts';
import type { AcknowledgedQueue, LogRange } from '../model/shard-state.ts';
import type { Catalog } from '../storage/catalog.ts';
import { hasRecords } from '../storage/log-files.ts';
import type { LogFile } from '../storage/log-files.ts';
import type { PlacesInFile } from './record-files.ts';

/** These are some consecutive entries of a queue's list in one file. */
export class FileEntries implements Entries {
  readonly file: LogFile;
  readonly range: LogRange;
  readonly length: number;
  readonly #words: ArrayLike<number>;

  constructor(file: LogFile, words: ArrayLike<number>, appliedOffset: number) {
    this.file = file;
    this.range = { start: file.start, end: Math.min(file.end, appliedOffset) };
    this.length = words.length / ENTRY_WORDS;
    this.#words = words;
  }

  place(at: number): Place {
    return unpackPlace(this.#words[at * ENTRY_WORDS]!);
  }

  size(at: number): number {
    return unpackSize(this.#words[at * ENTRY_WORDS]!);
  }

  /** Returns the places of some entries, up to the first that is lost. */
  placesOf(indexes: readonly number[]): PlacesInFile {
    const positions = [];
    const sizes = [];
    for (const at of indexes) {
      if (this.size(at) === 0) break;
      positions.push(unpackPosition(this.#words[at * ENTRY_WORDS]!));
      sizes.push(this.size(at));
    }
    return { file: this.file, positions, sizes };
  }

  beforeFirstLost(): FileEntries {
    let count = 0;
    while (count < this.length && this.size(count) > 0) count++;
    return new FileEntries(this.file, Array.from(this.#words).slice(0, count * ENTRY_WORDS), this.range.end);
  }

  storedAtMs(at: number): number {
    return unpackStoredAtMs(this.#words[at * ENTRY_WORDS + 1]!);
  }

  tag(at: number): number {
    return unpackTag(this.#words[at * ENTRY_WORDS + 1]!);
  }
}

interface Found {
  readonly file: LogFile;
  readonly words: ArrayLike<number>;
}

/** No file has the message. `next` is the queue offset of the first one after it that a file has, if any does. */
interface Absent {
  readonly next: number | undefined;
}

/** Finds the file that has a message of a queue. A queue's messages are in the order of the files, but many files have none. */
export class QueueLocator {
  readonly #catalog: Catalog;
  readonly #indexes: Indexes;
  /** This has the start of the file where each queue was last read, since its next read is nearly always there or just after. */
  readonly #lastRead = new WeakMap<AcknowledgedQueue, number>();

  constructor({ catalog, indexes }: { catalog: Catalog; indexes: Indexes }) {
    this.#catalog = catalog;
    this.#indexes = indexes;
  }

  /** Finds a message at once if it is in the open segment, or in the cached index of the file that was last read. */
  locateInMemory(queue: AcknowledgedQueue, from: number, maxCount: number): Found | undefined {
    const key = queueKey(queue.topicId, queue.queueId);
    const inOpen = this.#indexes.open.entriesOf(key, from, maxCount);
    if (inOpen) return { file: this.#catalog.open, words: inOpen };
    const file = this.#catalog.fileAt(this.#lastRead.get(queue) ?? 0);
    const words = this.#indexes.cachedOf(file)?.entriesOf(key, from, maxCount);
    return words && { file, words };
  }

  async locate(queue: AcknowledgedQueue, from: number, maxCount: number): Promise<Found | Absent> {
    const key = queueKey(queue.topicId, queue.queueId);
    const { files: sealed, open } = this.#catalog;
    const hint = this.#catalog.indexAt(this.#lastRead.get(queue) ?? 0);
    let next: number | undefined;
    let [low, high] = [0, sealed.length];
    for (let start = hint, step = 0; low <= high; step++) {
      let at = start;
      let found: ArrayLike<number> | number | undefined;
      while (at <= high && (found = await this.#look(sealed[at] ?? open, key, from, maxCount)) === undefined)
        at++;
      if (typeof found === 'object') {
        const file = sealed[at] ?? open;
        this.#lastRead.set(queue, file.start);
        return { file, words: found };
      }
      const isLater = found !== undefined && found < from;
      if (isLater) low = at + 1;
      else [high, next] = [start - 1, found ?? next];
      start = isLater && step === 0 ? low : (low + high) >> 1;
    }
    return { next };
  }

  /** Returns the entries, or else the first queue offset that the file has of the queue, or nothing if it has none. */
  async #look(
    file: LogFile,
    key: number,
    from: number,
    maxCount: number,
  ): Promise<ArrayLike<number> | number | undefined> {
    if (!hasRecords(file) || !(await this.#indexes.summaryOf(file)).mayHaveQueue(key)) return undefined;
    return this.#indexes.use(file, async (lists) => {
      const list = await lists.list(key);
      const start = (from - list.first) * ENTRY_WORDS;
      if (list.length === 0) return undefined;
      if (start < 0 || start >= list.length) return list.first;
      return list.read(start, Math.min(list.length, start + maxCount * ENTRY_WORDS));
    });
  }
}
