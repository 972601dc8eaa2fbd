import {
  HISTORY_MS,
  type HistoryCommand,
  type HistoryEntry,
  type Kept,
  MAX_HISTORY_BYTES,
  type Span,
} from './history.ts';

/** An entry takes about this much memory beside its text. Counting it also bounds the number of entries. */
const ENTRY_OVERHEAD_BYTES = 128;

/** Holds one copy of a cluster's history, bounded in time and in bytes. */
export class HistoryStore {
  readonly #maxBytes: () => number;
  /** The oldest comes first. */
  #entries: HistoryEntry[] = [];

  constructor(maxBytes = (): number => MAX_HISTORY_BYTES) {
    this.#maxBytes = maxBytes;
  }

  perform(command: HistoryCommand): Span[] | HistoryEntry[] | Kept {
    switch (command.name) {
      case 'listHistory':
        return this.#entries.map(({ fromMs, toMs }) => ({ fromMs, toMs }));
      case 'readHistory':
        return this.#entries.filter(({ toMs }) => command.times.includes(toMs));
      case 'keepHistory':
        return this.#keep(command.entries, command.nowMs);
    }
  }

  #keep(entries: readonly HistoryEntry[], nowMs: number): Kept {
    // Entries from far in the future are those of a clock that has since been put right.
    const timely = [...this.#entries, ...entries]
      .filter(({ toMs }) => Math.abs(nowMs - toMs) <= HISTORY_MS)
      .sort((a, b) => a.toMs - b.toMs)
      .filter(({ toMs }, at, all) => toMs !== all[at - 1]?.toMs);
    let roomBytes = this.#maxBytes();
    const lastDropped = timely.findLastIndex(
      ({ data }) => (roomBytes -= data.length + ENTRY_OVERHEAD_BYTES) < 0,
    );
    this.#entries = timely.slice(lastDropped + 1);
    return { isFull: lastDropped >= 0 };
  }
}
