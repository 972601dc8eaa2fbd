import type { Log } from '../storage/log.ts';
import { DamagedLogError, inspectRecord } from '../storage/record.ts';
import type { Extent, LoggedRecord } from '../storage/record.ts';

/** Records this close together come in one read: skipping the bytes between them costs more than reading them. */
const MAX_GAP_BYTES = 32 * 1024;
const MAX_SPAN_BYTES = 1024 * 1024;

interface Span {
  readonly from: number;
  to: number;
  readonly extents: Extent[];
}

/** Reads records in order, up to the first damaged one. If that is the first of all, it throws. */
export async function readExtents(log: Log, extents: readonly Extent[]): Promise<LoggedRecord[]> {
  const records: LoggedRecord[] = [];
  for (const span of groupNeighbours(extents)) {
    // Records in memory were checked when they got there.
    const cold = log.cached(span.from, span.from) ? undefined : await log.read(span.from, span.to);
    for (const { offset, size } of span.extents) {
      const bytes =
        cold?.subarray(offset - span.from, offset - span.from + size) ??
        log.cached(offset, offset + size)?.[0];
      if (bytes && (!cold || inspectRecord(bytes, 0, offset) === 'sound')) records.push({ offset, bytes });
      else if (records.length > 0) return records;
      else throw new DamagedLogError(offset);
    }
  }
  return records;
}

/** The first is taken whatever its size. */
export function takeUpTo<Sized extends Extent>(extents: readonly Sized[], maxBytes: number): Sized[] {
  let total = 0;
  return extents.filter((extent, at) => (total += extent.size) <= maxBytes || at === 0);
}

function groupNeighbours(extents: readonly Extent[]): Span[] {
  const spans: Span[] = [];
  for (const extent of extents) {
    const span = spans.at(-1);
    const to = extent.offset + extent.size;
    const gap = extent.offset - (span?.to ?? Infinity);
    if (span && gap >= 0 && gap <= MAX_GAP_BYTES && to - span.from <= MAX_SPAN_BYTES) {
      span.extents.push(extent);
      span.to = to;
    } else {
      spans.push({ from: extent.offset, to, extents: [extent] });
    }
  }
  return spans;
}
