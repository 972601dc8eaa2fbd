import type { LoggedRecord } from '../model/record.ts';
import type { AcknowledgedQueue } from '../model/shard-state.ts';
import type { ShardStore } from '../store/shard-store.ts';

export function bytesOf(records: readonly (LoggedRecord | undefined)[]): number {
  return records.reduce((sum, record) => sum + (record?.bytes.length ?? 0), 0);
}

/**
 * Reads the messages at the first of these offsets, up to about `limitBytes`, and neighbours together. One that the queue
 * does not hold is undefined.
 */
export async function readAt(
  { reader }: ShardStore,
  queue: AcknowledgedQueue,
  offsets: readonly number[],
  limitBytes: number,
): Promise<(LoggedRecord | undefined)[]> {
  const records: (LoggedRecord | undefined)[] = [];
  for (let maxBytes = limitBytes; maxBytes > 0 && records.length < offsets.length;) {
    const from = offsets[records.length]!;
    let maxCount = 1;
    while (offsets[records.length + maxCount] === from + maxCount) maxCount++;
    const run = await reader.readQueue(queue, { from, maxCount, maxBytes });
    records.push(...(run.length > 0 ? run : [undefined]));
    maxBytes -= bytesOf(run);
  }
  return records;
}
