import type { Log } from './log.ts';
import { DamagedLogError } from '../model/record.ts';
import { readSound } from './recovery.ts';

/**
 * A failed repair is not tried again for this long, since consumers that are stuck on a record ask for it repeatedly.
 */
const RETRY_MS = 2000;
const MAX_REPAIRS_PER_READ = 8;
const MAX_KNOWN_DAMAGE = 256;

/** The other replicas are a source of sound records. */
export interface Copies {
  /**
   * Yields the records from `offset` on, from each reachable replica in turn. A replica that has none yields an empty
   * buffer.
   */
  fetch(offset: number): AsyncIterable<Buffer>;
  /** This is true while every in-sync replica is in reach. */
  readonly isComplete: boolean;
}

export class UnrepairedError extends Error {
  override readonly name = 'UnrepairedError';
  /** No replica has the record, so waiting will not help. */
  readonly isLost: boolean;

  constructor(what: string, isLost: boolean) {
    const outlook = isLost ? 'no replica has a sound copy' : 'no replica with a sound copy is in reach';
    super(`${what}, and ${outlook}`);
    this.isLost = isLost;
  }
}

export interface RepairsOptions {
  readonly log: Log;
  readonly pathAt: (offset: number) => string;
  /** Records before this offset are deleted, or about to be. */
  readonly keptFrom: () => number;
  readonly repaired: (message: string) => void;
}

/** Replaces damaged records with a peer's, as reads meet them. */
export class Repairs {
  copies: Copies | undefined;
  readonly #options: RepairsOptions;
  readonly #running = new Map<number, Promise<void>>();
  readonly #failed = new Map<number, { error: UnrepairedError; atMs: number; generation: number }>();

  constructor(options: RepairsOptions) {
    this.#options = options;
  }

  /** Returns the first damage that is known and not repaired. */
  get unrepaired(): UnrepairedError | undefined {
    for (const [offset, { error, generation }] of this.#failed) {
      if (offset >= this.#options.keptFrom() && generation === this.#options.log.generation) return error;
      this.#failed.delete(offset);
    }
    return undefined;
  }

  /** Runs `read`, repairs any damage that it meets, and then runs it again. */
  async heal<Result>(read: () => Promise<Result>): Promise<Result> {
    for (let repairs = 0; ; repairs++) {
      const { generation } = this.#options.log;
      try {
        return await read();
      } catch (error) {
        if (!(error instanceof DamagedLogError) || repairs === MAX_REPAIRS_PER_READ) throw error;
        await this.#repairOnce(error.offset, generation);
      }
    }
  }

  readRecords(from: number, to: number, bytes?: number): Promise<Buffer> {
    return this.heal(() => this.#options.log.readRecords(from, to, bytes));
  }

  /** Tries the known damage again, since a replica may have come back. */
  async retry(): Promise<void> {
    for (const [offset, { generation }] of this.#failed)
      await this.#repairOnce(offset, generation).catch(() => undefined);
  }

  #repairOnce(offset: number, generation: number): Promise<void> {
    const failed = this.#failed.get(offset);
    if (failed && performance.now() - failed.atMs < RETRY_MS) return Promise.reject(failed.error);
    const repair =
      this.#running.get(offset) ??
      this.#repair(offset, generation).finally(() => this.#running.delete(offset));
    this.#running.set(offset, repair);
    return repair;
  }

  async #repair(offset: number, generation: number): Promise<void> {
    const { log, pathAt, keptFrom, repaired } = this.#options;
    const checkKept = (): void => {
      if (offset < keptFrom() || generation !== log.generation)
        throw new Error(`the record at log offset ${offset} has been deleted`);
    };
    checkKept();
    // The repair of a neighbouring record may have mended this one too.
    if ((await readSound(log, offset, log.end, 0)).length > 0) return void this.#failed.delete(offset);
    const wasComplete = this.copies?.isComplete === true;
    for await (const copy of this.copies?.fetch(offset) ?? []) {
      checkKept();
      if (!(await log.patch(offset, copy, generation))) continue;
      this.#failed.delete(offset);
      return repaired(`${pathAt(offset)} was damaged at log offset ${offset}, and is repaired from a peer`);
    }
    checkKept();
    const error = new UnrepairedError(
      `${pathAt(offset)} is damaged at log offset ${offset}`,
      wasComplete && this.copies!.isComplete,
    );
    if (this.#failed.size < MAX_KNOWN_DAMAGE || this.#failed.has(offset))
      this.#failed.set(offset, { error, atMs: performance.now(), generation });
    throw error;
  }
}

export function isLost(error: unknown): error is UnrepairedError {
  return error instanceof UnrepairedError && error.isLost;
}

export function unlessLost(error: unknown): undefined {
  if (!isLost(error)) throw error;
}
