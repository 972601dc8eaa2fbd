import { compareDeferrals } from '../model/message-record.ts';
import type { Deferral } from '../model/message-record.ts';
import type { Topic } from '../model/shard-state.ts';
import type { ShardStore } from '../store/shard-store.ts';
import type { IndexLookups } from './index-lookups.ts';
import type { LogJournal } from './log-journal.ts';

const ENTRIES_PER_READ = 16_384;

/** Logs the sizes of the messages that a topic has from a log of format 1. Nothing of it may expire meanwhile. */
export async function measureTopic(
  journal: LogJournal,
  lookups: IndexLookups,
  { id: topicId, queues }: Topic<'Appended'>,
): Promise<void> {
  const known = queues.map((queue) => ({ queue, end: queue.length, countedBytes: queue.bytes }));
  await journal.acknowledged();
  const missing: [queueId: number, bytes: number][] = [];
  let largestBytes = 0;
  for (const { queue, end, countedBytes } of known) {
    let bytes = 0;
    for (let from = queue.first; from < end;) {
      const entries = await lookups.find({ queue, from, maxCount: Math.min(ENTRIES_PER_READ, end - from) });
      if (!entries?.length) break;
      for (let at = 0; at < entries.length; at++, from++) {
        bytes += entries.size(at);
        largestBytes = Math.max(largestBytes, entries.size(at));
      }
    }
    if (bytes > countedBytes) missing.push([queue.queueId, bytes - countedBytes]);
  }
  journal.record({ kind: 'measured', topicId, queues: missing, largestBytes });
}

/** Logs how many timers each topic has from a log of format 1. None may be delivered meanwhile. */
export async function measureTimers(journal: LogJournal, { reader }: ShardStore): Promise<void> {
  const { appliedOffset, lastTimer, topicsById } = journal.state;
  const missing = new Map(
    topicsById
      .values()
      .map(({ id, usage }) => [id, { timers: -usage.timers, bytes: -usage.timerBytes, largestBytes: 0 }]),
  );
  await journal.acknowledged();
  let last: Deferral = lastTimer;
  for (let timers; (timers = await reader.earliestTimers(last, ENTRIES_PER_READ)).length > 0;) {
    for (const timer of timers) {
      // Format 1 has copies of timers.
      const counts =
        compareDeferrals(timer, last) > 0 && timer.id < appliedOffset && missing.get(timer.topicId);
      last = timer;
      if (!counts) continue;
      counts.timers++;
      counts.bytes += timer.size;
      counts.largestBytes = Math.max(counts.largestBytes, timer.size);
    }
  }
  const topics = [...missing].flatMap(([topicId, counts]) =>
    counts.timers > 0 ? { topicId, ...counts } : [],
  );
  journal.record({ kind: 'timersMeasured', topics });
}
