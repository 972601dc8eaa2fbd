import pLimit from 'p-limit';
import type { ShardRecord } from '../../control/shard.ts';
import type { Indexes } from '../index/indexes.ts';
import type { DiskIdentity, Identity } from '../storage/disk-identity.ts';
import type { Log, LogFaults } from '../storage/log.ts';
import type { Repairs } from '../storage/repairs.ts';
import type { Volume } from '../storage/volume.ts';
import type { Projection, ProjectionParts } from './projection.ts';
import { Backfiller } from './backfiller.ts';
import { FreeSpace } from './free-space.ts';
import { Gaps } from './gaps.ts';
import { LogCuts } from './log-cuts.ts';
import { Pages } from './pages.ts';
import type { Skip } from '../model/log-history.ts';
import { Reader } from './reader.ts';
import { Scrubber } from './scrubber.ts';
import type { ShardStore } from './shard-store.ts';
import { segmentBytesFor } from '../model/segment-size.ts';
import { Reclaimer } from './reclaimer.ts';
import type { Conditions } from './rewrite-policy.ts';
import type { Catalog } from '../storage/catalog.ts';
import type { AcknowledgedState, LogRange } from '../model/shard-state.ts';

/** The flushed offset is saved only this often, because saving it costs two flushes. */
const MARK_INTERVAL_MS = 2000;

/** From this share of the capacity on, files are rewritten for even a small gain. */
const SHORT_SHARE = 0.82;
/** With less room than this many segments, the log waits for the reclaimer, which needs room to write as well. */
const HEADROOM_SEGMENTS = 4;
/** A follower that skips keeps its files only with this much room for what arrives before it can free any. */
const SKIP_ROOM_BYTES = 32 * 1024 * 1024;
/** The log is quiet when it has grown by less than this many bytes in this time. */
const QUIET = { bytes: 1024 * 1024, ms: 2000 };

interface Parts extends ProjectionParts {
  readonly volume: Volume;
  readonly projection: Projection;
  readonly disk: DiskIdentity;
  /** This is set if the log's files go on past a damaged record, at which the log ends for now. */
  readonly damage: string | undefined;
  readonly held: AsyncDisposable;
}

/**
 * A store is all that a replica keeps in its folder: the log, the state that derives from it, and the disk's identity.
 */
export class Store implements ShardStore {
  /** This is `spec.storage.size`. */
  sizeBytes = Infinity;
  readonly log: Log;
  readonly catalog: Catalog;
  readonly reclaimer: Reclaimer;
  readonly backfiller: Backfiller;
  readonly pages: Pages;
  readonly gaps: Gaps;
  readonly projection: Projection;
  readonly reader: Reader;
  readonly indexes: Indexes;
  readonly repairs: Repairs;
  readonly volume: Volume;
  readonly #parts: Parts;
  readonly #scrubber: Scrubber;
  readonly #upkeep = pLimit(1);
  readonly #scrubbing = pLimit(1);
  readonly #cuts: LogCuts;
  readonly #free: FreeSpace;
  #busy = { offset: 0, atMs: performance.now() };
  #reclaimedSnapshot: LogRange | undefined;
  #syncedOffset = 0;
  #markedAtMs = -Infinity;

  constructor(parts: Parts) {
    this.#parts = parts;
    this.log = parts.log;
    this.projection = parts.projection;
    this.indexes = parts.indexes;
    this.repairs = parts.repairs;
    this.volume = parts.volume;
    this.#free = new FreeSpace({ ...parts, isRewriting: () => this.reclaimer.isRewriting });
    const state = (): AcknowledgedState => this.state;
    const gaps = (this.gaps = new Gaps({ ...parts, state }));
    this.reader = new Reader({ ...parts, gaps, state });
    this.pages = new Pages({ ...parts, gaps, state });
    this.catalog = parts.catalog;
    this.reclaimer = new Reclaimer({
      ...parts,
      gaps,
      conditions: () => this.#conditions(),
      onFreed: () => this.#free.look(),
    });
    this.backfiller = new Backfiller({
      ...parts,
      gaps,
      state,
      reclaimer: this.reclaimer,
      onWritten: () => this.#free.look(),
    });
    this.log.makeRoom = () => {
      // No write of the log is under way here, so this look counts none twice.
      const look = this.#free.lookIfSegmentIsNew();
      return look ? look.then(() => this.#reclaimIfNoRoom()) : this.#reclaimIfNoRoom();
    };
    this.log.faults = faultsOf(gaps, parts.repairs);
    this.#scrubber = new Scrubber(parts);
    this.#cuts = new LogCuts({
      ...parts,
      onCut: (offset) => (this.#syncedOffset = Math.min(this.#syncedOffset, offset)),
    });
  }

  get state(): AcknowledgedState {
    return this.projection.state;
  }

  get identity(): Readonly<Identity> {
    return this.#parts.disk.value;
  }

  get usedBytes(): number {
    return this.log.end - this.log.start + this.catalog.releasedBytes + this.indexes.bytes;
  }

  get freeBytes(): number {
    return this.#free.bytesAfterWrites;
  }

  get lacksRoomToCopy(): boolean {
    return this.backfiller.lacksRoom && this.log.skippedFrom !== undefined;
  }

  get damage(): string | undefined {
    const { tailDamage } = this.#cuts;
    if (tailDamage === undefined) return (this.repairs.unrepaired ?? this.gaps.fault)?.message;
    return `${tailDamage}; the rest is kept untouched until there is a master to copy it from`;
  }

  isIndexFull(offset: number): boolean {
    return this.indexes.open.isFull && this.catalog.open.start === offset;
  }

  /** Tells whether the volume can take this many bytes, and still has room to rewrite a file. */
  hasRoom(bytes: number): boolean {
    return this.freeBytes - bytes > HEADROOM_SEGMENTS * segmentBytesFor(this.#capacityBytes());
  }

  advance(commit: number): void {
    this.projection.advance(commit);
  }

  saveFence(fencedEpoch: number, onSaved: () => void): void {
    this.#orFail(this.#parts.disk.save({ fencedEpoch }).then(onSaved));
  }

  saveRecord(record: ShardRecord): void {
    this.#orFail(this.#parts.disk.save({ record }));
  }

  /** What follows a damaged record is given up only now, when another log takes its place. */
  giveUpDamagedTail(): void {
    if (this.#cuts.tailDamage !== undefined) this.truncate(this.log.end);
  }

  truncate(offset: number): void {
    this.#cuts.truncate(offset);
  }

  restart(offset: number): void {
    this.#cuts.restart(offset);
    this.#free.logRestarted(offset);
  }

  skip(skip: Skip): void {
    this.#cuts.skip(skip, this.hasRoom(SKIP_ROOM_BYTES - (this.log.end - this.log.durableEnd)));
    this.#free.logRestarted(skip.start);
  }

  endSkip(): void {
    this.#orFail(this.#cuts.endSkip());
  }

  giveUpSkip(): void {
    this.#cuts.giveUpSkip();
  }

  reclaim(replicatedOffset: number): void {
    this.reclaimer.replicatedOffset = replicatedOffset;
    // A fast producer can fill a small volume between two ticks.
    if (this.state.snapshot === this.#reclaimedSnapshot) return;
    this.#reclaimedSnapshot = this.state.snapshot;
    this.#orFail(this.reclaimer.run());
  }

  /** The identity file says that writes may be unflushed from before the first such write until after the last. */
  setFlushEachWrite(flushEachWrite: boolean): Promise<void> {
    const { disk } = this.#parts;
    return this.#upkeep(async () => {
      if (flushEachWrite === this.log.flushEachWrite) return;
      if (!flushEachWrite) await disk.save({ unflushedInBoot: disk.bootId });
      this.log.flushEachWrite = flushEachWrite;
      if (!flushEachWrite) return;
      await this.log.sync();
      await disk.save({ unflushedInBoot: undefined });
    });
  }

  tick(): void {
    if (this.#upkeep.activeCount === 0) this.#orFail(this.#upkeep(() => this.#lookAfterDisk()));
    if (this.log.end - this.#busy.offset > QUIET.bytes)
      this.#busy = { offset: this.log.end, atMs: performance.now() };
    this.#orFail(this.reclaimer.run());
    this.#orFail(this.backfiller.run());
    if (this.volume.isExhausted || this.lacksRoomToCopy) this.#orFail(this.#cuts.dropKept());
    // Damage that cannot be repaired now is remembered, and the scrubber's next step meets it again.
    if (this.#scrubbing.activeCount === 0)
      this.#scrubbing(() => this.#scrubber.step()).catch(() => undefined);
  }

  async close(): Promise<void> {
    await this.setFlushEachWrite(true);
    await Promise.all([
      this.projection.close(),
      this.reclaimer.close(),
      this.backfiller.close(),
      this.#scrubbing(() => undefined),
    ]);
    await this.log.sync();
    await this.#parts.disk.save({ flushedOffset: this.log.durableEnd });
    await this.release();
  }

  /** Releases the folder without writing anything. */
  async release(): Promise<void> {
    await this.#parts.held[Symbol.asyncDispose]();
  }

  #capacityBytes(): number {
    return Math.min(this.sizeBytes, this.usedBytes + this.freeBytes);
  }

  #conditions(): Conditions {
    const capacityBytes = this.#capacityBytes();
    return {
      isShort: this.usedBytes > SHORT_SHARE * (capacityBytes - this.volume.reserveBytes),
      isQuiet: performance.now() - this.#busy.atMs > QUIET.ms,
      segmentBytes: segmentBytesFor(capacityBytes),
      freeBytes: this.#free.bytes,
    };
  }

  async #lookAfterDisk(): Promise<void> {
    await this.#free.lookUnlessRewriting();
    const { durableEnd, start, flushEachWrite, generation } = this.log;
    if (!flushEachWrite && durableEnd !== this.#syncedOffset) await this.log.syncWritten();
    if (generation !== this.log.generation) return;
    this.#syncedOffset = durableEnd > start ? durableEnd : 0;
    const isDue = performance.now() - this.#markedAtMs >= MARK_INTERVAL_MS;
    if (isDue && this.#syncedOffset !== this.identity.flushedOffset) {
      this.#markedAtMs = performance.now();
      await this.#parts.disk.save({ flushedOffset: this.#syncedOffset });
    }
  }

  #reclaimIfNoRoom(): Promise<void> | undefined {
    return this.hasRoom(0) ? undefined : this.reclaimer.run();
  }

  #orFail(work: Promise<void>): void {
    work.catch((error: unknown) => this.#parts.listener.failed(error));
  }
}

function faultsOf(gaps: Gaps, repairs: Repairs): LogFaults {
  return {
    get hasGaps() {
      return gaps.hasFillable;
    },
    get awaitsBackfill() {
      return gaps.hasUnasked;
    },
    get unreadableOffset() {
      return repairs.unreadableOffset;
    },
  };
}
