import type { Measurement, TimerMeasurement } from '../model/changes.ts';
import type { Deferral } from '../model/message-record.ts';
import type { Extent } from '../model/record.ts';
import type { ShardState, Topic, Usage } from '../model/shard-state.ts';

export function emptyUsage(): Usage {
  return { records: 0, bytes: 0, timers: 0, timerBytes: 0, largestBytes: 0 };
}

export function countRecord(state: ShardState, { usage }: Topic, size: number): void {
  usage.records++;
  usage.bytes += size;
  noteSize(state, usage, size);
}

function noteSize(state: ShardState, usage: Usage, size: number): void {
  if (size <= usage.largestBytes) return;
  usage.largestBytes = size;
  state.largestBytes = Math.max(state.largestBytes, size);
}

export function discountRecords(state: ShardState, { usage }: Topic, records: number, bytes: number): void {
  usage.records -= records;
  usage.bytes -= bytes;
  if (usage.records === 0) forgetLargest(state, usage);
}

export function countTimer(state: ShardState, topicId: number, { offset, size }: Extent): void {
  const topic = state.topicsById.get(topicId);
  state.pendingTimers++;
  if (!topic) return;
  countRecord(state, topic, size);
  topic.usage.timers++;
  topic.usage.timerBytes += size;
  // A checkpoint of format 1 lacks this, and all members must have the same state.
  if (state.format > 1) topic.lastTimerId = offset;
}

/** Format 1 does not name the topic of a timer that it drops. */
export function endTimer(state: ShardState, { id, dueMs }: Deferral, topicId: number | undefined): void {
  state.lastTimer = { id, dueMs };
  const topic = state.topicsById.get(topicId ?? -1);
  // A topic's timers stopped counting when it was deleted.
  if (topic || topicId === undefined) state.pendingTimers--;
  if (topic) changeTimers(state, topic, -1, 0);
}

export function endTimerBytes(state: ShardState, topicId: number, bytes: number): void {
  const topic = state.topicsById.get(topicId);
  if (topic) changeTimers(state, topic, 0, -bytes);
}

export function endPrepared(state: ShardState, id: number): void {
  const prepared = state.preparedMessages.get(id);
  const topic = prepared && state.topicsById.get(prepared.topicId);
  state.preparedMessages.delete(id);
  if (topic) discountRecords(state, topic, 1, prepared.size);
}

export function discountTopic(state: ShardState, { usage }: Topic): void {
  // A master of format 1 drops a deleted topic's timers one by one, as they come due.
  if (state.format > 1) state.pendingTimers -= usage.timers;
  forgetLargest(state, usage);
}

/**
 * A checkpoint of format 1 has no sizes, so what a member knows of them depends on where it began to apply the log. All
 * members forget them at the same record, and the master then measures them.
 */
export function forgetSizes(state: ShardState): void {
  state.largestBytes = 0;
  if (state.pendingTimers > 0) state.hasUnmeasuredTimers = true;
  for (const topic of state.topics.values()) {
    const records = topic.queues.reduce((sum, { first, length }) => sum + length - first, 0);
    Object.assign(topic.usage, emptyUsage(), { records });
    for (const queue of topic.queues) queue.bytes = 0;
    if (records > 0) topic.isUnmeasured = true;
  }
  for (const { topicId, size } of state.preparedMessages.values()) {
    const topic = state.topicsById.get(topicId);
    if (topic) countRecord(state, topic, size);
  }
}

export function applyMeasurement(state: ShardState, { topicId, queues, largestBytes }: Measurement): void {
  const topic = state.topicsById.get(topicId);
  if (!topic) return;
  for (const [queueId, bytes] of queues) {
    topic.queues[queueId]!.bytes += bytes;
    topic.usage.bytes += bytes;
  }
  noteSize(state, topic.usage, largestBytes);
  topic.isUnmeasured = undefined;
}

export function applyTimerMeasurement(state: ShardState, { topics }: TimerMeasurement): void {
  state.hasUnmeasuredTimers = undefined;
  for (const { topicId, timers, bytes, largestBytes } of topics) {
    const topic = state.topicsById.get(topicId);
    if (!topic) continue;
    changeTimers(state, topic, timers, bytes);
    noteSize(state, topic.usage, largestBytes);
  }
  state.pendingTimers = state.topics.values().reduce((sum, { usage }) => sum + usage.timers, 0);
}

function changeTimers(state: ShardState, topic: Topic, timers: number, bytes: number): void {
  const { usage } = topic;
  usage.timers += timers;
  // A change of master can lose the sizes of the last timers that were released, so the last timer takes all that is left.
  const change = usage.timers === 0 ? -usage.timerBytes : bytes;
  usage.timerBytes += change;
  discountRecords(state, topic, -timers, -change);
}

function forgetLargest(state: ShardState, usage: Usage): void {
  const wasLargest = usage.largestBytes === state.largestBytes;
  usage.largestBytes = 0;
  if (wasLargest)
    state.largestBytes = state.topics.values().reduce((most, it) => Math.max(most, it.usage.largestBytes), 0);
}
