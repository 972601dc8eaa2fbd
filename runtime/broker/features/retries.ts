import type { Retry } from '../model/client-calls.ts';
import { LAST_DELAY_LEVEL, delayOfLevel, retryLevel } from '../model/delay-levels.ts';
import { Refusal } from '../model/failure.ts';
import { copyMessage, isInQueue } from '../model/message-record.ts';
import type { Message } from '../model/message-record.ts';
import { quote, retryTopic } from '../model/names.ts';
import { Property, findProperty, withProperties } from '../model/properties.ts';
import { recordType } from '../model/record.ts';
import type { LoggedRecord } from '../model/record.ts';
import { DEFAULT_GROUP_SETTINGS } from '../model/shard-state.ts';
import type { Group, ShardState } from '../model/shard-state.ts';
import type { Access } from './access.ts';
import { checkRoomToMove, checkTenantRoom, deadLetter, sourceOf } from './dead-letters.ts';
import type { TenantRoom } from './dead-letters.ts';
import { ensureGroup, ensureSubscription } from './groups.ts';
import type { Journal } from './journal.ts';
import { addTimer } from './timers.ts';
import { ensureCopyTopic } from './topics.ts';

/** A retry, with what the master has found out for it. */
export interface ReadRetry extends Retry {
  readonly access: Access;
  /** The record at the request's log offset, if one begins there. */
  readonly record: LoggedRecord | undefined;
  /** The group as it was before that record was read. */
  readonly groupBefore: Group | undefined;
  readonly room: TenantRoom;
}

/** Stores a message that a remoting consumer has failed on once more, for its group alone. */
export function logRetry(journal: Journal, request: ReadRetry, nowMs: number): 'Delayed' | 'DeadLetter' {
  const { state } = journal;
  const { group, logOffset, delayLevel, access, record } = request;
  const original = record && isInQueue(recordType(record.bytes, 0)) ? copyMessage(record.bytes) : undefined;
  // A topic's id is never used again, so a message of a deleted topic is not taken for one of its successor.
  const topic = original && state.topicsById.get(original.topicId)?.name;
  if (!original || !topic) throw new Refusal('NotFound', `there is no message at log offset ${logOffset}`);
  checkMayRetry(journal, request, topic);
  ensureGroup(journal, group, access.user);
  ensureSubscription(journal, group, topic);
  const { properties, reconsumeTimes } = original;
  const source = sourceOf(state, topic, properties);
  const message = {
    ...original,
    reconsumeTimes: reconsumeTimes + 1,
    properties: withProperties(properties, {
      [Property.retryTopic]: findProperty(properties, Property.retryTopic) ?? topic,
      [Property.originId]: findProperty(properties, Property.originId) ?? request.originId,
    }),
  };
  if (delayLevel < 0 || reconsumeTimes >= maxRetriesOf(state, group, request.maxRetries)) {
    const failure = { reason: delayLevel < 0 ? 'Requested' : 'GaveUp' } as const;
    deadLetter(journal, group, { message, source, failure }, nowMs);
    return 'DeadLetter';
  }
  const level = Math.min(delayLevel || retryLevel(reconsumeTimes), LAST_DELAY_LEVEL);
  const delayed = withProperties(message.properties, {
    [Property.delayLevel]: String(level),
    [Property.deliverAtMs]: undefined,
    [Property.delayMs]: undefined,
    [Property.delaySeconds]: undefined,
  });
  const queue = ensureCopyTopic(journal, retryTopic(group), source).queues[0]!;
  addTimer(journal, { ...message, properties: delayed }, queue, nowMs + delayOfLevel(level), nowMs);
  return 'Delayed';
}

function checkMayRetry(
  journal: Journal,
  { group, access, record, groupBefore, room }: ReadRetry,
  topic: string,
): void {
  const { state } = journal;
  access.check(state, 'subscribe', topic);
  access.checkGroup(state, 'subscribe', group);
  if (groupBefore && state.groups.get(group) !== groupBefore)
    throw new Refusal('NoGroup', `the group ${quote(group)} has been deleted`);
  checkTenantRoom(room, retryTopic(group));
  checkRoomToMove(journal, topic, record!.bytes);
}

/**
 * Tells whether a message that a client has sent to a retry topic itself is out of tries. An orderly consumer sends one
 * only when it gives up. If the group grants more retries the send is refused, and that consumer tries the message again.
 */
export function isSpent(
  state: ShardState,
  group: string,
  message: Message,
  maxRetries: number | undefined,
): boolean {
  const isOrdered = isLocking(state, group);
  const limit = maxRetriesOf(state, group, maxRetries);
  if (message.reconsumeTimes > limit) return true;
  // The cause is `Invalid` because clients try no other shard after it.
  if (isOrdered && maxRetries !== undefined && limit > maxRetries && maxRetries >= 0)
    throw new Refusal('Invalid', `the ConsumerGroup's maxRetries is ${limit}, so try this message again`);
  return isOrdered;
}

/** Tells whether a group has locked queues, as one that consumes in order does. */
export function isLocking(state: ShardState, group: string): boolean {
  const subscriptions = [...(state.groups.get(group)?.subscriptions.values() ?? [])];
  return subscriptions.some(({ locks }) => Object.keys(locks).length > 0);
}

function maxRetriesOf(state: ShardState, group: string, asked: number | undefined): number {
  const { maxRetries, overridesClients } = state.groups.get(group)?.settings ?? DEFAULT_GROUP_SETTINGS;
  return overridesClients || asked === undefined || asked < 0 ? maxRetries : asked;
}
