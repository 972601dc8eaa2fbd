import type { PurgePlan, Purged } from '../../control/message-commands.ts';
import {
  checkMayPurge,
  checkMeasured,
  countPurged,
  forgetSources,
  hasLiveTimers,
  logPurge,
} from '../features/purges.ts';
import type { PurgeCut } from '../features/purges.ts';
import { findPlannedTopic } from '../features/plans.ts';
import type { CallContext } from '../master/call-context.ts';
import type { LogJournal } from '../master/log-journal.ts';
import type { Retention } from '../master/retention.ts';
import { Refusal } from '../model/failure.ts';
import type { Params } from '../model/messages.ts';
import { groupOfTopic } from '../model/names.ts';
import type { AcknowledgedQueue, Topic } from '../model/shard-state.ts';
import type { ShardStore } from '../store/shard-store.ts';
import { findLiveTimers } from './topic-timers.ts';

const ENTRIES_PER_READ = 8192;
const NOTHING: PurgePlan = { topicId: -1, ends: [], timersBefore: 0, messages: 0, delayed: 0 };

interface Dependencies {
  readonly journal: LogJournal;
  readonly store: ShardStore;
  readonly retention: Retention;
}

export async function planPurge(
  { journal, store }: Dependencies,
  { topic: name }: Params<'planPurge'>,
  call: CallContext,
): Promise<PurgePlan | null> {
  const { state } = store;
  checkMayPurge(journal.state, name, call.access);
  const topic = state.topics.get(name);
  // A group has no such topic until it first fails on a message, and then there is nothing to delete.
  if (!topic) return state.groups.has(groupOfTopic(name) ?? '') ? NOTHING : null;
  checkMeasured(topic);
  const ends = topic.queues.map(({ length }) => length);
  const plan = {
    topicId: topic.id,
    ends,
    timersBefore: state.appliedOffset,
    messages: countPurged(state, topic, ends),
  };
  return { ...plan, delayed: await countDelayed(store, topic, plan.timersBefore, call) };
}

/** Deletes what a plan has counted, and resolves to how much of it was still there. */
export async function purge(
  { journal, store, retention }: Dependencies,
  request: Params<'purge'>,
  call: CallContext,
): Promise<Purged> {
  const { topicId, ends, timersBefore } = request;
  checkMayPurge(journal.state, request.topic, call.access);
  if (topicId === NOTHING.topicId) return { messages: 0, delayed: 0 };
  const stored = findPlannedTopic(store.state, request, ends);
  if (timersBefore > store.state.appliedOffset)
    throw new Refusal('Invalid', 'the plan is ahead of the log; plan again');
  const delayed = await countDelayed(store, stored, timersBefore, call);
  const messages = await retention.withoutSweeps(async () => {
    const topic = findPlannedTopic(journal.state, request, ends);
    checkMeasured(topic);
    const sizes = topic.queues.map(({ length, bytes }) => ({ length, bytes }));
    await journal.acknowledged();
    const cuts: PurgeCut[] = [];
    for (const [queueId, first] of ends.entries()) {
      const [queue, { length, bytes }] = [topic.queues[queueId]!, sizes[queueId]!];
      if (first <= queue.first) continue;
      // Only the shorter side is measured, so a purge never walks over more messages than it deletes.
      const isHead = first - queue.first < length - first;
      const sum = await sumSizes(
        store,
        stored.queues[queueId]!,
        isHead ? [queue.first, first] : [first, length],
        call,
      );
      cuts.push({ queue, first, bytes: isHead ? Math.min(bytes, sum) : Math.max(0, bytes - sum) });
    }
    const purged = countPurged(journal.state, findPlannedTopic(journal.state, request, ends), ends);
    logPurge(journal, topic, cuts, request);
    return purged;
  });
  // Consumers can read the messages until the purge is acknowledged, so the topic stays closed until then.
  await journal.acknowledged();
  forgetSources(journal, topicId);
  await journal.acknowledged();
  return { messages, delayed };
}

/** Counts the delayed messages that still wait, of those that were stored before a log offset. */
async function countDelayed(
  store: ShardStore,
  topic: Topic<'Acknowledged'>,
  before: number,
  call: CallContext,
): Promise<number> {
  if (!hasLiveTimers(topic)) return 0;
  // The topic's usage also counts later timers, and those of an earlier purge until they come due.
  const isExact = !topic.timersPurgedBefore && (topic.lastTimerId ?? 0) < before;
  const live = isExact ? undefined : await call.read('Scan', () => findLiveTimers(store, topic));
  return live?.filter(({ id }) => id < before).length ?? topic.usage.timers;
}

async function sumSizes(
  { reader }: ShardStore,
  queue: AcknowledgedQueue,
  [from, end]: readonly [number, number],
  call: CallContext,
): Promise<number> {
  let bytes = 0;
  for (let offset = from; offset < end;) {
    const entries = await call.read('Scan', () =>
      reader.entries(queue, offset, Math.min(ENTRIES_PER_READ, end - offset)),
    );
    if (entries.length === 0)
      throw new Refusal('Unavailable', 'the topic has changed during the purge; try again');
    for (let at = 0; at < entries.length; at++) bytes += entries.size(at);
    offset += entries.length;
  }
  return bytes;
}
