import type { Log } from '../storage/log.ts';
import { DamagedLogError, inspectRecord } from '../model/record.ts';
import type { Extent, LoggedRecord } from '../model/record.ts';

/**
 * Records this close together come in one read, because skipping the bytes between them costs more than reading them.
 */
const MAX_GAP_BYTES = 32 * 1024;
const MAX_SPAN_BYTES = 1024 * 1024;
/** If a span has this many wanted records, those between them are likely to be wanted soon. */
const MIN_TO_CACHE = 8;

interface Span {
  readonly from: number;
  to: number;
  readonly extents: Extent[];
}

/**
 * Reads records in order, up to the first damaged one. If that is the first of all, it throws. They lie end to end in
 * one new buffer.
 */
export async function readExtents(log: Log, extents: readonly Extent[]): Promise<LoggedRecord[]> {
  const all = Buffer.allocUnsafe(extents.reduce((sum, { size }) => sum + size, 0));
  const records: LoggedRecord[] = [];
  let filled = 0;
  for (const span of groupNeighbours(extents)) {
    let rest: { readonly from: number; readonly bytes: Buffer } | undefined;
    for (const { offset, size } of span.extents) {
      const bytes = all.subarray(filled, (filled += size));
      // Records in the log's tail were checked when they got there.
      if (log.copyCached(offset, bytes)) {
        records.push({ offset, bytes });
        continue;
      }
      // A block may have failed for a page that is not this record's, so only a read of its own shows damage.
      let isRead = !rest && log.blocks.copy(offset, bytes) && isSound(bytes, offset);
      if (!isRead && !rest && span.extents.length >= MIN_TO_CACHE) {
        await log.loadBlocks(offset, offset + size);
        isRead = log.blocks.copy(offset, bytes) && isSound(bytes, offset);
      }
      if (!isRead) {
        const into = offset + size === span.to ? bytes : undefined;
        rest ??= { from: offset, bytes: await log.read(offset, span.to, into) };
        rest.bytes.copy(bytes, 0, offset - rest.from);
        if (!isSound(bytes, offset)) return stopAtDamage(records, offset);
      }
      records.push({ offset, bytes });
    }
  }
  return records;
}

function isSound(record: Buffer, offset: number): boolean {
  return inspectRecord(record, 0, offset) === 'sound';
}

function stopAtDamage(before: LoggedRecord[], offset: number): LoggedRecord[] {
  if (before.length === 0) throw new DamagedLogError(offset);
  return before;
}

/** Returns the first extents that fit the limit. The very first is taken whatever its size. */
export function takeUpTo<Sized extends Extent>(extents: readonly Sized[], maxBytes: number): Sized[] {
  let total = 0;
  return extents.filter((extent, at) => (total += extent.size) <= maxBytes || at === 0);
}

export function groupNeighbours(extents: readonly Extent[]): Span[] {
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
