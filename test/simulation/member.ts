// One member of a simulated shard: a disk that outlives processes, and the real Replica running on it.
import type { Effect, ReplicationPolicy } from '../../runtime/broker/replication/protocol.ts';
import { Replica } from '../../runtime/broker/replication/replica.ts';

/** A record. Each takes one unit of offset. */
export interface Entry {
  readonly id: string;
  readonly epoch: number;
  /** Set on an epoch record. */
  readonly incarnation?: string;
}

export interface Write {
  readonly entry: Entry;
  readonly offset: number;
  /** The end of the last write that any master had acknowledged when this one began. */
  readonly acknowledgedBefore: number;
}

export class Disk {
  /** What survives a power cut. */
  entries: Entry[] = [];
  fencedEpoch = 0;
  readonly diskId: string;

  constructor(diskId: string) {
    this.diskId = diskId;
  }
}

export class Process {
  readonly name: string;
  readonly incarnation: string;
  readonly disk: Disk;
  readonly replica: Replica<Entry[]>;
  readonly entries: Entry[];
  readonly start = 0;
  durableEnd: number;
  /** Epochs that are on their way to the disk. */
  readonly fences: number[] = [];
  writes: Write[] = [];

  constructor(
    self: { name: string; incarnation: string },
    disk: Disk,
    policy: ReplicationPolicy,
    toNetwork: (process: Process, effect: Effect<Entry[]>) => void,
  ) {
    this.name = self.name;
    this.incarnation = self.incarnation;
    this.disk = disk;
    this.entries = [...disk.entries];
    this.durableEnd = this.entries.length;
    const emit = (effect: Effect<Entry[]>) => {
      if (!this.#store(effect)) toNetwork(this, effect);
    };
    const around = { self: { ...self, diskId: disk.diskId }, log: this, policy: () => policy, emit };
    this.replica = new Replica(around, disk.fencedEpoch);
  }

  get end() {
    return this.entries.length;
  }

  get epochs() {
    return this.entries.flatMap(({ epoch, incarnation }, offset) =>
      incarnation ? [{ epoch, offset, incarnation }] : [],
    );
  }

  get needsFlush() {
    return this.durableEnd < this.end || this.disk.entries.length > this.end;
  }

  /** Until a flush, the disk keeps the records that were cut. */
  flush(end = this.end) {
    this.disk.entries = this.entries.slice(0, end);
    this.durableEnd = end;
    this.replica.logChanged();
  }

  saveFence() {
    this.disk.fencedEpoch = this.fences.shift()!;
    this.replica.fenceSaved(this.disk.fencedEpoch);
  }

  #store(effect: Effect<Entry[]>) {
    if (effect.kind === 'saveFence') {
      this.fences.push(effect.epoch);
    } else if (effect.kind === 'startEpoch') {
      this.entries.push({ id: `epoch ${effect.epoch}`, epoch: effect.epoch, incarnation: this.incarnation });
    } else if (effect.kind === 'store') {
      this.entries.push(...effect.records);
    } else if (effect.kind === 'truncate') {
      this.entries.length = effect.offset;
      this.durableEnd = Math.min(this.durableEnd, effect.offset);
    } else {
      return false;
    }
    return true;
  }
}
