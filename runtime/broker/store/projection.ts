import pLimit from 'p-limit';
import type { RepairKind } from '../../control/report.ts';
import type { Indexes } from '../index/indexes.ts';
import type { Catalog } from '../storage/catalog.ts';
import { replaceFile } from '../storage/durable-file.ts';
import type { Log } from '../storage/log.ts';
import { RecordType, recordType, visitRecords } from '../model/record.ts';
import { UnrepairedError } from '../storage/repairs.ts';
import type { Repairs } from '../storage/repairs.ts';
import { readSegmentRecord } from '../model/segment-record.ts';
import type { Segments } from '../storage/segments.ts';
import { unlessOutOfRoom } from '../storage/volume.ts';
import { applyRecord } from '../state/apply.ts';
import { encodeCheckpoint, readCheckpoint } from './checkpoint.ts';
import { emptyState } from '../model/shard-state.ts';
import type { AcknowledgedQueue, AcknowledgedState, LogRange } from '../model/shard-state.ts';
import { readSnapshot } from '../state/snapshot.ts';

/**
 * A checkpoint is written with each snapshot. A master of format 1 logs few of those, so one is also written as a segment
 * begins once the log has grown by this many times the checkpoint's size.
 */
const CHECKPOINT_SPACING = 16;

export interface ProjectionListener {
  /** This is called when more records are applied. `grown` is valid only during the call. */
  applied(grown: ReadonlySet<AcknowledgedQueue>): void;
  repaired(kind: RepairKind, message: string): void;
  failed(error: unknown): void;
}

export interface ProjectionParts {
  readonly log: Log;
  readonly segments: Segments;
  readonly catalog: Catalog;
  readonly indexes: Indexes;
  readonly repairs: Repairs;
  readonly checkpointPath: string;
  readonly listener: ProjectionListener;
}

/** Keeps the state and the indexes up with the acknowledged part of the log, on master and follower alike. */
export class Projection {
  /** Called when messages in a range of the log have died. */
  onExpiry: ((range: LogRange) => void) | undefined;
  #state: AcknowledgedState = emptyState();
  #rewinds = 0;
  readonly #parts: ProjectionParts;
  readonly #background = pLimit(1);
  readonly #grown = new Set<AcknowledgedQueue>();
  /** While the log's start is gone and no state is known, the search for a snapshot goes on from this offset. */
  #seekOffset: number | undefined;
  /** Files began at these offsets at start. After a crash, release 0.1 could begin one with no segment record. */
  #foundStarts: readonly number[];
  #nextFoundStart = Infinity;
  #targetOffset = 0;
  #nextCheckpointOffset = 0;
  /** This counts the work in the background. Nothing is applied in the foreground while there is any. */
  #pauses = 0;

  private constructor(parts: ProjectionParts) {
    this.#parts = parts;
    this.#foundStarts = [...parts.segments.starts];
  }

  static async open(
    parts: ProjectionParts,
    checkpointed: AcknowledgedState | undefined,
  ): Promise<Projection> {
    const projection = new Projection(parts);
    await projection.#startFrom(checkpointed);
    return projection;
  }

  get state(): AcknowledgedState {
    return this.#state;
  }

  /** This is false from a cut of the log until the state has been taken back too. */
  get isCurrent(): boolean {
    return this.#rewinds === 0;
  }

  /**
   * Applies the log up to `commit`. It does so at once if the records are in memory, as they are except after a
   * restart.
   */
  advance(commit: number): void {
    this.#targetOffset = Math.max(this.#targetOffset, commit);
    const from = this.#state.appliedOffset;
    if (this.#pauses > 0 || this.#targetOffset <= from) return;
    if (this.#seekOffset !== undefined) this.#pauseFor(() => this.#seekSnapshot());
    else if (this.#parts.log.scanCached(from, this.#targetOffset, this.#apply)) this.#announce();
    else this.#pauseFor(() => this.#replaySome());
  }

  /**
   * Only an Async master applies records that a later master may lack. If they are cut, it returns to an earlier state.
   */
  logTruncated(offset: number): void {
    this.#foundStarts = this.#foundStarts.filter((start) => start < offset);
    if (offset <= this.#nextFoundStart) this.#nextFoundStart = Infinity;
    if (offset < Math.max(this.#targetOffset, this.#state.appliedOffset)) this.#rewind();
  }

  logRestarted(): void {
    this.#foundStarts = [];
    this.#rewind();
  }

  async close(): Promise<void> {
    this.#pauses++;
    await this.#background(() => undefined);
  }

  #rewind(): void {
    const { log, segments, checkpointPath } = this.#parts;
    this.#targetOffset = 0;
    this.#rewinds++;
    this.#pauseFor(async () => {
      await log.sync();
      const checkpoint = await readCheckpoint(checkpointPath, segments);
      await this.#startFrom(typeof checkpoint === 'string' ? undefined : checkpoint.state);
      this.#rewinds--;
      return true;
    });
  }

  readonly #apply = (bytes: Buffer, position: number, offset: number): void => {
    const { lastExpiry } = this.#state;
    const { indexes, catalog } = this.#parts;
    const queue = applyRecord(this.#state, bytes, position);
    if (queue) this.#grown.add(queue);
    else if (this.#state.lastExpiry !== lastExpiry) this.onExpiry?.(this.#state.lastExpiry!);
    if (recordType(bytes, position) === RecordType.segment)
      return this.#beginSegment(bytes, position, offset);
    if (offset === this.#nextFoundStart) this.#seal(offset);
    indexes.open.add(bytes, position, offset, offset - catalog.open.start);
  };

  #seal(offset: number): void {
    const { catalog, indexes } = this.#parts;
    this.#inBackground(indexes.add(catalog.seal(offset), indexes.open));
    this.#beginFile();
  }

  #beginFile(): void {
    const { catalog, indexes } = this.#parts;
    indexes.begin(catalog.open);
    this.#nextFoundStart = this.#foundStarts.find((start) => start > catalog.open.start) ?? Infinity;
  }

  #beginSegment(bytes: Buffer, position: number, offset: number): void {
    this.#seal(offset);
    const { format, hasSnapshot } = readSegmentRecord(bytes, position);
    if (format ? hasSnapshot : offset >= this.#nextCheckpointOffset) this.#saveCheckpoint();
  }

  /** The state must end with the first record of its last segment. */
  #saveCheckpoint(): void {
    const { log, checkpointPath } = this.#parts;
    const state = this.#state;
    const { offset } = state.segment;
    const content = encodeCheckpoint({ state, epochs: log.epochs.filter((start) => start.offset < offset) });
    this.#nextCheckpointOffset = offset + content.length * CHECKPOINT_SPACING;
    this.#inBackground(async () => {
      // The replicas may have acknowledged the checkpoint's last record before this disk has it.
      await (log.durableEnd <= offset ? log.sync() : log.syncWritten());
      // The log has a snapshot too, so a volume with no room can do without.
      await replaceFile(checkpointPath, content).catch(unlessOutOfRoom);
    });
  }

  /** `state` ends with the first record of its last segment. */
  async #startFrom(state: AcknowledgedState | undefined): Promise<void> {
    const { log, catalog, indexes } = this.#parts;
    catalog.rewind(state?.segment.offset ?? log.start);
    this.#beginFile();
    this.#state = state ?? emptyState();
    this.#seekOffset = state || log.start === 0 ? undefined : log.start;
    this.#nextCheckpointOffset = 0;
    this.onExpiry?.({ start: 0, end: Infinity });
    // Later segments get new indexes as they are applied, and after a cut those may have other names.
    const keptBefore = this.#seekOffset === undefined ? catalog.open.start : Infinity;
    await indexes.sweep((range) => range.start < keptBefore && catalog.isIndexed(range));
  }

  async #seekSnapshot(): Promise<boolean> {
    const { segments, repairs } = this.#parts;
    const end = this.#targetOffset;
    const readRecord = async (at: number): Promise<Buffer | undefined> =>
      at < end ? repairs.readRecords(at, end, 0) : undefined;
    for (const start of segments.starts.filter((candidate) => candidate >= this.#seekOffset!)) {
      const found = await readSnapshot(start, readRecord);
      if (found === 'Unfinished') break;
      this.#seekOffset = start + 1;
      if (found === 'None') continue;
      await this.#startFrom(found);
      // Without it, the next start would report a lost checkpoint, and take a gap before this segment for damage.
      this.#saveCheckpoint();
      return true;
    }
    return false;
  }

  async #replaySome(): Promise<boolean> {
    const { log, repairs } = this.#parts;
    const { generation } = log;
    const from = this.#state.appliedOffset;
    if (from >= this.#targetOffset) return true;
    const records = await repairs.readRecords(from, this.#targetOffset);
    if (generation === log.generation) visitRecords(records, from, this.#apply);
    this.#announce();
    return true;
  }

  #announce(): void {
    this.#parts.listener.applied(this.#grown);
    this.#grown.clear();
  }

  /** Pauses for `work`, whose result tells whether to resume at once. Otherwise the next `advance` resumes. */
  #pauseFor(work: () => Promise<boolean>): void {
    const { log } = this.#parts;
    const { generation } = log;
    this.#pauses++;
    this.#inBackground(async () => {
      const goesOn = await work().catch((error: unknown) => {
        // It is no fault if the records were cut while they were read, or have to wait for a replica to repair them.
        if (generation === log.generation && !(error instanceof UnrepairedError)) throw error;
        return false;
      });
      this.#pauses--;
      if (goesOn) this.advance(0);
    });
  }

  #inBackground(work: () => Promise<void>): void {
    this.#background(work).catch((error: unknown) => this.#parts.listener.failed(error));
  }
}
