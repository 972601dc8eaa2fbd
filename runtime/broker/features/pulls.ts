import type { Classifier } from '../filter/selectors.ts';
import type { Pull } from '../model/client-calls.ts';
import { Refusal } from '../model/failure.ts';
import { quote } from '../model/names.ts';
import { subscriptionOf } from '../model/shard-state.ts';
import type { AcknowledgedQueue, AcknowledgedState, AppendedState } from '../model/shard-state.ts';
import type { Access } from './access.ts';
import type { Journal } from './journal.ts';
import { endReset, resetOf } from './offsets.ts';
import { findTopic } from './topics.ts';

/** A filter that has more than this many messages before it makes a scan. */
const MAX_FILTERED_READ = 256;

export function checkMayConsume(
  appended: AppendedState,
  acknowledged: AcknowledgedState,
  { topic, group }: Pick<Pull, 'topic' | 'group'>,
  access: Access,
): void {
  access.check(appended, 'subscribe', topic);
  access.checkReader(appended, group);
  if (!findTopic(acknowledged, topic).settings.isReadable)
    throw new Refusal('Forbidden', `the topic ${topic} is closed to consumers by its permission`);
  if (appended.groups.get(group)?.settings.canConsume === false)
    throw new Refusal('Forbidden', `an administrator has stopped the group ${quote(group)} from consuming`);
}

/** Tells whether a pull waits for a new message. */
export function shouldHold(journal: Journal, pull: Pull, queue: AcknowledgedQueue): boolean {
  return pull.offset === queue.length && pull.holdMs > 0 && resetOf(journal, pull) === undefined;
}

/** Tells whether a pull's offset lies outside its queue, or has been reset by an administrator. */
export function isMisplaced(journal: Journal, pull: Pull, queue: AcknowledgedQueue): boolean {
  return pull.offset < queue.first || pull.offset > queue.length || resetOf(journal, pull) !== undefined;
}

/** Returns the offset that an administrator has set, if any, and logs that the consumer hears of it. */
export function takeReset(journal: Journal, pull: Pull, access: Access): number | undefined {
  const reset = resetOf(journal, pull);
  endReset(journal, pull, access);
  return reset;
}

/** Where a misplaced pull goes on from. */
export function findPlace(
  state: AppendedState,
  pull: Pull,
  queue: AcknowledgedQueue,
  reset: number | undefined,
): number {
  const resumed = pull.offset > queue.length ? placeFromPastEnd(state, pull, queue) : pull.offset;
  return Math.min(Math.max(reset ?? resumed, queue.first), queue.length);
}

/**
 * RocketMQ sends such a reader to the end. That is right for one which chose its offset badly. One whose offset is
 * from another log has not seen this queue's messages, so it goes to its group's offset, or else to the start.
 */
function placeFromPastEnd(
  state: AppendedState,
  { group, topic, queueId, offset, filter }: Pull,
  queue: AcknowledgedQueue,
): number {
  const subscription = subscriptionOf(state, group, topic);
  // A push consumer names its filter in heartbeats, and has its offsets from brokers alone.
  const isPushConsumer = filter === undefined && subscription?.mode !== undefined;
  const isFromAnotherLog = state.topics.get(topic)?.isRemade || (isPushConsumer && offset > queue.length + 1);
  return subscription?.offsets[queueId] ?? (isFromAnotherLog ? queue.first : queue.length);
}

export function isFilterScan(
  { offset }: Pull,
  queue: AcknowledgedQueue,
  classifier: Classifier | undefined,
): boolean {
  return classifier !== undefined && queue.length - offset > MAX_FILTERED_READ;
}
