import { rm, stat, statfs, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { hasCode } from './durable-file.ts';

const RETRY_MS = 250;
export const NO_ROOM = Symbol('no room');

export class UnwantedWriteError extends Error {
  override readonly name = 'UnwantedWriteError';
}

/** Tracks the room on a store's volume. A file reserves some, for when something else has taken all the rest. */
export class Volume {
  /** This is the free room at the last `look`, with the reserve counted as free. */
  freeBytes = Infinity;
  readonly reserveBytes: number;
  readonly #folder: string;
  readonly #reservePath: string;
  #waitingWrites = 0;

  constructor(folder: string, reserveBytes: number) {
    this.#folder = folder;
    this.#reservePath = join(folder, 'reserve');
    this.reserveBytes = reserveBytes;
  }

  /** Tells whether a write has found no room, even in the reserve. */
  get isExhausted(): boolean {
    return this.#waitingWrites > 0;
  }

  async look(): Promise<void> {
    const heldBytes = (await stat(this.#reservePath).catch(() => undefined))?.size ?? 0;
    const { bavail, bsize } = await statfs(this.#folder);
    this.freeBytes = bavail * bsize + heldBytes;
    if (heldBytes < this.reserveBytes && this.freeBytes > 2 * this.reserveBytes) {
      await writeFile(this.#reservePath, Buffer.alloc(this.reserveBytes)).catch(unlessOutOfRoom);
    }
  }

  /**
   * Waits for room if `write` finds none, and throws once it is not wanted. Never use it to flush earlier writes, since
   * a flush must not be tried twice.
   */
  async withRoom<Result>(write: () => Promise<Result>, isWanted?: () => boolean): Promise<Result> {
    for (;;) {
      const result = await this.ifRoom(write);
      if (result !== NO_ROOM) return result;
      this.#waitingWrites++;
      await setTimeout(RETRY_MS);
      this.#waitingWrites--;
      if (isWanted?.() === false) throw new UnwantedWriteError();
    }
  }

  /** Tries `write` again without the reserve if it finds no room, but does not wait for any. */
  async ifRoom<Result>(write: () => Promise<Result>): Promise<Result | typeof NO_ROOM> {
    const result = await write().catch(unlessOutOfRoom);
    if (result !== NO_ROOM) return result;
    await rm(this.#reservePath, { force: true });
    return write().catch(unlessOutOfRoom);
  }
}

export function unlessOutOfRoom(error: unknown): typeof NO_ROOM {
  if (!hasCode(error, 'ENOSPC', 'EDQUOT')) throw error;
  return NO_ROOM;
}
