import type { PurgeTarget } from '../../control/message-commands.ts';
import { Refusal } from '../model/failure.ts';
import { REDRIVE_GROUP, deadLetterTopic, groupOfTopic, quote } from '../model/names.ts';
import { AT_START, countUnconsumed, ownersPlace } from '../model/progress.ts';
import { subscriptionOf } from '../model/shard-state.ts';
import type { AppendedQueue, ShardState, Topic } from '../model/shard-state.ts';
import type { Access } from './access.ts';
import type { Journal } from './journal.ts';

/** The messages of a queue before `first` are to go, and their records take `bytes`. */
export interface PurgeCut {
  readonly queue: AppendedQueue;
  readonly first: number;
  readonly bytes: number;
}

/** A group's owner needs no right to what an earlier user of the name left there, since that is what shuts it out. */
export function checkMayPurge(state: ShardState, topic: string, access: Access): void {
  const group = groupOfTopic(topic);
  if (group !== undefined && access.ownsGroup(group)) access.checkGroupOwner(state, group);
  else access.check(state, 'administer', topic);
}

/** Counts the messages before `ends`. Dead letters that have been redriven are kept too, but count nowhere. */
export function countPurged(state: ShardState, { name, queues }: Topic, ends: readonly number[]): number {
  const place = name === deadLetterTopic(groupOfTopic(name) ?? '') ? ownersPlace(state, name) : AT_START;
  return queues.reduce((sum, queue) => sum + countUnconsumed(place, queue, ends[queue.queueId] ?? 0), 0);
}

/** Tells whether some of a topic's pending timers may still be delivered. */
export function hasLiveTimers({ usage, lastTimerId = 0, timersPurgedBefore = 0 }: Topic): boolean {
  return usage.timers > 0 && lastTimerId >= timersPurgedBefore;
}

export function checkMeasured({ name, isUnmeasured }: Topic): void {
  if (isUnmeasured)
    throw new Refusal(
      'Unavailable',
      `the topic ${quote(name)} is still being measured after an upgrade; try again soon`,
    );
}

/** A purge is an expiry in which nothing counts as unread. It needs no room, since it is what frees a full disk. */
export function logPurge(
  journal: Journal,
  topic: Topic<'Appended'>,
  cuts: readonly PurgeCut[],
  { timersBefore }: PurgeTarget,
): void {
  const { state } = journal;
  if (cuts.length > 0)
    journal.record({
      kind: 'expired',
      topicId: topic.id,
      queues: cuts.map(({ queue, first, bytes }) => [queue.queueId, first, bytes]),
      range: { start: 0, end: state.appliedOffset },
    });
  if (hasLiveTimers(topic) && timersBefore > (topic.timersPurgedBefore ?? 0))
    journal.record({ kind: 'timersPurged', topicId: topic.id, before: timersBefore });
  const { redriven, offsets } = subscriptionOf(state, REDRIVE_GROUP, topic.name) ?? {};
  if (redriven) {
    const moved = { 0: Math.max(offsets?.[0] ?? 0, topic.queues[0]!.first) };
    journal.record({ kind: 'subscription', group: REDRIVE_GROUP, topic: topic.name, offsets: moved });
  }
}

/** Opens a retry or dead-letter topic to its group again, if it has nothing left of the topics that closed it. */
export function forgetSources(journal: Journal, topicId: number): void {
  const topic = journal.state.topicsById.get(topicId);
  if (topic?.sources && topic.usage.records === topic.usage.timers && !hasLiveTimers(topic))
    journal.record({ kind: 'source', topic: topic.name, source: null });
}
