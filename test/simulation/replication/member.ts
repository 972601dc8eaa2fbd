// One member of a simulated shard: a disk that outlives processes, and the real Replica running on it.
import {
  type EpochStart,
  type LogEnd,
  type Skip,
  endOf,
  findLogDefect,
} from '../../../runtime/broker/model/log-history.ts';
import type {
  Effect,
  LinkId,
  ReplicationPolicy,
  Shipment,
  Signal,
} from '../../../runtime/broker/replication/protocol.ts';
import { Replica } from '../../../runtime/broker/replication/replica.ts';
import type { ShardRecord } from '../../../runtime/control/shard.ts';
import { withoutQuorum } from './release-0.1.ts';

/** A record. Each takes one unit of offset. */
export interface Entry {
  readonly id: string;
  readonly epoch: EpochStart;
  /** On a consumer's commit. */
  readonly committed?: number;
  /** On a trim: where the log starts from then on. */
  readonly trimTo?: number;
  /** It stands for all that came before it. Every trim has one. */
  readonly isSnapshot?: boolean;
}

export interface Write {
  readonly entry: Entry;
  readonly offset: number;
  /** On a question for the committed offset: the highest that had been acknowledged when it was asked. */
  readonly atLeast?: number;
  /** The master's setting when the write was taken. */
  readonly minInSync: number;
}

/** A log that has skipped lacks the entries of this range until it has copied them. */
export interface Gap {
  readonly start: number;
  readonly end: number;
}

export class Disk {
  /** What survives a power cut. Those before `start` are deleted, and kept here only so that offsets are indexes. */
  entries: Entry[] = [];
  start = 0;
  gap: Gap | undefined;
  skippedFrom: LogEnd | undefined;
  fencedEpoch = 0;
  record: ShardRecord | undefined;
  /** It has a state from which the log goes on, though the log's start may be lost. */
  hasCheckpoint = false;
  /** Every entry that it has ever flushed. */
  readonly flushed = new Set<Entry>();
  readonly diskId: string;

  constructor(diskId: string) {
    this.diskId = diskId;
  }
}

export class Process {
  readonly name: string;
  readonly incarnation: string;
  readonly disk: Disk;
  readonly policy: ReplicationPolicy;
  /** It behaves as a member of release 0.1. */
  readonly isOld: boolean;
  readonly replica: Replica<Entry[]>;
  readonly entries: Entry[] = [];
  start: number;
  gap: Gap | undefined;
  /** A master offers no skip while its shard has the old format. */
  hasOldFormat = false;
  epochs: EpochStart[] = [];
  /** Everything before this has been compared with what was delivered. */
  checkedOffset = 0;
  durableEnd: number;
  /** Epochs that are on their way to the disk. */
  readonly fences: number[] = [];
  writes: Write[] = [];
  #hasCheckpoint: boolean;
  #lastSnapshot = -1;

  constructor(
    self: { name: string; incarnation: string; isOld: boolean },
    disk: Disk,
    policy: ReplicationPolicy,
    toNetwork: (process: Process, effect: Effect<Entry[]>) => void,
  ) {
    this.name = self.name;
    this.incarnation = self.incarnation;
    this.disk = disk;
    this.policy = policy;
    this.isOld = self.isOld;
    this.#hasCheckpoint = disk.hasCheckpoint;
    this.gap = disk.gap;
    this.start = this.entries.length = disk.start;
    this.append(disk.entries.slice(disk.start));
    this.durableEnd = this.entries.length;
    const emit = (effect: Effect<Entry[]>) => {
      if (!this.#store(effect)) toNetwork(this, effect);
    };
    const context = { self: { ...self, diskId: disk.diskId }, log: this, policy: () => policy, emit };
    this.replica = new Replica(context, disk.fencedEpoch, self.isOld ? undefined : disk.record);
  }

  get end() {
    return this.entries.length;
  }

  get defect() {
    const { start } = this;
    const hasSnapshot = this.#lastSnapshot >= start;
    const isSkipping = this.skippedFrom !== undefined;
    return findLogDefect({
      start,
      hasSnapshot,
      hasCheckpoint: this.#hasCheckpoint,
      isDamaged: false,
      isSkipping,
    });
  }

  get skippedFrom() {
    return this.disk.skippedFrom;
  }

  get awaitsBackfill() {
    return this.gap !== undefined;
  }

  get snapshotStarts() {
    if (this.hasOldFormat) return [];
    return this.entries.flatMap((entry, offset) =>
      entry?.isSnapshot && offset >= this.start ? [offset] : [],
    );
  }

  get canBackfill() {
    return this.gap !== undefined && this.gap === this.disk.gap && this.replica.following !== undefined;
  }

  backfill() {
    this.gap = this.disk.gap = undefined;
  }

  assign(record: ShardRecord) {
    this.replica.assign(this.isOld ? withoutQuorum(record) : record);
  }

  receive(link: LinkId, message: Signal | Shipment<Entry[]>) {
    const isOldHello = this.isOld && message.type === 'hello';
    this.replica.receive(link, isOldHello ? { ...message, record: withoutQuorum(message.record) } : message);
  }

  append(entries: readonly Entry[]) {
    for (const entry of entries) {
      if (this.epochs.at(-1) !== entry.epoch) this.epochs.push(entry.epoch);
      if (entry.isSnapshot) this.#lastSnapshot = this.end;
      this.entries.push(entry);
    }
  }

  /** Deletes what the newest trim allows, once no election can take that back. */
  reclaim() {
    const trimTo =
      this.entries.slice(this.start, this.replica.replicatedOffset).findLast((it) => it.trimTo)?.trimTo ?? 0;
    if (trimTo <= this.start) return;
    this.flush();
    this.disk.start = this.start = trimTo;
    this.epochs = this.epochs.slice(this.epochs.indexOf(this.entries[trimTo]!.epoch));
  }

  get needsFlush() {
    return (
      this.durableEnd < this.end ||
      this.disk.entries.length > this.end ||
      this.disk.start !== this.start ||
      this.disk.gap !== this.gap
    );
  }

  /** Until a flush, the disk keeps the records that were cut. */
  flush(end = this.end) {
    this.disk.entries = this.entries.slice(0, end);
    this.disk.start = this.start;
    this.disk.gap = this.gap;
    this.disk.hasCheckpoint = this.#hasCheckpoint;
    for (const entry of this.entries.slice(this.durableEnd, end)) this.disk.flushed.add(entry);
    this.durableEnd = end;
    this.replica.logChanged();
  }

  saveFence() {
    this.disk.fencedEpoch = this.fences.shift()!;
    this.replica.fenceSaved(this.disk.fencedEpoch);
  }

  #skip({ start, keptEnd, epochs }: Skip) {
    const skippedFrom = this.skippedFrom ?? endOf(this);
    const gapStart = Math.min(keptEnd, this.gap?.start ?? keptEnd);
    this.#store({ kind: 'restart', offset: start });
    this.disk.skippedFrom = skippedFrom;
    this.epochs = [...epochs];
    this.gap = gapStart < start ? { start: gapStart, end: start } : undefined;
  }

  #store(effect: Effect<Entry[]>) {
    if (effect.kind === 'saveFence') {
      this.fences.push(effect.epoch);
    } else if (effect.kind === 'saveRecord') {
      this.disk.record = effect.record;
    } else if (effect.kind === 'startEpoch') {
      const epoch = { epoch: effect.epoch, offset: this.end, incarnation: this.incarnation };
      this.append([{ id: `epoch ${effect.epoch}`, epoch }]);
    } else if (effect.kind === 'store') {
      this.append(effect.records);
    } else if (effect.kind === 'skip') {
      this.#skip(effect.skip);
    } else if (effect.kind === 'endSkip') {
      this.disk.skippedFrom = undefined;
    } else if (effect.kind === 'truncate' || effect.kind === 'restart') {
      const { kind, offset } = effect;
      if (kind === 'restart')
        [this.entries.length, this.epochs, this.start, this.durableEnd] = [0, [], offset, offset];
      if (kind === 'restart') this.gap = this.disk.skippedFrom = undefined;
      this.#hasCheckpoint &&= kind !== 'restart';
      this.entries.length = offset;
      this.#lastSnapshot = this.entries.findLastIndex((entry) => entry?.isSnapshot);
      this.epochs = this.epochs.filter((start) => start.offset < offset);
      this.durableEnd = Math.min(this.durableEnd, offset);
      this.checkedOffset = Math.min(this.checkedOffset, offset);
    } else {
      return false;
    }
    return true;
  }
}
