const MAX_SEGMENT_BYTES = 64 * 1024 * 1024;
const MIN_SEGMENT_BYTES = 16 * 1024;
/** The last few percent of a volume must hold a segment's live records while they are rewritten. */
const SEGMENTS_PER_VOLUME = 64;

export function segmentBytesFor(capacityBytes: number): number {
  return Math.max(MIN_SEGMENT_BYTES, Math.min(MAX_SEGMENT_BYTES, capacityBytes / SEGMENTS_PER_VOLUME));
}
