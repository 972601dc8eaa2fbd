// The other replicas, as the store meets them. They have what the model has.
import type { EpochStart } from '../../../runtime/broker/model/log-history.ts';
import { RecordType, recordType, visitRecords } from '../../../runtime/broker/model/record.ts';
import { meetingPoint } from '../../../runtime/broker/replication/epochs.ts';
import type { Log } from '../../../runtime/broker/storage/log.ts';
import type { Copies } from '../../../runtime/broker/storage/repairs.ts';
import { toFrames } from '../../../runtime/broker/storage/sorted-file.ts';
import type { Page, PageRequest } from '../../../runtime/broker/store/pages.ts';
import type { World } from './world.ts';

/** A master keeps at most this much of its log whole. */
const MAX_WHOLE_BYTES = 128 * 1024;

export class Peer implements Copies {
  readonly isComplete = true;
  readonly #world: World;
  readonly #sleep: (ms: number) => Promise<void>;

  constructor(world: World, sleep: (ms: number) => Promise<void>) {
    this.#world = world;
    this.#sleep = sleep;
  }

  /** Says where a log goes on, as a master does whose own log may begin at its last snapshot. */
  meet(log: Log) {
    const { model, random } = this.#world;
    const [epochs, snapshotStarts]: [EpochStart[], number[]] = [[], []];
    let segmentStart = 0;
    for (const { epoch, end, bytes } of model.entries) {
      visitRecords(bytes, end - bytes.length, (_, at, offset) => {
        const type = recordType(bytes, at);
        if (type === RecordType.epoch) epochs.push({ epoch, offset, incarnation: 'run' });
        if (type === RecordType.segment) segmentStart = offset;
        if (type === RecordType.snapshot) snapshotStarts[0] = segmentStart;
      });
    }
    const { end } = model;
    const hasFreed = end - model.findCommonEnd(log) > MAX_WHOLE_BYTES || random.chance(0.5);
    const start = hasFreed ? (snapshotStarts[0] ?? 0) : 0;
    return meetingPoint(
      { epochs, start, end, durableEnd: end, snapshotStarts, awaitsBackfill: false },
      { epochs: log.epochs, start: log.start, end: log.end, lacksState: log.defect === 'NoState' },
      { isNeeded: true, replicatedOffset: end, forcedEpoch: 0 },
    );
  }

  async *fetch(offset: number) {
    await this.#sleep(1);
    yield offset < this.#world.model.end
      ? this.#world.model.bytesFrom(offset).subarray(0, 64 * 1024)
      : Buffer.alloc(0);
  }

  /** Each of the peer's files is about as large as a segment, and comes in one page. */
  readonly page = async ({ start, end: wantedEnd, takesSegment }: PageRequest): Promise<Page> => {
    const { model, random } = this.#world;
    await this.#sleep(1);
    const segmentEnd = takesSegment ? this.#findSegmentEnd(start) : undefined;
    if (segmentEnd !== undefined && random.chance(0.5)) {
      const end = Math.min(segmentEnd, wantedEnd);
      return {
        outcome: 'whole',
        end,
        frames: model.bytesFrom(start).subarray(0, end - start),
        isSegment: true,
      };
    }
    const messages = model.findNeeded().filter(({ offset }) => offset >= start && offset < wantedEnd);
    let leftBytes = random.between(8, 24) * 1024;
    const end = messages.find(({ size }, at) => (leftBytes -= size) < 0 && at > 0)?.offset ?? wantedEnd;
    const records = messages
      .filter(({ offset }) => offset < end)
      .map(({ offset, size }) => ({ offset, bytes: model.recordAt(offset, size) }));
    return { outcome: 'whole', end, frames: toFrames(records) };
  };

  /** Returns nothing unless a segment begins at `start`. */
  #findSegmentEnd(start: number) {
    const starts = [0];
    visitRecords(this.#world.model.bytesFrom(0), 0, (bytes, at, offset) => {
      if (recordType(bytes, at) === RecordType.segment) starts.push(offset);
    });
    return starts.includes(start) ? starts.find((next) => next > start) : undefined;
  }
}
