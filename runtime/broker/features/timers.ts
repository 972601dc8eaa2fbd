import type { Deferral, Message, Placement } from '../model/message-record.ts';
import { Property, findProperty, withOptionalProperties } from '../model/properties.ts';
import { RecordType } from '../model/record.ts';
import type { AppendedQueue, ShardState } from '../model/shard-state.ts';
import type { Timer } from '../model/timer.ts';
import { readDueMs } from './deferral.ts';
import type { Journal } from './journal.ts';
import { MAJORITY_PATIENCE_MS, PATIENCE_MS } from './shard-time.ts';

/** The shard's time may have been behind for this long before it steps forwards. */
const LONGEST_DOUBT_MS = PATIENCE_MS + MAJORITY_PATIENCE_MS;

/** Stores a message that joins its queue at `dueMs`. Returns the timer's id, which is its log offset. */
export function addTimer(
  journal: Journal,
  message: Message,
  queue: AppendedQueue,
  dueMs: number,
  nowMs: number,
): number {
  const { lastTimer, timerShiftMs = 0 } = journal.state;
  // A timer that sorted before the last one delivered would count as delivered.
  const deferral = { dueMs: Math.max(dueMs + timerShiftMs, lastTimer.dueMs) };
  return journal.append(RecordType.timer, message, queue, nowMs, deferral).offset;
}

/** Turns the time that a timer is filed under into the shard's time. */
export function dueTimeOf({ timerShiftMs = 0 }: ShardState, { dueMs }: Deferral): number {
  return dueMs - timerShiftMs;
}

/** Puts the earliest pending timer's message in its queue. Returns false if it has to wait on, or if it is purged or gone. */
export function releaseTimer(
  journal: Journal,
  timer: Deferral & { readonly topicId: number },
  message: (Message & Placement) | undefined,
  nowMs: number,
): boolean {
  const { state } = journal;
  const { id, dueMs, topicId } = timer;
  const topic = message && state.topicsById.get(message.topicId);
  const queue = message && topic?.queues[message.queueId];
  if (message && topic && queue && id >= (topic.timersPurgedBefore ?? 0)) {
    const askedMs = askedTimeOf(state, message, nowMs);
    if (askedMs <= nowMs) {
      const properties = releasedProperties(message, topic.name, dueTimeOf(state, timer), nowMs);
      journal.append(RecordType.released, { ...message, properties }, queue, nowMs, { id, dueMs });
      return true;
    }
    addTimer(journal, message, queue, askedMs, message.storedAtMs);
  }
  journal.record({ kind: 'timerDropped', id, dueMs, topicId });
  return false;
}

/** Takes timers that have been released or dropped off their topics' usage. */
export function logEndedTimers(journal: Journal, timers: readonly Timer[]): void {
  for (const [topicId, ended] of Map.groupBy(timers, (timer) => timer.topicId))
    if (journal.state.topicsById.get(topicId)?.usage.timers)
      journal.record({ kind: 'timersEnded', topicId, bytes: ended.reduce((sum, { size }) => sum + size, 0) });
}

/**
 * After a step of the shard's time, a timer may be filed too early, so its message has the last word. A step back leaves
 * every timer what was left of its wait, which is too little for one that named a time. A step forwards takes its length
 * off every wait, which is wrong for a delay that was set while the shard's time was behind.
 */
function askedTimeOf(
  state: ShardState,
  { properties, storedAtMs }: Message & Placement,
  nowMs: number,
): number {
  if (!state.timerShiftMs && !state.stepForwards) return nowMs;
  return readDueMs(properties, startOfDelay(state, storedAtMs, nowMs)) ?? nowMs;
}

function startOfDelay({ stepForwards }: ShardState, storedAtMs: number, nowMs: number): number {
  // A delay that was set in what is now the future has run.
  if (storedAtMs > nowMs) return -Infinity;
  if (!stepForwards) return storedAtMs;
  const { fromMs, stepMs } = stepForwards;
  return storedAtMs <= fromMs && storedAtMs > fromMs - LONGEST_DOUBT_MS ? storedAtMs + stepMs : storedAtMs;
}

/** Adds the properties that RocketMQ gives a delayed message. */
function releasedProperties(
  { properties, queueId, storedAtMs }: Message & Placement,
  topic: string,
  dueMs: number,
  nowMs: number,
): string {
  const hasLevel = Number(findProperty(properties, Property.delayLevel)) > 0;
  return withOptionalProperties(properties, {
    [Property.realTopic]: topic,
    [Property.realQueueId]: String(queueId),
    ...(!hasLevel && {
      [Property.timerDueMs]: String(dueMs),
      [Property.timerStoredMs]: String(storedAtMs),
      [Property.timerReleasedMs]: String(nowMs),
    }),
  });
}
