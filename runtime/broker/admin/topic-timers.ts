import type { Deferral } from '../model/message-record.ts';
import type { Topic } from '../model/shard-state.ts';
import type { Timer } from '../model/timer.ts';
import type { ShardStore } from '../store/shard-store.ts';

const TIMERS_PER_READ = 8192;
/** The index has all topics' timers in one order, so a search may pass many before it has found one topic's. */
const MAX_READS = 64;

/** Finds the pending timers of a topic that no purge has ended. It returns undefined if it has to give up. */
export async function findLiveTimers(
  { state, reader }: ShardStore,
  { id, usage, timersPurgedBefore = 0 }: Topic<'Acknowledged'>,
): Promise<Timer[] | undefined> {
  const { timers: count } = usage;
  const found: Timer[] = [];
  let after: Deferral | undefined = state.lastTimer;
  for (let reads = 0; after && found.length < count; reads++) {
    if (reads === MAX_READS) return undefined;
    const timers: Timer[] = await reader.earliestTimers(after, TIMERS_PER_READ);
    found.push(...timers.filter(({ topicId }) => topicId === id));
    after = timers[TIMERS_PER_READ - 1];
  }
  return found.filter((timer) => timer.id >= timersPurgedBefore);
}
