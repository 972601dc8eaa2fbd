import { open, rename, rm } from 'node:fs/promises';
import type { FileHandle } from 'node:fs/promises';
import { VOLUME_FORMAT } from '../model/shard-state.ts';
import { headerOf } from './segment-header.ts';

export const UNFINISHED = '.new';

/** Writes a file of the log's folder under a name that does not count, and deletes it again unless it is given its own. */
export class FileWriter {
  /** The next bytes go to this position. */
  position = 0;
  readonly #path: string;
  readonly #handle: FileHandle;

  private constructor(path: string, handle: FileHandle) {
    this.#path = path;
    this.#handle = handle;
  }

  static async create(path: string): Promise<FileWriter> {
    return new FileWriter(path + UNFINISHED, await open(path + UNFINISHED, 'w'));
  }

  async append(bytes: Buffer): Promise<void> {
    if (this.position === 0) await this.#handle.writeFile(headerOf(VOLUME_FORMAT));
    await this.#handle.writeFile(bytes);
    // One large flush at the end would hold up the log's own.
    await this.#handle.datasync();
    this.position += bytes.length;
  }

  rename(path: string): Promise<void> {
    return rename(this.#path, path);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#handle.close();
    await rm(this.#path, { force: true });
  }
}
