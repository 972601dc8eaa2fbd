import { bufferPool } from '../../io/buffer-pool.ts';
import type { Place } from '../index/lists.ts';
import { splitRecords } from '../model/delivery.ts';
import type { LocatedInFile, Places } from '../model/located.ts';
import { DamagedLogError, ENVELOPE_BYTES, MAX_RECORD_BYTES, recordSize } from '../model/record.ts';
import type { LoggedRecord } from '../model/record.ts';
import { BlockCache } from '../storage/block-cache.ts';
import type { Catalog } from '../storage/catalog.ts';
import type { Log } from '../storage/log.ts';
import { HEADER_BYTES } from '../storage/log-files.ts';
import type { LogFile } from '../storage/log-files.ts';
import { DamagedFileError } from '../storage/repairs.ts';
import { idBytesIn } from '../storage/sorted-file.ts';
import { ReadPattern, readPlaces, totalBytes } from './read-places.ts';
import type { PlacesRead, RecordFile } from './read-places.ts';

export interface Files {
  readonly log: Log;
  readonly catalog: Catalog;
}

export interface PlacesInFile extends Places {
  readonly file: LogFile;
}

/** Reads records from the files of a catalog as they are stored, and repairs nothing. */
export class RecordFiles {
  readonly #log: Log;
  readonly #catalog: Catalog;
  readonly #cache: BlockCache;
  readonly #opened = new WeakMap<LogFile, CatalogFile>();

  constructor({ log, catalog }: Files, cacheBytes = 0) {
    this.#log = log;
    this.#catalog = catalog;
    this.#cache = new BlockCache(cacheBytes);
  }

  /** Reads into a buffer of the pool, up to the first damaged record. */
  gather(wanted: readonly PlacesInFile[], pattern: ReadPattern): Promise<PlacesRead> {
    return this.#readInto(bufferPool.take(totalBytes(wanted)), wanted, pattern);
  }

  /** Reads up to the first damaged record. If that is the first of all, it throws. A bulk read's buffer is of the pool. */
  async read(
    file: LogFile,
    places: readonly Place[],
    pattern: ReadPattern = ReadPattern.queue,
  ): Promise<LoggedRecord[]> {
    const positions = places.map(({ position }) => position);
    const sizes = places.map(({ size }) => size);
    const wanted = [{ file, positions, sizes }];
    const bytes = totalBytes(wanted);
    const into = pattern === ReadPattern.bulk ? bufferPool.take(bytes) : Buffer.allocUnsafe(bytes);
    const found = await this.#readInto(into, wanted, pattern);
    const { damagedOffset: offset } = found;
    if (offset === undefined || found.logOffsets.length > 0) return splitRecords(found);
    if (this.#catalog.isInLog(file)) throw new DamagedLogError(offset);
    throw new DamagedFileError(offset, file, positions[0]!, sizes[0]);
  }

  /** Says where the records are for another thread, if all of them are written and no election lies among them. */
  locate(wanted: readonly PlacesInFile[]): LocatedInFile[] | undefined {
    const files = [];
    for (const { file, positions, sizes } of wanted) {
      const { id, path, start, end, idBytes, stableBytes } = this.#open(file);
      if (positions.at(-1)! + idBytes + sizes.at(-1)! > stableBytes) return undefined;
      const epoch = this.#epochAt(file, positions[0]!);
      if (epoch !== this.#epochAt(file, positions.at(-1)!)) return undefined;
      files.push({ id, path, start, end, idBytes, stableBytes, epoch, positions, sizes });
    }
    return files;
  }

  /** Reads a record whose size the index does not have. */
  async readPosition(file: LogFile, position: number): Promise<LoggedRecord> {
    const from = position + idBytesIn(file);
    const envelope = await this.#catalog.read(file, from, from + ENVELOPE_BYTES);
    const size = Math.min(Math.max(recordSize(envelope, 0), ENVELOPE_BYTES), MAX_RECORD_BYTES);
    return (await this.read(file, [{ position, size }], ReadPattern.sparse))[0]!;
  }

  #epochAt(file: LogFile, position: number): number | undefined {
    if (!this.#catalog.isInLog(file)) return undefined;
    return this.#log.epochs.findLast(({ offset }) => offset <= file.start + position)?.epoch;
  }

  #readInto(into: Buffer, wanted: readonly PlacesInFile[], pattern: ReadPattern): Promise<PlacesRead> {
    const opened = wanted.map(({ file, positions, sizes }) => ({ file: this.#open(file), positions, sizes }));
    return readPlaces(opened, into, this.#cache, pattern);
  }

  /** After a cut of the log a segment has other bytes, so the cache must take it for another file. */
  #open(file: LogFile): CatalogFile {
    const known = this.#opened.get(file);
    if (known?.generation === this.#log.generation) return known;
    const opened = new CatalogFile(file, this.#log, this.#catalog);
    this.#opened.set(file, opened);
    return opened;
  }
}

let fileCount = 0;

class CatalogFile implements RecordFile {
  readonly id = fileCount++;
  readonly path: string;
  readonly start: number;
  readonly end: number;
  readonly idBytes: number;
  readonly generation: number;
  readonly #file: LogFile;
  readonly #log: Log;
  readonly #catalog: Catalog;

  constructor(file: LogFile, log: Log, catalog: Catalog) {
    this.path = catalog.pathOf(file);
    this.start = file.start;
    this.end = file.end;
    this.idBytes = idBytesIn(file);
    this.generation = log.generation;
    this.#file = file;
    this.#log = log;
    this.#catalog = catalog;
  }

  get stableBytes(): number {
    const { kind, start, end, bytes } = this.#file;
    return kind === 'log' ? Math.min(end, this.#log.durableEnd) - start : bytes - HEADER_BYTES;
  }

  read(position: number, into: Buffer): Promise<unknown> {
    return this.#catalog.read(this.#file, position, position + into.length, into);
  }

  inTail(position: number): Buffer | undefined {
    const offset = this.start + position;
    return this.#catalog.isInLog(this.#file) ? this.#log.cachedWhole(offset, offset + 1)?.[0] : undefined;
  }
}
