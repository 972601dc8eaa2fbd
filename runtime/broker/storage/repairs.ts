import type { Log } from './log.ts';
import { DamagedLogError, inspectHead, inspectRecord, recordSize } from '../model/record.ts';
import type { Catalog } from './catalog.ts';
import type { LogFile } from './log-files.ts';
import { ID_BYTES, toFrames } from './sorted-file.ts';
import { readDespiteContent, readSound } from './recovery.ts';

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

/** The record at a position of a file before the log's start is damaged. In a sorted file, so may its offset be. */
export class DamagedFileError extends DamagedLogError {
  readonly file: LogFile;
  readonly position: number;
  /** The record's size, if the index has it. */
  readonly size: number | undefined;

  constructor(offset: number, file: LogFile, position: number, size?: number) {
    super(offset);
    this.file = file;
    this.position = position;
    this.size = size;
  }
}

export interface RepairsOptions {
  readonly log: Log;
  readonly catalog: Catalog;
  readonly repaired: (message: string) => void;
}

/** Replaces damaged records with a peer's, as reads meet them. */
export class Repairs {
  copies: Copies | undefined;
  /** Has a file copied again from a peer, and tells whether one may yet have all of it. */
  askForFile: ((file: LogFile) => Promise<boolean>) | undefined;
  readonly #options: RepairsOptions;
  readonly #running = new Map<number, Promise<void>>();
  readonly #failed = new Map<
    number,
    { damage: DamagedLogError; error: UnrepairedError; atMs: number; generation: number }
  >();

  #unreadableOffset = -1;

  constructor(options: RepairsOptions) {
    this.#options = options;
  }

  /** Returns the first damage that is known and not repaired. */
  get unrepaired(): UnrepairedError | undefined {
    for (const [offset, { damage, error, generation }] of this.#failed) {
      if (this.#isKept(damage, generation)) return error;
      this.#failed.delete(offset);
    }
    return undefined;
  }

  /** Returns the offset of a record that `readRecords` could not get past, until it is repaired or has left the log. */
  get unreadableOffset(): number | undefined {
    const offset = this.#unreadableOffset;
    const isInLog = this.#failed.get(offset)?.generation === this.#options.log.generation;
    return isInLog && offset >= this.#options.log.start ? offset : undefined;
  }

  /** Runs `read`, repairs any damage that it meets, and then runs it again. */
  async heal<Result>(read: () => Promise<Result>): Promise<Result> {
    for (let repairs = 0; ; repairs++) {
      const { generation } = this.#options.log;
      try {
        return await read();
      } catch (error) {
        if (!(error instanceof DamagedLogError) || repairs === MAX_REPAIRS_PER_READ) throw error;
        // The file may have been replaced during the read, which then only has to look again.
        if (this.#isKept(error, generation)) await this.#repairOnce(error, generation);
        else if (generation !== this.#options.log.generation) throw error;
      }
    }
  }

  /** Reads the log to apply or ship it. A message whose content cannot be repaired comes as it is, so that the log goes on. */
  async readRecords(from: number, to: number, bytes?: number): Promise<Buffer> {
    const { log } = this.#options;
    try {
      return await this.heal(() => log.readRecords(from, to, bytes));
    } catch (error) {
      if (!(error instanceof UnrepairedError)) throw error;
      const record = await readDespiteContent(log, from, to);
      if (record.length > 0) return record;
      this.#unreadableOffset = Math.max(this.unreadableOffset ?? -1, from);
      throw error;
    }
  }

  /** Tries the known damage again, since a replica may have come back. */
  async retry(): Promise<void> {
    for (const { damage, generation } of this.#failed.values())
      await this.#repairOnce(damage, generation).catch(() => undefined);
  }

  #isKept(damage: DamagedLogError, generation: number): boolean {
    const { log, catalog } = this.#options;
    return (
      generation === log.generation &&
      (damage instanceof DamagedFileError ? catalog.has(damage.file) : damage.offset >= log.start)
    );
  }

  #repairOnce(damage: DamagedLogError, generation: number): Promise<void> {
    const { offset } = damage;
    const failed = this.#failed.get(offset);
    if (failed && performance.now() - failed.atMs < RETRY_MS) return Promise.reject(failed.error);
    const repair =
      this.#running.get(offset) ??
      this.#repair(damage, generation).finally(() => this.#running.delete(offset));
    this.#running.set(offset, repair);
    return repair;
  }

  async #repair(damage: DamagedLogError, generation: number): Promise<void> {
    const { log, catalog, repaired } = this.#options;
    const { offset } = damage;
    const isInFile = damage instanceof DamagedFileError;
    const file = isInFile ? damage.file : catalog.fileAt(offset);
    const path = catalog.pathOf(file);
    // The repair of a neighbouring record may have mended this one too.
    if (!isInFile && (await readSound(log, offset, log.end, 0)).length > 0)
      return void this.#failed.delete(offset);
    if (await catalog.noticeDeleted(file)) return;
    const wasComplete = this.copies?.isComplete === true;
    for await (const copy of this.#fetch(offset)) {
      if (!this.#isKept(damage, generation)) return;
      if (!(await (isInFile ? this.#patchFile(damage, copy) : log.patch(offset, copy, generation)))) continue;
      this.#failed.delete(offset);
      return repaired(`${path} was damaged at log offset ${offset}, and is repaired from a peer`);
    }
    if (!this.#isKept(damage, generation)) return;
    const isMissed = wasComplete && this.copies!.isComplete;
    const error = new UnrepairedError(
      `${path} is damaged at log offset ${offset}`,
      isMissed && !(isInFile && (await this.#awaitsWholeFile(damage))),
    );
    this.#failed.set(offset, { damage, error, atMs: performance.now(), generation });
    // The scrubber meets forgotten damage again.
    if (this.#failed.size > MAX_KNOWN_DAMAGE) this.#failed.delete(this.#failed.keys().next().value!);
    throw error;
  }

  /** If a frame's own offset has rotted, the peers were asked for the wrong record. A copy of the file has the right one. */
  async #awaitsWholeFile({ offset, file, position, size = 0 }: DamagedFileError): Promise<boolean> {
    if (file.kind !== 'sorted') return false;
    const record = await this.#options.catalog.read(file, position + ID_BYTES, position + ID_BYTES + size);
    const isOffsetRight =
      Number.isInteger(offset) &&
      offset >= file.start &&
      offset < file.end &&
      inspectHead(record, 0, offset) === 'sound';
    return !isOffsetRight && (await this.askForFile?.(file)) === true;
  }

  #fetch(offset: number): AsyncIterable<Buffer> | [] {
    return this.copies && Number.isSafeInteger(offset) && offset >= 0 ? this.copies.fetch(offset) : [];
  }

  async #patchFile({ offset, file, position, size }: DamagedFileError, copy: Buffer): Promise<boolean> {
    if (inspectRecord(copy, 0, offset) !== 'sound') return false;
    const bytes = copy.subarray(0, recordSize(copy, 0));
    if (file.kind === 'log') return this.#options.catalog.patch(file, position, bytes);
    return (
      bytes.length === size && this.#options.catalog.patch(file, position, toFrames([{ offset, bytes }]))
    );
  }
}

export function isLost(error: unknown): error is UnrepairedError {
  return error instanceof UnrepairedError && error.isLost;
}

export function unlessLost(error: unknown): undefined {
  if (!isLost(error)) throw error;
}
