import { isFormat1Message } from '../model/format-1-record.ts';
import { isMessage } from '../model/layout.ts';
import { DamagedLogError, recordSize, recordType, visitRecords } from '../model/record.ts';
import type { LoggedRecord, RecordVisitor } from '../model/record.ts';
import type { AcknowledgedState, LogRange } from '../model/shard-state.ts';
import { missingFile, segmentFile } from '../storage/log-files.ts';
import type { LogFile } from '../storage/log-files.ts';
import { findSoundRecord } from '../storage/recovery.ts';
import { UnrepairedError } from '../storage/repairs.ts';
import { scanFrames, toFrames } from '../storage/sorted-file.ts';
import type { Gaps } from './gaps.ts';
import { liveRecords } from './live-records.ts';
import type { LiveParts } from './live-records.ts';
import { readRepaired } from './rebuild-index.ts';

const NO_FRAMES = Buffer.alloc(0);
const REPAIR_BATCH_BYTES = 1024 * 1024;

/** A copy goes on at this position of the source's file, as long as that file has not been replaced. */
interface Cursor {
  readonly generation: number;
  readonly position: number;
  /** The file's earlier pages had this many messages. */
  readonly messages: number;
}

export interface PageRequest extends LogRange {
  readonly cursor?: Cursor;
  /** A segment that begins the range may come as it is. Its messages would take more room in a sorted file. */
  readonly takesSegment?: boolean;
}

/** A page has some of the stored messages of a range, from the one file that has the range's start. */
export interface Page {
  /** A source lacks the file if it is `missing`, and knows that all members do if it is `lost`. After `changed`, begin again. */
  readonly outcome: 'whole' | 'incomplete' | 'missing' | 'lost' | 'changed';
  /** The file covers the range up to this offset. */
  readonly end: number;
  readonly frames: Buffer;
  /** In the place of frames, the page has a segment's next records of every type. */
  readonly isSegment?: boolean;
  /** The file's last page has none. */
  readonly cursor?: Cursor;
}

interface Parts extends LiveParts {
  readonly gaps: Gaps;
  readonly state: () => AcknowledgedState;
}

interface Scanned {
  readonly next: number | undefined;
  readonly isWhole: boolean;
  /** These are all the records that were read of a segment. */
  readonly bytes?: Buffer;
}

export function changedPage(): Page {
  return { outcome: 'changed', end: 0, frames: NO_FRAMES };
}

/** Gives a peer the messages that it lacks. It needs no state, since a new master has none until its peers are whole. */
export class Pages {
  readonly #parts: Parts;
  readonly #repaired = new WeakSet<LogFile>();

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  async read(request: PageRequest): Promise<Page> {
    const { log, gaps, state } = this.#parts;
    const { start, cursor } = request;
    const { keptFrom } = state();
    const file = this.#fileAt(start);
    const end = Math.min(request.end, file.end);
    if (cursor && cursor.generation !== file.generation) return changedPage();
    if (file.kind === 'missing') {
      if (cursor) return changedPage();
      if (start < keptFrom) return { outcome: 'whole', end: Math.min(end, keptFrom), frames: NO_FRAMES };
      return { outcome: gaps.isLost(file) ? 'lost' : 'missing', end, frames: NO_FRAMES };
    }
    const { generation } = log;
    const page = await this.#readFile(file, { ...request, end }).catch((error: unknown) => {
      if (!(error instanceof DamagedLogError)) throw error;
      return changedPage();
    });
    // A file that was deleted during the read has given zeros, which are no damage.
    const now = this.#fileAt(start);
    const isSame =
      generation === log.generation && now.kind === file.kind && now.generation === file.generation;
    return isSame ? page : changedPage();
  }

  /** The catalog has only the segments that are applied. */
  #fileAt(offset: number): LogFile {
    const { log, catalog } = this.#parts;
    if (offset < log.start) return catalog.fileAt(offset);
    if (offset >= log.end) return missingFile(offset, Infinity);
    const starts = log.segmentStarts;
    const start = starts.findLast((candidate) => candidate <= offset) ?? log.start;
    return segmentFile(start, starts.find((candidate) => candidate > offset) ?? log.end);
  }

  async #readFile(file: LogFile, request: PageRequest): Promise<Page> {
    const { indexes, gaps } = this.#parts;
    const { start, end, cursor } = request;
    const records: LoggedRecord[] = [];
    let messages = cursor?.messages ?? 0;
    const visit: RecordVisitor = (read, at, offset) => {
      const type = recordType(read, at);
      if (!isMessage(type) && !isFormat1Message(type)) return;
      messages++;
      if (offset >= start && offset < end)
        records.push({ offset, bytes: read.subarray(at, at + recordSize(read, at)) });
    };
    const isSegment = request.takesSegment === true && file.kind === 'log' && start === file.start;
    let { next, isWhole, bytes } = await this.#scan(file, request, visit);
    // A file that was cut short between two frames looks sound.
    if (file.kind === 'sorted' && next === undefined)
      isWhole &&= messages >= (await indexes.summaryOf(file)).messages;
    if (!isWhole && (await this.#repairSorted(file))) return changedPage();
    isWhole &&= !gaps.incomplete.some((range) => range.start < end && range.end > start);
    return {
      outcome: isWhole ? 'whole' : 'incomplete',
      end,
      frames: isSegment ? bytes! : toFrames(records),
      isSegment,
      cursor: next === undefined ? undefined : { generation: file.generation, position: next, messages },
    };
  }

  async #scan(file: LogFile, { start, end, cursor }: PageRequest, visit: RecordVisitor): Promise<Scanned> {
    const source = this.#parts.catalog.sourceOf(file);
    if (file.kind === 'empty') return { next: undefined, isWhole: true };
    if (file.kind === 'sorted') return scanFrames(source, file, cursor?.position ?? 0, visit);
    const from = cursor?.position ?? start;
    const records = await readRepaired(this.#parts, file, from, end).catch((error: unknown) => {
      if (!(error instanceof UnrepairedError)) throw error;
      return NO_FRAMES;
    });
    visitRecords(records, from, visit);
    const next = records.length > 0 ? from + records.length : await findSoundRecord(source, from + 1, end);
    return { next: next < end ? next : undefined, isWhole: records.length > 0, bytes: records };
  }

  /** Only the index says which record a damaged frame was. Tells whether this is the first try for the file. */
  async #repairSorted(file: LogFile): Promise<boolean> {
    if (file.kind !== 'sorted' || this.#repaired.has(file)) return false;
    this.#repaired.add(file);
    const options = { batchBytes: REPAIR_BATCH_BYTES, mayPass: (): boolean => true };
    const batches = liveRecords(this.#parts, this.#parts.state(), [file], options);
    while (!(await batches.next()).done);
    return true;
  }
}
