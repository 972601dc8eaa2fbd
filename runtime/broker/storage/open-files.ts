import { open } from 'node:fs/promises';
import type { FileHandle } from 'node:fs/promises';
import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import { hasCode } from './durable-file.ts';

const MAX_OPEN_FILES = 128;
/** Reads take at most half of Node's thread pool, so that a flush never queues behind them. */
const CONCURRENT_READS = 2;

/** Keeps the descriptors of a store's segments and indexes. */
export class OpenFiles {
  readonly #reads = pLimit(CONCURRENT_READS);
  readonly #handles = new LRUCache<string, Promise<FileHandle>>({
    max: MAX_OPEN_FILES,
    dispose: (handle) => void close(handle),
  });

  readonly #onRead: (bytes: number) => void;

  constructor(onRead: (bytes: number) => void) {
    this.#onRead = onRead;
  }

  get(path: string): Promise<FileHandle> {
    const known = this.#handles.get(path);
    if (known) return known;
    const handle = open(path, 'r+');
    this.#handles.set(path, handle);
    handle.catch(() => this.#handles.peek(path) === handle && this.forget(path));
    return handle;
  }

  /**
   * Bytes that are missing or unreadable come as zeros, which fail every checksum. So all damage is found in one way.
   */
  read(path: string, into: Uint8Array, position: number): Promise<void> {
    return this.#reads(async () => {
      let filled = 0;
      try {
        filled = (await (await this.get(path)).read(into, 0, into.length, position)).bytesRead;
      } catch (error) {
        if (!hasCode(error, 'ENOENT', 'EIO')) throw error;
      }
      into.fill(0, filled);
      this.#onRead(into.length);
    });
  }

  forget(path: string): void {
    this.#handles.delete(path);
  }

  async close(): Promise<void> {
    const handles = [...this.#handles.values()];
    this.#handles.clear();
    await Promise.all(handles.map(close));
  }
}

/** Closing waits for the reads in flight. A file that failed to open has already failed its readers. */
function close(handle: Promise<FileHandle>): Promise<void> {
  return handle.then((file) => file.close()).catch(() => undefined);
}
