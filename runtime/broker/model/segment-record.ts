import type { EpochStart } from './log-history.ts';
import { recordText } from './record.ts';

/** Each entry has the id of a topic that has had messages, and then how many each of its queues has had. */
export type QueueLengths = readonly (readonly [topicId: number, ...lengths: number[]])[];

/** This record begins every segment but the first. With it, a segment needs nothing from the segments before it. */
export interface SegmentRecord {
  readonly atMs: number;
  readonly epoch: EpochStart;
  readonly lengths: QueueLengths;
}

export function readSegmentRecord(bytes: Buffer, position: number): SegmentRecord {
  return JSON.parse(recordText(bytes, position)) as SegmentRecord;
}

export function* eachLength(
  lengths: QueueLengths,
): Generator<[topicId: number, queueId: number, length: number]> {
  for (const [topicId, ...ofQueues] of lengths)
    for (const [queueId, length] of ofQueues.entries()) if (length > 0) yield [topicId, queueId, length];
}
