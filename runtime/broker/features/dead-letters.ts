import { DeadLetterProperty, boundError } from '../../control/dead-letters.ts';
import type { TryFailure } from '../../control/dead-letters.ts';
import type { SubscriptionChange } from '../model/changes.ts';
import { Refusal } from '../model/failure.ts';
import { copyMessage, messageQueueOffset, readMessage } from '../model/message-record.ts';
import type { Message } from '../model/message-record.ts';
import type { Result } from '../model/messages.ts';
import { REDRIVE_GROUP, deadLetterTopic, groupOfTopic, isInternalGroup, retryTopic } from '../model/names.ts';
import { hasOffset, toOffsetSet } from '../model/offset-set.ts';
import { countUnconsumed, ownersPlace } from '../model/progress.ts';
import { Property, findProperty, withOptionalProperties, withProperties } from '../model/properties.ts';
import { RecordType } from '../model/record.ts';
import type { LoggedRecord } from '../model/record.ts';
import { OFFSET_BYTES, isShared } from '../model/shard-state.ts';
import type { ShardState } from '../model/shard-state.ts';
import type { Access } from './access.ts';
import type { Journal } from './journal.ts';
import { ensureCopyTopic, ensureTopic } from './topics.ts';

const NO_REASON = { [DeadLetterProperty.reason]: undefined, [DeadLetterProperty.error]: undefined };

/** This keeps count of what tenants store, which copies of messages are a part of. */
export interface TenantRoom {
  describeFullTenant(topic: string): string | undefined;
  noteStored(topic: string, bytes: number): void;
}

interface FailedMessage {
  readonly message: Message;
  readonly source: string | undefined;
  /** Left out, the consumer has given the message up without saying why. */
  readonly failure?: TryFailure;
}

/** Returns the topic that a message was first sent to, if the shard knows it. */
export function sourceOf(state: ShardState, topic: string, properties: string): string | undefined {
  if (groupOfTopic(topic) === undefined) return topic;
  const first = findProperty(properties, Property.retryTopic) ?? '';
  const isKnown = state.topics.has(first) || state.topics.get(topic)?.sources?.includes(first);
  return isKnown && groupOfTopic(first) === undefined ? first : undefined;
}

/**
 * Refuses a retry or a dead letter that the disk has no room for. The last room is kept for a message that no group is
 * behind, since its queue cannot be freed until it has moved.
 */
export function checkRoomToMove(journal: Journal, topic: string, record: Buffer): void {
  if (!journal.findNoRoom('move', record.length)) return;
  const { queueId, queueOffset } = readMessage(record, 0);
  const first = journal.state.topics.get(topic)?.queues[queueId]?.first ?? 0;
  const isAnyBehind = journal.state.groups.values().some(({ name, subscriptions }) => {
    const subscription = isInternalGroup(name) ? undefined : subscriptions.get(topic);
    return (
      subscription &&
      isShared(subscription) &&
      Math.max(first, subscription.offsets[queueId] ?? 0) < queueOffset
    );
  });
  journal.checkRoom(isAnyBehind ? 'move' : 'unblock', record.length);
}

export function checkTenantRoom(room: TenantRoom, topic: string): void {
  const cause = room.describeFullTenant(topic);
  if (cause) throw new Refusal('Unavailable', cause);
}

/** Appends a message to the group's dead letters, and returns its log offset. */
export function deadLetter(
  journal: Journal,
  group: string,
  { message, source, failure = { reason: 'GaveUp' } }: FailedMessage,
  nowMs: number,
): number {
  const { queues } = ensureCopyTopic(journal, deadLetterTopic(group), source);
  const plain = withProperties(message.properties, {
    ...NO_REASON,
    // These properties describe the message's last delay, which is over.
    [Property.delayLevel]: undefined,
    [Property.realTopic]: undefined,
    [Property.realQueueId]: undefined,
  });
  const properties = withOptionalProperties(
    withOptionalProperties(plain, { [DeadLetterProperty.reason]: failure.reason }),
    { [DeadLetterProperty.error]: failure.error && boundError(failure.error) },
  );
  return journal.append(RecordType.message, { ...message, properties }, queues[0]!, nowMs).offset;
}

export function checkMayRedrive(state: ShardState, group: string, access: Access): void {
  access.checkGroupOwner(state, group);
  access.check(state, 'subscribe', deadLetterTopic(group));
}

/** No dead letter before this queue offset waits to be redriven. */
export function firstWaiting(state: ShardState, group: string): number {
  const topic = deadLetterTopic(group);
  return Math.max(state.topics.get(topic)?.queues[0]!.first ?? 0, ownersPlace(state, topic).offsets[0] ?? 0);
}

/** A dead letter that has been purged counts as redriven. */
export function isRedriven(state: ShardState, group: string, offset: number): boolean {
  return (
    offset < firstWaiting(state, group) ||
    hasOffset(ownersPlace(state, deadLetterTopic(group)).redriven, offset)
  );
}

export function countWaiting(state: ShardState, group: string, before: number): number {
  const topic = deadLetterTopic(group);
  return countUnconsumed(ownersPlace(state, topic), state.topics.get(topic)!.queues[0]!, before);
}

/** Dead letters are deleted from the oldest on, so a redrive that leaves older ones waiting frees no space. */
export function leavesOlder(state: ShardState, group: string, offsets: readonly number[]): boolean {
  const taken = new Set(offsets.filter((offset) => !isRedriven(state, group, offset)));
  return countWaiting(state, group, Math.max(-1, ...taken) + 1) > taken.size;
}

/** Moves dead letters to the group's retry topic with a new count of tries, so no other group sees them again. */
export function logRedrive(
  journal: Journal,
  { group, topicId }: { readonly group: string; readonly topicId: number },
  records: readonly (LoggedRecord | undefined)[],
  nowMs: number,
): Result<'redrivePicked'> {
  const { state } = journal;
  const topic = state.topicsById.get(topicId);
  // While the records were read, their topic may have been deleted, or another redrive may have taken them.
  if (!topic) return { count: 0, done: records.length };
  const done = countFitting(journal, records);
  const taken = new Map<number, Buffer>();
  for (const record of records.slice(0, done)) {
    const offset = record && messageQueueOffset(record.bytes, 0);
    if (record && !isRedriven(state, group, offset!)) taken.set(offset!, record.bytes);
  }
  if (taken.size === 0) return { count: 0, done };
  const progress = planProgress(journal, group, new Set(taken.keys()));
  for (const source of topic.sources ?? []) ensureCopyTopic(journal, retryTopic(group), source);
  const retries = ensureTopic(journal, retryTopic(group)).queues[0]!;
  for (const bytes of taken.values()) {
    const message = copyMessage(bytes);
    const properties = withProperties(message.properties, NO_REASON);
    journal.append(RecordType.message, { ...message, properties, reconsumeTimes: 0 }, retries, nowMs);
  }
  journal.record(progress);
  return { count: taken.size, done };
}

/** The offset moves to the oldest dead letter that still waits. Those that are taken beyond it are marked. */
function planProgress(journal: Journal, group: string, taken: ReadonlySet<number>): SubscriptionChange {
  const topic = deadLetterTopic(group);
  const known = ownersPlace(journal.state, topic).redriven;
  let next = firstWaiting(journal.state, group);
  while (taken.has(next) || hasOffset(known, next)) next++;
  const beyond = [...taken].filter((offset) => offset > next);
  const redriven = beyond.length > 0 ? toOffsetSet(beyond) : undefined;
  if (redriven)
    journal.checkGrowth(OFFSET_BYTES * Object.keys(redriven).length, {
      of: 'offsets',
      group: REDRIVE_GROUP,
      topic,
    });
  return { kind: 'subscription', group: REDRIVE_GROUP, topic, offsets: { 0: next }, redriven };
}

/** On a full disk a redrive goes on in steps as small as one message, each of which frees its dead letters. */
function countFitting(journal: Journal, records: readonly (LoggedRecord | undefined)[]): number {
  const sizes = records.map((record) => record?.bytes.length ?? 0);
  journal.checkRoom('release', sizes[0]);
  let bytes = 0;
  return sizes.filter((size) => !journal.findNoRoom('release', (bytes += size))).length;
}
