import { EventEmitter, once } from 'node:events';
import { LineBuffer, type LogLine } from '../platform/logs.ts';

export interface NumberedLine extends LogLine {
  /** This counts the cluster's lines, so a reader can resume, and can tell how many it has missed. */
  readonly number: number;
}

/** Keeps the latest output of each cluster in memory, as a kubelet does in files. */
export class LogHistory {
  readonly #buffers = new Map<string, LineBuffer>();
  readonly #added = new EventEmitter().setMaxListeners(0);

  add(clusterId: string, line: LogLine): void {
    const buffer = this.#buffers.get(clusterId) ?? new LineBuffer();
    this.#buffers.set(clusterId, buffer);
    buffer.add(line);
    this.#added.emit('line');
  }

  /** Yields the lines that are held now, from a number on. A reader that is too slow misses lines, and holds none. */
  *read(clusterId: string, from: number): Generator<NumberedLine> {
    const buffer = this.#buffers.get(clusterId);
    if (!buffer) return;
    const { end } = buffer;
    for (let number = from; (number = Math.max(number, buffer.start)) < end; number++)
      yield { ...buffer.at(number)!, number };
  }

  /** Yields lines as they come, and throws once the signal aborts. */
  async *follow(clusterId: string, from: number, signal: AbortSignal): AsyncGenerator<NumberedLine> {
    for (let next = from; ;) {
      while (next >= (this.#buffers.get(clusterId)?.end ?? 0)) await once(this.#added, 'line', { signal });
      for (const line of this.read(clusterId, next)) {
        next = line.number + 1;
        yield line;
      }
    }
  }
}
