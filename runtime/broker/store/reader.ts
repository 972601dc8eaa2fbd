import type { Indexes } from '../index/indexes.ts';
import { ENTRY_WORDS, findKey, hashKey, hashOffset, queueKey, unpackPlace } from '../index/lists.ts';
import type { Place } from '../index/lists.ts';
import { NO_RECORDS, toRecords, upgradeRecords } from '../model/delivery.ts';
import type { Records } from '../model/delivery.ts';
import type { Chosen } from '../model/entries.ts';
import { isFormat1Message, upgradeRecord } from '../model/format-1-record.ts';
import { isMessage } from '../model/layout.ts';
import type { Located } from '../model/located.ts';
import {
  isDeferred,
  messageQueueId,
  messageQueueOffset,
  messageStoredAtMs,
  messageTopicId,
} from '../model/message-record.ts';
import type { Deferral } from '../model/message-record.ts';
import { hashText } from '../model/property-hashes.ts';
import { DamagedLogError, recordType } from '../model/record.ts';
import type { Extent, LoggedRecord } from '../model/record.ts';
import type { AcknowledgedQueue, AcknowledgedState } from '../model/shard-state.ts';
import type { Timer } from '../model/timer.ts';
import { hasRecords } from '../storage/log-files.ts';
import type { LogFile } from '../storage/log-files.ts';
import { readSound } from '../storage/recovery.ts';
import { UnrepairedError, unlessLost } from '../storage/repairs.ts';
import type { Repairs } from '../storage/repairs.ts';
import { describeRange } from './gaps.ts';
import type { Gaps } from './gaps.ts';
import { findPosition } from './live-records.ts';
import { earliestTimers } from './pending-timers.ts';
import { FileEntries, QueueLocator } from './queue-locator.ts';
import { ReadPattern, totalBytes } from './read-places.ts';
import { RecordFiles } from './record-files.ts';
import type { Files, PlacesInFile } from './record-files.ts';
import type { QueueRange, ShardReader } from './shard-store.ts';

export interface ReaderParts extends Files {
  readonly indexes: Indexes;
  readonly repairs: Repairs;
  readonly gaps: Gaps;
  readonly state: () => AcknowledgedState;
}

/** Finds acknowledged messages. A damaged one is repaired first, or else fails the read. */
export class Reader implements ShardReader {
  readonly #parts: ReaderParts;
  readonly #locator: QueueLocator;
  readonly #files: RecordFiles;

  constructor(parts: ReaderParts) {
    this.#parts = parts;
    this.#locator = new QueueLocator(parts);
    this.#files = new RecordFiles(parts, parts.log.cacheBytes / 2);
  }

  async readQueue(
    queue: AcknowledgedQueue,
    range: QueueRange,
    admit?: (bytes: number) => boolean,
  ): Promise<LoggedRecord[]> {
    let admitted: number | undefined;
    const read = async (): Promise<LoggedRecord[]> => {
      const entries = await this.entries(queue, range.from, admitted ?? range.maxCount);
      const places = choosePlaces(entries, range.maxBytes, admitted === undefined ? admit : undefined);
      admitted = places.length;
      if (entries.length > 0 && entries.size(0) === 0)
        throw new UnrepairedError(`message ${range.from} of this queue is damaged`, true);
      return this.#files.read(entries.file, places);
    };
    try {
      return (await this.#parts.repairs.heal(read)).map(this.#upgrade);
    } catch (error) {
      if (holds(queue, range.from) && this.#parts.state().topicsById.has(queue.topicId)) throw error;
      return [];
    }
  }

  async entries(queue: AcknowledgedQueue, from: number, maxCount: number): Promise<FileEntries> {
    const { catalog, state } = this.#parts;
    const found =
      holds(queue, from) &&
      (this.#locator.locateInMemory(queue, from, maxCount) ??
        (await this.#whileFilesStay(() => this.#locator.locate(queue, from, maxCount))));
    if (found && 'file' in found)
      return this.#upToGap(new FileEntries(found.file, found.words, state().appliedOffset), from);
    const isAbsent = found && holds(queue, from);
    if (isAbsent) this.#checkNoGap(`message ${from} of this queue`);
    const lost = isAbsent ? Math.min((found.next ?? queue.length) - from, maxCount) : 0;
    return new FileEntries(catalog.open, new Float64Array(lost * ENTRY_WORDS), state().appliedOffset);
  }

  async readChosen(queue: AcknowledgedQueue, chosen: readonly Chosen[]): Promise<Records> {
    const [first] = chosen;
    if (!first?.indexes.length) return NO_RECORDS;
    const pattern = isSparse(first) ? ReadPattern.sparse : ReadPattern.queue;
    const found = await this.#files.gather(placesOf(chosen), pattern);
    if (found.logOffsets.length > 0) return upgradeRecords(found, this.#nameOf(queue.topicId));
    // The first message is damaged, or its file has been replaced since it was looked up.
    return toRecords(
      await this.readQueue(queue, { from: first.from + first.indexes[0]!, maxCount: 1, maxBytes: 0 }),
    );
  }

  locate(
    { topicId, queueId }: AcknowledgedQueue,
    chosen: readonly Chosen[],
    tags?: readonly string[],
  ): Located | undefined {
    const places = placesOf(chosen);
    const isWhole = places.every(({ sizes }, at) => sizes.length === chosen[at]!.indexes.length);
    const files = isWhole && places.length > 0 ? this.#files.locate(places) : undefined;
    return files && { topicId, queueId, bytes: totalBytes(places), files, tags };
  }

  isInMemory(queue: AcknowledgedQueue, queueOffset: number): boolean {
    const { indexes, catalog, log } = this.#parts;
    const word = indexes.open.placeOf(queueKey(queue.topicId, queue.queueId), queueOffset);
    if (word === undefined) return false;
    const offset = catalog.open.start + unpackPlace(word).position;
    return log.cached(offset, offset) !== undefined;
  }

  async read(extents: readonly Extent[]): Promise<LoggedRecord[]> {
    return (await this.#parts.repairs.heal(() => this.readStored(extents))).map(this.#upgrade);
  }

  /** Reads at least the first of the records as they are stored, and repairs nothing. */
  async readStored(extents: readonly Extent[]): Promise<LoggedRecord[]> {
    const [first] = extents;
    if (!first) return [];
    const file = this.#parts.catalog.fileAt(first.offset);
    const count = extents.findIndex(({ offset }) => offset < file.start || offset >= file.end);
    const inFile = count < 0 ? extents : extents.slice(0, count);
    if (file.kind === 'log')
      return this.#files.read(
        file,
        inFile.map(({ offset, size }) => ({ position: offset - file.start, size })),
      );
    const together = file.kind === 'sorted' ? await this.#readInSorted(file, inFile) : [];
    if (together.length > 0) return together;
    const record = await this.#findInSorted(first.offset);
    if (record) return [record];
    this.#checkNoGap(`the record at log offset ${first.offset}`);
    throw new UnrepairedError(`the record at log offset ${first.offset} is damaged`, true);
  }

  /** Returns the sound records from a log offset on, as they are stored. Before the log's start that is at most one. */
  async copyFrom(offset: number): Promise<Buffer> {
    const { log, catalog } = this.#parts;
    if (offset >= log.start) return readSound(log, offset, Math.max(offset, log.end));
    const file = catalog.fileAt(offset);
    if (file.kind === 'log') return readSound(catalog.sourceOf(file), offset, file.end, 0);
    return (await this.#findInSorted(offset).catch(unlessDamaged))?.bytes ?? Buffer.alloc(0);
  }

  async findOne(queue: AcknowledgedQueue, from: number): Promise<LoggedRecord | undefined> {
    return (await this.readQueue(queue, { from, maxCount: 1, maxBytes: 0 }).catch(unlessLost))?.[0];
  }

  async storedAtMs(queue: AcknowledgedQueue, queueOffset: number): Promise<number | undefined> {
    const record = await this.findOne(queue, queueOffset);
    return record && messageStoredAtMs(record.bytes, 0);
  }

  async firstStoredFrom(queue: AcknowledgedQueue, timeMs: number): Promise<number> {
    let low = queue.first;
    for (let high = queue.length; low < high;) {
      const middle = Math.floor((low + high) / 2);
      if (((await this.storedAtMs(queue, middle)) ?? 0) < timeMs) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /** A client may name any offset, and a body may look like a record, so only the index can tell whether a message begins there. */
  async messageAt(offset: number): Promise<LoggedRecord | undefined> {
    const { catalog, repairs, state } = this.#parts;
    if (offset < state().keptFrom || offset >= state().appliedOffset) return undefined;
    const stored = await repairs.heal(() =>
      this.#whileFilesStay(async () => {
        const file = catalog.fileAt(offset);
        if (file.kind !== 'log') return this.#findInSorted(offset);
        const bytes = await readSound(
          catalog.sourceOf(file),
          offset,
          Math.min(file.end, state().appliedOffset),
          0,
        );
        return bytes.length > 0 ? { offset, bytes } : undefined;
      }),
    );
    const record = stored && this.#upgrade(stored);
    const queue = record && this.#queueOf(record);
    if (!queue) return undefined;
    if (isDeferred(recordType(record.bytes, 0))) return record;
    const indexed = await this.findOne(queue, messageQueueOffset(record.bytes, 0));
    return indexed?.offset === offset ? indexed : undefined;
  }

  async *withKey(
    topicId: number,
    key: string,
    fromMs: number,
    toMs: number,
    end = Infinity,
  ): AsyncGenerator<LoggedRecord> {
    const { catalog, indexes, repairs } = this.#parts;
    const hash = hashKey(topicId, hashText(key));
    // A file may be replaced at any time, so the search goes on by log offsets.
    for (let before = end; before > 0;) {
      const file = catalog.fileAt(before - 1);
      try {
        const summary = hasRecords(file) && (await indexes.summaryOf(file));
        const mayMatch = summary && summary.firstStoredAtMs <= toMs && summary.lastStoredAtMs >= fromMs;
        const positions = mayMatch ? await indexes.use(file, (lists) => findKey(lists, hash)) : [];
        for (const position of newestBefore(file, positions, before)) {
          const record = this.#upgrade(await repairs.heal(() => this.#files.readPosition(file, position)));
          const queue = record.offset < before && this.#queueOf(record);
          if (queue && holds(queue, messageQueueOffset(record.bytes, 0))) yield record;
          before = Math.min(before, record.offset);
        }
        before = file.start;
      } catch (error) {
        if (catalog.isInLog(file) || catalog.has(file)) throw error;
      }
    }
  }

  earliestTimers(after: Deferral, count: number): Promise<Timer[]> {
    const { catalog, indexes } = this.#parts;
    return this.#whileFilesStay(async () => {
      // To deliver a timer is to pass all earlier ones for good, and a missing file may have some.
      this.#checkNoGap('a timer');
      const timers = await earliestTimers(
        indexes,
        [...catalog.files.filter(hasRecords), catalog.open],
        after,
        count,
      );
      // The search may have rebuilt an index, and found only then that its file lacks something.
      this.#checkNoGap('a timer');
      return timers;
    });
  }

  /** A sorted file has its timers in the order of their delivery, so those that are due come in one read. */
  #readInSorted(file: LogFile, extents: readonly Extent[]): Promise<LoggedRecord[]> {
    return this.#whileFilesStay(async () => {
      if (!this.#parts.catalog.has(file)) return [];
      const places = [];
      for (const extent of extents) {
        const position = await findPosition(this.#parts, file, extent);
        if (position === undefined) break;
        places.push({ position, size: extent.size });
      }
      // A place may be another record's, which has the same hash. The search for a single record tells that from damage.
      const records = (await this.#files.read(file, places).catch(unlessDamaged)) ?? [];
      const other = records.findIndex(({ offset }, at) => offset !== extents[at]!.offset);
      return other < 0 ? records : records.slice(0, other);
    });
  }

  #findInSorted(offset: number): Promise<LoggedRecord | undefined> {
    const { catalog, indexes } = this.#parts;
    return this.#whileFilesStay(async () => {
      const file = catalog.fileAt(offset);
      if (file.kind !== 'sorted') return undefined;
      for (const position of await indexes.use(file, (lists) => findKey(lists, hashOffset(offset)))) {
        const record = await this.#files.readPosition(file, position);
        if (record.offset === offset) return record;
      }
      return undefined;
    });
  }

  /** Runs a search again if files were replaced during it, since it may then have looked in files that are gone. */
  async #whileFilesStay<Result>(search: () => Promise<Result>): Promise<Result> {
    const { catalog } = this.#parts;
    for (;;) {
      const { replacements } = catalog;
      try {
        const result = await search();
        if (replacements === catalog.replacements) return result;
      } catch (error) {
        if (replacements === catalog.replacements) throw error;
      }
    }
  }

  #checkNoGap(what: string): void {
    const gap = this.#parts.gaps.findOpen();
    if (gap) throw new UnrepairedError(`${what} may be among those missing ${describeRange(gap)}`, false);
  }

  /** Callers pass over an entry with no size, so they are given none while a peer may still have its message. */
  #upToGap(entries: FileEntries, from: number): FileEntries {
    if (!this.#parts.gaps.findOpen()) return entries;
    const found = entries.beforeFirstLost();
    if (found.length === 0) this.#checkNoGap(`message ${from} of this queue`);
    return found;
  }

  #queueOf({ bytes }: LoggedRecord): AcknowledgedQueue | undefined {
    if (!isMessage(recordType(bytes, 0))) return undefined;
    return this.#parts.state().topicsById.get(messageTopicId(bytes, 0))?.queues[messageQueueId(bytes, 0)];
  }

  readonly #upgrade = (record: LoggedRecord): LoggedRecord => {
    if (!isFormat1Message(recordType(record.bytes, 0))) return record;
    return { offset: record.offset, bytes: upgradeRecord(record.bytes, 0, this.#nameOf) };
  };

  readonly #nameOf = (topicId: number): string => this.#parts.state().topicsById.get(topicId)?.name ?? '';
}

/** Only in a segment does a position tell the log offset. The records of a sorted file have to be read for that. */
function newestBefore({ kind, start }: LogFile, positions: readonly number[], before: number): number[] {
  return positions.filter((position) => kind !== 'log' || start + position < before).reverse();
}

function holds({ first, length }: AcknowledgedQueue, queueOffset: number): boolean {
  return queueOffset >= first && queueOffset < length;
}

/** Returns the places of the chosen messages, up to the first that is lost. */
function placesOf(chosen: readonly Chosen[]): PlacesInFile[] {
  const places = chosen.map(({ entries, indexes }) => (entries as FileEntries).placesOf(indexes));
  const cut = places.findIndex(({ sizes }, at) => sizes.length < chosen[at]!.indexes.length);
  return cut < 0 ? places : places.slice(0, cut + 1);
}

/** Tells whether a filter has passed over most of the messages. */
function isSparse({ indexes }: Chosen): boolean {
  return indexes.length * 2 <= indexes.at(-1)!;
}

/** Takes the first places that fit the limit and are admitted, up to a lost message. The very first may be of any size. */
function choosePlaces(entries: FileEntries, maxBytes: number, admit?: (bytes: number) => boolean): Place[] {
  const places = [];
  for (let at = 0, bytes = 0; at < entries.length; at++) {
    const place = entries.place(at);
    if (place.size === 0 || ((bytes += place.size) > maxBytes && at > 0) || admit?.(place.size) === false)
      break;
    places.push(place);
  }
  return places;
}

function unlessDamaged(error: unknown): undefined {
  if (!(error instanceof DamagedLogError)) throw error;
}
