import TinyQueue from 'tinyqueue';
import type { Entries } from '../model/entries.ts';
import { RECORD_OVERHEAD_BYTES } from '../model/fill-limits.ts';
import type { AppendedQueue, LogRange } from '../model/shard-state.ts';

/** A sweep holds about this many index entries in memory, shared among its queues. */
const HELD_ENTRIES = 256 * 1024;
const ENTRIES_PER_READ = { min: 16, max: 8192 };

/** A sweep may take a queue's messages before the offset `to`. */
export interface Candidate {
  readonly queue: AppendedQueue;
  readonly to: number;
}

/** The messages of a queue before `first` are to go. */
export interface Cut {
  readonly queue: AppendedQueue;
  readonly first: number;
  readonly bytes: number;
  readonly range: LogRange;
}

export interface Lookup {
  readonly queue: AppendedQueue;
  readonly from: number;
  readonly maxCount: number;
}

export interface SweepEnd {
  /** The sweep ends once it has freed this much of the disk. */
  readonly bytes: number;
  /** A queue is left alone from the first message for which this is false. */
  readonly mayGo: (storedAtMs: number) => boolean;
}

/** This is where a queue's oldest message is, in time and in the log. */
export interface Head {
  readonly queueOffset: number;
  readonly storedAtMs: number;
  readonly fileStart: number;
}

/** Remembers the queues' oldest messages, so that a sweep looks up only the queues that it takes from. */
export type Heads = WeakMap<AppendedQueue, Head>;

interface Walk extends Candidate {
  first: number;
  bytes: number;
  range?: LogRange;
  storedAtMs: number;
  fileStart: number;
  entries?: Entries;
  /** The message `first` has this position in `entries`. */
  at: number;
}

/**
 * Chooses the oldest messages of some queues, by their index entries. Taking the oldest first leaves whole files dead,
 * and those need no rewriting. Call `next`, look up what it asks for, and give that to `take`, until it asks for nothing.
 */
export class Sweep {
  readonly #walks: Walk[];
  readonly #waiting: TinyQueue<Walk>;
  readonly #heads: Heads;
  readonly #end: SweepEnd;
  readonly #entriesPerRead: number;
  #freedBytes = 0;

  constructor(candidates: readonly Candidate[], heads: Heads, end: SweepEnd) {
    this.#heads = heads;
    this.#end = end;
    this.#walks = candidates
      .filter(({ queue, to }) => to > queue.first)
      .map(({ queue, to }) => {
        const head = heads.get(queue);
        const { storedAtMs = 0, fileStart = 0 } = head?.queueOffset === queue.first ? head : {};
        return { queue, to, first: queue.first, bytes: 0, storedAtMs, fileStart, at: 0 };
      })
      .filter(({ storedAtMs }) => storedAtMs === 0 || end.mayGo(storedAtMs));
    this.#waiting = new TinyQueue(
      [...this.#walks],
      (a, b) => a.storedAtMs - b.storedAtMs || a.fileStart - b.fileStart || a.bytes - b.bytes,
    );
    const share = Math.floor(HELD_ENTRIES / this.#walks.length);
    this.#entriesPerRead = Math.min(ENTRIES_PER_READ.max, Math.max(ENTRIES_PER_READ.min, share));
  }

  get cuts(): Cut[] {
    return this.#walks.flatMap(({ queue, first, bytes, range }) =>
      range ? [{ queue, first, bytes, range }] : [],
    );
  }

  next(): Lookup | undefined {
    for (let walk; this.#freedBytes < this.#end.bytes && (walk = this.#waiting.peek());) {
      const { queue, first, to, entries, at } = walk;
      if (!entries || at === entries.length)
        return { queue, from: first, maxCount: Math.min(this.#entriesPerRead, to - first) };
      this.#waiting.pop();
      this.#advance(walk, entries);
      this.#putBack(walk);
    }
    return undefined;
  }

  /** Takes the entries that `next` asked for. With none, their queue is left alone from there on. */
  take(entries: Entries | undefined): void {
    const walk = this.#waiting.pop()!;
    if (entries?.length) this.#putBack(Object.assign(walk, { entries, at: 0 }));
  }

  /** Takes messages of one second from a queue, but no more than its share of what is to be freed. */
  #advance(walk: Walk, entries: Entries): void {
    const share = (this.#end.bytes - this.#freedBytes) / (this.#waiting.length + 1);
    const untilBytes = this.#freedBytes + share;
    do {
      const size = entries.size(walk.at++);
      walk.first++;
      walk.bytes += size;
      // A lost message frees nothing, and is in no file.
      if (size > 0) this.#freedBytes += size + RECORD_OVERHEAD_BYTES;
    } while (
      walk.at < entries.length &&
      this.#freedBytes < untilBytes &&
      entries.storedAtMs(walk.at) === walk.storedAtMs
    );
    walk.range = walk.range ? joinRanges(walk.range, entries.range) : entries.range;
  }

  #putBack(walk: Walk): void {
    const { queue, first, entries, at } = walk;
    if (first >= walk.to) return;
    if (entries && at < entries.length) {
      const head = { queueOffset: first, storedAtMs: entries.storedAtMs(at), fileStart: entries.range.start };
      this.#heads.set(queue, head);
      [walk.storedAtMs, walk.fileStart] = [head.storedAtMs, head.fileStart];
      if (!this.#end.mayGo(head.storedAtMs)) return;
    }
    this.#waiting.push(walk);
  }
}

export function joinRanges(a: LogRange, b: LogRange): LogRange {
  return { start: Math.min(a.start, b.start), end: Math.max(a.end, b.end) };
}
