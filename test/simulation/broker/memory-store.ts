// A store with no files. The state is made by the real applyRecord, from a checkpoint, a snapshot or the log's start.
import { RecordType, recordType } from '../../../runtime/broker/model/record.ts';
import {
  type AcknowledgedQueue,
  type AcknowledgedState,
  emptyState,
  keptFrom,
} from '../../../runtime/broker/model/shard-state.ts';
import { applyRecord } from '../../../runtime/broker/state/apply.ts';
import { decodeState, encodeState, readSnapshot } from '../../../runtime/broker/state/snapshot.ts';
import type { ShardStore } from '../../../runtime/broker/store/shard-store.ts';
import type { ShardRecord } from '../../../runtime/control/shard.ts';
import { type Disk, type LogHost, MemoryLog } from './memory-log.ts';
import { MemoryReader, type ReaderHost } from './memory-reader.ts';

export interface StoreHost extends LogHost, ReaderHost {
  applied(grown: ReadonlySet<AcknowledgedQueue>): void;
}

export class MemoryStore implements ShardStore {
  state: AcknowledgedState = emptyState();
  readonly log: MemoryLog;
  readonly reader: MemoryReader;
  readonly identity: Disk;
  /** Only `spec.storage.size` limits the log. */
  readonly freeBytes = 2 ** 40;
  readonly volume = { reserveBytes: 0, isExhausted: false };
  readonly damage = undefined;
  readonly #host: StoreHost;
  #targetOffset = 0;
  #hasState = false;
  #isSeeking = false;
  #deleting: Promise<void> | undefined;
  #savingFence = Promise.resolve();

  constructor(disk: Disk, host: StoreHost) {
    this.#host = host;
    this.identity = disk;
    this.log = new MemoryLog(disk, host);
    this.reader = new MemoryReader(this, host);
    this.#rewind();
  }

  get usedBytes() {
    return this.log.end - this.log.start;
  }

  isIndexFull() {
    return false;
  }

  advance(commit: number) {
    this.#targetOffset = Math.max(this.#targetOffset, commit);
    if (this.#targetOffset <= this.state.appliedOffset) return;
    if (!this.#hasState) return void this.#seekSnapshot();
    const grown = new Set<AcknowledgedQueue>();
    for (const record of this.log.between(this.state.appliedOffset, this.#targetOffset)) {
      const queue = applyRecord(this.state, record.bytes, 0);
      if (queue) grown.add(queue);
      this.reader.index(record);
      if (recordType(record.bytes, 0) === RecordType.segment)
        this.identity.checkpoint = {
          offset: record.offset,
          record: record.bytes,
          state: encodeState(this.state),
        };
    }
    this.#host.applied(grown);
  }

  reclaim(replicatedOffset: number) {
    const { log } = this;
    const [offset, generation] = [keptFrom(this.state), log.generation];
    if (offset <= log.start || this.state.trimmedAt > replicatedOffset) return;
    this.#deleting ??= this.#written().then(() => {
      if (generation === log.generation) log.dropBefore(offset);
      this.#deleting = undefined;
    });
  }

  async reclaimed() {
    await this.#deleting;
  }

  tick() {}

  saveFence(epoch: number, onSaved: () => void) {
    this.#savingFence = this.#savingFence.then(async () => {
      await this.#written();
      this.identity.fencedEpoch = epoch;
      onSaved();
    });
  }

  saveRecord(record: ShardRecord) {
    this.#host.write(() => (this.identity.record = record));
  }

  giveUpDamagedTail() {}

  truncate(offset: number) {
    this.log.truncate(offset);
    if (offset < Math.max(this.#targetOffset, this.state.appliedOffset)) this.#rewind();
  }

  restart(offset: number) {
    this.log.restart(offset);
    this.#rewind();
  }

  #written() {
    return new Promise<void>((resolve) => this.#host.write(resolve));
  }

  #rewind() {
    const { checkpoint } = this.log;
    this.#targetOffset = 0;
    this.#startFrom(checkpoint ? decodeState(checkpoint.state) : emptyState());
    this.#hasState = checkpoint !== undefined || this.log.start === 0;
  }

  #startFrom(state: AcknowledgedState) {
    this.state = state;
    for (const record of this.reader.applied(0, Infinity)) this.reader.index(record);
  }

  async #seekSnapshot() {
    if (this.#isSeeking) return;
    this.#isSeeking = true;
    const { log } = this;
    const { generation } = log;
    await this.#host.read();
    const readRecord = async (at: number) => (at < this.#targetOffset ? log.at(at)?.bytes : undefined);
    for (const { offset, bytes } of log.between(0, this.#targetOffset)) {
      if (recordType(bytes, 0) !== RecordType.segment) continue;
      const found = await readSnapshot(offset, readRecord);
      if (typeof found === 'string' || generation !== log.generation) continue;
      this.#startFrom(found);
      this.#hasState = true;
      break;
    }
    this.#isSeeking = false;
    if (this.#hasState) this.advance(0);
  }
}
