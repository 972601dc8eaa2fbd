import { constants, open } from 'node:fs/promises';
import type { FileHandle } from 'node:fs/promises';

/** Elsewhere, O_DSYNC may leave the bytes in the drive's cache. */
export const HAS_FLUSHING_WRITES = process.platform === 'linux';

/** Keeps one file at a time open for writes that end only once they are flushed. Calls must not overlap. */
export class FlushingFile {
  #open: { readonly path: string; readonly handle: FileHandle } | undefined;

  async get(path: string): Promise<FileHandle> {
    if (this.#open?.path !== path) {
      await this.close();
      this.#open = { path, handle: await open(path, constants.O_RDWR | constants.O_DSYNC) };
    }
    return this.#open.handle;
  }

  /** With a path, it closes only that file. */
  async close(path = this.#open?.path): Promise<void> {
    if (path !== this.#open?.path) return;
    const handle = this.#open?.handle;
    this.#open = undefined;
    await handle?.close();
  }
}
