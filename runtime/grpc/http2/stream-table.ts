/** Closed streams are dropped from the list once they are this many more than the others. */
const SLACK = 32;

interface Entry {
  readonly id: number;
  readonly isClosed: boolean;
}

/**
 * Finds a connection's streams by their ids, which only ever rise. A Map that gains and loses a key for every call keeps
 * rebuilding itself, and its discarded tables would keep finished calls alive until a full collection.
 */
export class StreamTable<Stream extends Entry> {
  #streams: Stream[] = [];
  #size = 0;

  get size(): number {
    return this.#size;
  }

  add(stream: Stream): void {
    this.#streams.push(stream);
    this.#size++;
  }

  get(id: number): Stream | undefined {
    const streams = this.#streams;
    let high = streams.length - 1;
    // Most frames are for the stream that was opened last.
    for (let low = streams[high]?.id === id ? high : 0; low < high;) {
      const middle = (low + high) >> 1;
      if (streams[middle]!.id < id) low = middle + 1;
      else high = middle;
    }
    const found = streams[high];
    return found?.id === id && !found.isClosed ? found : undefined;
  }

  /** This must be called once for each stream that closes. */
  noteClosed(): void {
    if (this.#streams.length > 2 * --this.#size + SLACK) this.#streams = this.values();
  }

  values(): Stream[] {
    return this.#streams.filter(({ isClosed }) => !isClosed);
  }
}
