import { closeSync, openSync, readSync } from 'node:fs';
import { getOrInsert } from '../../control/maps.ts';
import { bufferPool } from '../../io/buffer-pool.ts';
import { upgradeRecords } from '../model/delivery.ts';
import type { Records } from '../model/delivery.ts';
import type { Located, LocatedInFile, Places, ReadOffer } from '../model/located.ts';
import type { LocatedReader } from '../model/located-reader.ts';
import { messagePropertiesAt, messageQueueId, messageTopicId } from '../model/message-record.ts';
import { hasTag } from '../model/property-hashes.ts';
import { recordEpoch, recordSize } from '../model/record.ts';
import { BlockCache, LoadPolicy } from '../storage/block-cache.ts';
import { HEADER_BYTES } from '../storage/log-files.ts';
import { PageCacheWatch } from '../storage/page-cache-watch.ts';
import { ReadPattern, readPlacesNow } from './read-places.ts';
import type { RecordFile } from './read-places.ts';

const MAX_OPEN_FILES = 32;
/** A deleted file keeps its space while it is open, so none stays open longer than this. */
const OPEN_MS = 100;
/** Runs of records that are this long on average cost less to read one by one than to copy out of blocks. */
const LONG_RUN_BYTES = 4096;

/** Reads and checks messages on an IO thread, straight from the page cache. */
export class CachedReader implements LocatedReader {
  readonly #offer: ReadOffer;
  readonly #cache: BlockCache;
  readonly #watch: PageCacheWatch;
  readonly #files = new Map<number, OpenFile>();
  #closing: NodeJS.Timeout | undefined;

  constructor(offer: ReadOffer, cacheBytes: number, watch = new PageCacheWatch()) {
    this.#offer = offer;
    this.#cache = new BlockCache(cacheBytes, LoadPolicy.immediate);
    this.#watch = watch;
  }

  offer(): ReadOffer | undefined {
    return this.#watch.isLikelyCached(performance.now()) ? this.#offer : undefined;
  }

  read(topic: string, located: Located): Records | undefined {
    if (this.#watch.isPaused(performance.now())) return undefined;
    if (this.#files.size >= MAX_OPEN_FILES) this.close();
    const wanted = located.files.map((it) => ({
      file: this.#open(it),
      positions: it.positions,
      sizes: it.sizes,
    }));
    const pattern = located.tags || hasLongRuns(located) ? ReadPattern.cached : ReadPattern.queue;
    const into = bufferPool.take(located.bytes);
    const stored = readPlacesNow(wanted, into, this.#cache, pattern);
    const found = stored && hasEpochs(stored.records, located) && upgradeRecords(stored, topic);
    if (found && isAsLocated(found.records, located)) return found;
    bufferPool.recycle(into);
    return undefined;
  }

  close(): void {
    clearTimeout(this.#closing);
    this.#closing = undefined;
    for (const file of this.#files.values()) file.close();
    this.#files.clear();
  }

  #open(located: LocatedInFile): OpenFile {
    this.#closing ??= setTimeout(() => this.close(), OPEN_MS).unref();
    const file = getOrInsert(this.#files, located.id, () => new OpenFile(located, this.#watch));
    file.stableBytes = located.stableBytes;
    return file;
  }
}

class OpenFile implements RecordFile {
  readonly start: number;
  readonly end: number;
  readonly idBytes: number;
  stableBytes = 0;
  readonly #path: string;
  readonly #watch: PageCacheWatch;
  #descriptor: number | undefined;

  constructor({ path, start, end, idBytes }: LocatedInFile, watch: PageCacheWatch) {
    this.start = start;
    this.end = end;
    this.idBytes = idBytes;
    this.#path = path;
    this.#watch = watch;
  }

  /** What is not read comes as zeros, which fail every checksum. The core's read then finds the cause. */
  read(position: number, into: Buffer): undefined {
    const startedMs = performance.now();
    const filled = this.#watch.isPaused(startedMs) ? 0 : this.#tryToRead(position, into);
    if (filled < into.length) into.fill(0, filled);
    this.#watch.noteRead(filled, startedMs, performance.now());
  }

  close(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
  }

  #tryToRead(position: number, into: Buffer): number {
    try {
      this.#descriptor ??= openSync(this.#path, 'r');
      return readSync(this.#descriptor, into, 0, into.length, HEADER_BYTES + position);
    } catch {
      return 0;
    }
  }
}

function hasLongRuns({ files, bytes }: Located): boolean {
  return bytes >= LONG_RUN_BYTES * files.reduce((runs, file) => runs + countRuns(file, file.idBytes), 0);
}

function countRuns({ positions, sizes }: Places, idBytes: number): number {
  let runs = 1;
  for (let at = 1; at < sizes.length; at++)
    if (positions[at] !== positions[at - 1]! + idBytes + sizes[at - 1]!) runs++;
  return runs;
}

/** The log may have been cut and written again since the messages were located. */
function hasEpochs(records: Buffer, { files }: Located): boolean {
  let position = 0;
  for (const { epoch, sizes } of files)
    for (const size of sizes) {
      if (epoch !== undefined && recordEpoch(records, position) !== epoch) return false;
      position += size;
    }
  return true;
}

/** The queue is checked since a log that has begun anew may have files of the same names. */
function isAsLocated(records: Buffer, { topicId, queueId, tags }: Located): boolean {
  const wantedTags = tags?.map((tag) => Buffer.from(tag));
  for (let position = 0, end; position < records.length; position = end) {
    end = position + recordSize(records, position);
    if (messageTopicId(records, position) !== topicId || messageQueueId(records, position) !== queueId)
      return false;
    if (wantedTags && !hasTag(records, messagePropertiesAt(records, position), end, wantedTags)) return false;
  }
  return true;
}
