import type { EpochStart } from './log-history.ts';
import { recordText } from './record.ts';

/** This record begins every segment but the first. */
export interface SegmentRecord {
  readonly atMs: number;
  readonly epoch: EpochStart;
  /** Format 1 has neither of these fields. */
  readonly format?: number;
  readonly hasSnapshot?: boolean;
}

export function readSegmentRecord(bytes: Buffer, position: number): SegmentRecord {
  return JSON.parse(recordText(bytes, position)) as SegmentRecord;
}
