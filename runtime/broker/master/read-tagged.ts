import type { PopScan } from '../features/pops.ts';
import { maySkip } from '../features/pull-selection.ts';
import type { Classifier } from '../filter/selectors.ts';
import { splitRecords } from '../model/delivery.ts';
import type { LoggedRecord } from '../model/record.ts';
import type { ShardReader } from '../store/shard-store.ts';
import type { Admit } from './call-context.ts';

/**
 * Works like `readQueue`, but leaves a hole for each message that the classifier is sure to skip by its tag, and does
 * not read it.
 */
export async function readTagged(
  reader: ShardReader,
  { queue, range, maxRead }: PopScan,
  classifier: Classifier | undefined,
  admit: Admit,
): Promise<(LoggedRecord | undefined)[]> {
  if (!classifier?.shortTags) return reader.readQueue(queue, range, admit);
  const entries = await reader.entries(queue, range.from, range.maxCount);
  const indexes: number[] = [];
  let end = 0;
  for (let bytes = 0; end < entries.length && indexes.length < maxRead; end++) {
    if (maySkip(classifier, entries, end)) continue;
    const size = entries.size(end);
    if (((bytes += size) > range.maxBytes && indexes.length > 0) || !admit(size)) break;
    indexes.push(end);
  }
  const records = splitRecords(await reader.readChosen(queue, [{ from: range.from, entries, indexes }]));
  const found = Array.from<LoggedRecord | undefined>({ length: indexes[records.length] ?? end });
  for (const [at, record] of records.entries()) found[indexes[at]!] = record;
  return found;
}
