import type { Redriven } from '../../control/messages.ts';
import { copyMessage, readMessage } from '../model/message-record.ts';
import type { Message } from '../model/message-record.ts';
import type { Params } from '../model/messages.ts';
import { REDRIVE_GROUP, deadLetterTopic, groupOfTopic, isInternalGroup, retryTopic } from '../model/names.ts';
import { Property, findProperty, withProperties } from '../model/properties.ts';
import { RecordType } from '../model/record.ts';
import type { LoggedRecord } from '../model/record.ts';
import { isShared, subscriptionOf } from '../model/shard-state.ts';
import type { AcknowledgedQueue, AppendedState, ShardState } from '../model/shard-state.ts';
import type { Journal } from './journal.ts';
import { ensureCopyTopic, ensureTopic } from './topics.ts';

const MAX_REDRIVEN_COUNT = 1024;

/** The dead letters that one step of a redrive reads. The whole redrive ends at the queue offset `before`. */
export interface RedrivePlan {
  readonly group: string;
  readonly queue: AcknowledgedQueue;
  readonly from: number;
  readonly maxCount: number;
  readonly before: number;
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

/** Appends a message to the group's dead letters, and returns its log offset. */
export function deadLetter(
  journal: Journal,
  group: string,
  { message, source }: { readonly message: Message; readonly source: string | undefined },
  nowMs: number,
): number {
  const { queues } = ensureCopyTopic(journal, deadLetterTopic(group), source);
  // These properties describe the message's last delay, which is over.
  const properties = withProperties(message.properties, {
    [Property.delayLevel]: undefined,
    [Property.realTopic]: undefined,
    [Property.realQueueId]: undefined,
  });
  return journal.append(RecordType.message, { ...message, properties }, queues[0]!, nowMs).offset;
}

export function planRedrive(
  state: AppendedState,
  queue: AcknowledgedQueue,
  { group, maxCount, before: askedEnd = queue.length, topicId = queue.topicId }: Params<'redrive'>,
): RedrivePlan {
  // The dead letters that the redrive began with are gone if their topic has been made again since its last step.
  const before = topicId === queue.topicId ? Math.min(askedEnd, queue.length) : 0;
  const from = firstNotRedriven(state, group, queue);
  return { group, queue, from, before, maxCount: Math.min(MAX_REDRIVEN_COUNT, maxCount, before - from) };
}

/** Moves dead letters to the group's retry topic with a new count of tries, so no other group sees them again. */
export function logRedrive(
  journal: Journal,
  { group, queue, from, before }: RedrivePlan,
  records: readonly LoggedRecord[],
  nowMs: number,
): Redriven {
  const { state } = journal;
  const topic = state.topicsById.get(queue.topicId);
  // While the records were read, their topic may have been deleted, or another redrive may have taken them.
  if (!topic) return { count: 0, left: 0, before };
  const taken = firstNotRedriven(state, group, queue) === from ? takeFitting(journal, records) : [];
  if (taken.length > 0) {
    for (const source of topic.sources ?? []) ensureCopyTopic(journal, retryTopic(group), source);
    const retries = ensureTopic(journal, retryTopic(group)).queues[0]!;
    for (const { bytes } of taken)
      journal.append(RecordType.message, { ...copyMessage(bytes), reconsumeTimes: 0 }, retries, nowMs);
    const offsets = { 0: from + taken.length };
    journal.record({ kind: 'subscription', group: REDRIVE_GROUP, topic: topic.name, offsets });
  }
  const left = Math.max(0, before - firstNotRedriven(state, group, queue));
  return { count: taken.length, left, before, topicId: topic.id };
}

/** On a full disk a redrive goes on in steps as small as one message, each of which frees its dead letters. */
function takeFitting(journal: Journal, records: readonly LoggedRecord[]): readonly LoggedRecord[] {
  if (records[0]) journal.checkRoom('release', records[0].bytes.length);
  let bytes = 0;
  return records.filter((record) => !journal.findNoRoom('release', (bytes += record.bytes.length)));
}

function firstNotRedriven(state: AppendedState, group: string, queue: AcknowledgedQueue): number {
  return Math.max(queue.first, subscriptionOf(state, REDRIVE_GROUP, deadLetterTopic(group))?.offsets[0] ?? 0);
}
