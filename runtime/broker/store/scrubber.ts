import type { Indexes } from '../index/indexes.ts';
import { SegmentIndex } from '../index/segment-index.ts';
import type { Log } from '../storage/log.ts';
import { RecordType, recordType, visitRecords } from '../model/record.ts';
import { findSoundRecord } from '../storage/recovery.ts';
import { isLost } from '../storage/repairs.ts';
import type { Repairs } from '../storage/repairs.ts';
import { readSegmentRecord } from '../model/segment-record.ts';
import type { Segment, AcknowledgedState } from '../model/shard-state.ts';

const PASS_INTERVAL_MS = 3_600_000;

interface Source {
  readonly log: Log;
  readonly repairs: Repairs;
}

/** Reads the stored log again, a little at a time, so that damage is met while the peers still have sound copies. */
export class Scrubber {
  readonly #parts: Source & { readonly indexes: Indexes };
  #offset = 0;
  #passEnd = 0;
  #passedAtMs = -Infinity;

  constructor(parts: Source & { readonly indexes: Indexes }) {
    this.#parts = parts;
  }

  async step({ segments, appliedOffset }: AcknowledgedState): Promise<void> {
    const { indexes, repairs } = this.#parts;
    await repairs.retry();
    if (
      this.#offset >= this.#passEnd &&
      appliedOffset > 0 &&
      performance.now() - this.#passedAtMs > PASS_INTERVAL_MS
    )
      [this.#offset, this.#passEnd, this.#passedAtMs] = [0, appliedOffset, performance.now()];
    this.#passEnd = Math.min(this.#passEnd, appliedOffset);
    const segment = segments.find(({ seal }) => (seal?.end ?? Infinity) > this.#offset)!;
    const from = Math.max(this.#offset, segment.offset);
    const end = segment.seal?.end ?? this.#passEnd;
    this.#offset = from >= this.#passEnd ? from : (await readPassingLosses(this.#parts, from, end)).next;
    if (segment.seal && this.#offset === end) await indexes.check(segment);
  }
}

export async function rebuildIndex(source: Source, { offset, seal }: Segment): Promise<SegmentIndex> {
  let index = new SegmentIndex(offset, []);
  for (let from = offset; from < seal!.end;) {
    const { records, next } = await readPassingLosses(source, from, seal!.end);
    visitRecords(records, from, (bytes, position, at) => {
      if (recordType(bytes, position) !== RecordType.segment) index.add(bytes, position, at);
      else index = new SegmentIndex(offset, readSegmentRecord(bytes, position).lengths);
    });
    from = next;
  }
  return index;
}

/** Reads some records, or none if the first is lost for good. */
async function readPassingLosses(
  { log, repairs }: Source,
  from: number,
  to: number,
): Promise<{ records: Buffer; next: number }> {
  try {
    const records = await repairs.readRecords(from, to);
    return { records, next: from + records.length };
  } catch (error) {
    if (!isLost(error)) throw error;
    return { records: Buffer.alloc(0), next: await findSoundRecord(log, from + 1, to) };
  }
}
