// What a group has done with a message, as far as its offsets, its leases and its copies of the message show.
import { describeDeadLetter } from '../../control/dead-letters.ts';
import type { Outcome, QueuePlace } from '../../control/message-commands.ts';
import { matches, toSelector } from '../filter/selectors.ts';
import { messageProperties, readMessage } from '../model/message-record.ts';
import { deadLetterTopic, groupOfTopic, isInternalGroup, retryTopic } from '../model/names.ts';
import { Property, findProperty } from '../model/properties.ts';
import { toHeaders } from '../model/read-message.ts';
import { subscriptionOf } from '../model/shard-state.ts';
import type { Lease, ShardState, Subscription } from '../model/shard-state.ts';
import { findLease, lookaheadOf } from '../state/leases.ts';
import type { Access } from './access.ts';
import { isRedriven } from './dead-letters.ts';
import { messageGroupOf } from './pop-policy.ts';

export type Status = Omit<Outcome, 'group'>;

/** Lists the groups that read a topic, or that it belongs to, and that the user may know of. */
export function groupsToShow(state: ShardState, topic: string, access: Access): string[] {
  const reads = ({ mode }: Subscription): boolean => mode !== 'Dropped';
  return [...state.groups.values()]
    .filter(({ name, subscriptions }) => {
      const subscription = subscriptions.get(topic);
      return name === groupOfTopic(topic) || (subscription !== undefined && reads(subscription));
    })
    .map(({ name }) => name)
    .filter((name) => !isInternalGroup(name) && access.mayUseGroup(state, 'subscribe', name))
    .sort();
}

/** A message and its copies have the same id, and the copies name the topic that it was sent to. */
export function identify(record: Buffer, topic: string): { id: string; origin: string } | undefined {
  const properties = messageProperties(record);
  const id = findProperty(properties, Property.uniqueKey);
  return id === undefined
    ? undefined
    : { id, origin: findProperty(properties, Property.retryTopic) ?? topic };
}

/**
 * Goes by the group's place in the message's own queue. A consumer that pulls has been given the messages before
 * `pulledOffset`, though it may not have committed them.
 */
export function statusInQueue(
  state: ShardState,
  { group, topic }: { readonly group: string; readonly topic: string },
  record: Buffer,
  pulledOffset = 0,
): Status {
  const place = readMessage(record, 0);
  if (topic === deadLetterTopic(group))
    return isRedriven(state, group, place.queueOffset) ? { state: 'Redriven' } : asDeadLetter(record);
  const subscription = subscriptionOf(state, group, topic);
  if (!subscription) return { state: 'Unread' };
  if (subscription.mode === 'Broadcast') return { state: 'Unknown' };
  const lease = leaseOn(subscription, place);
  if (lease?.hasFailed) return { state: 'Retrying', tries: lease.attempts, nextTryAt: toTime(lease.untilMs) };
  if (lease?.attempts) return { state: 'Leased', tries: lease.attempts };
  const properties = messageProperties(record);
  if (isFilteredOut(subscription, properties)) return { state: 'FilteredOut' };
  if (lease) return { state: 'Unread' };
  if (hasPassed(subscription, place, properties)) return { state: 'Consumed' };
  return { state: pulls(subscription, place) && place.queueOffset < pulledOffset ? 'Leased' : 'Unread' };
}

/** A group moves past a message that it has failed on, so its copies have the last word unless it has a lease. */
export function mayHaveCopies({ state, tries }: Status): boolean {
  return tries === undefined && ['Consumed', 'Leased', 'FilteredOut'].includes(state);
}

export function statusOfDeadLetters(
  state: ShardState,
  group: string,
  copies: readonly Buffer[],
): Status | undefined {
  const dead = copies.find((record) => !isRedriven(state, group, readMessage(record, 0).queueOffset));
  return dead && asDeadLetter(dead);
}

/** This is for a retry that waits for its time, and so is in no queue yet. */
export function statusOfTimer(record: Buffer, dueMs: number): Status {
  return { state: 'Retrying', tries: readMessage(record, 0).reconsumeTimes, nextTryAt: toTime(dueMs) };
}

export function statusOfRetries(
  state: ShardState,
  group: string,
  copies: readonly Buffer[],
): Status | undefined {
  for (const record of copies) {
    const status = statusInQueue(state, { group, topic: retryTopic(group) }, record);
    if (status.state === 'Consumed') continue;
    return {
      ...status,
      state: 'Retrying',
      tries: readMessage(record, 0).reconsumeTimes + (status.tries ?? 0),
    };
  }
  return undefined;
}

function leaseOn({ popped }: Subscription, { queueId, queueOffset }: QueuePlace): Lease | undefined {
  const cursor = popped?.[queueId];
  return cursor && findLease(cursor, queueOffset);
}

/** Only the present filters are known, so this may be wrong about a message that was passed under others. */
function isFilteredOut({ filters = [] }: Subscription, properties: string): boolean {
  return filters.length > 0 && !filters.some((filter) => matches(toSelector(filter), properties));
}

/** Tells whether the group's last pull of the queue says where it is. One from before a reset does not. */
function pulls({ popped, resets }: Subscription, { queueId }: QueuePlace): boolean {
  return !popped?.[queueId] && resets[queueId] === undefined;
}

function hasPassed(
  { offsets, popped }: Subscription,
  { queueId, queueOffset }: QueuePlace,
  properties: string,
): boolean {
  const cursor = popped?.[queueId];
  if (queueOffset < (cursor?.next ?? offsets[queueId] ?? 0)) return true;
  const lookahead = cursor && lookaheadOf(cursor);
  if (!lookahead) return false;
  const messageGroup = messageGroupOf(properties);
  return queueOffset < (lookahead.bookmarks.find(([key]) => key === messageGroup)?.[1] ?? lookahead.next);
}

function asDeadLetter(record: Buffer): Status {
  return { state: 'DeadLetter', deadLetter: describeDeadLetter(toHeaders(record)) };
}

function toTime(atMs: number): string {
  return new Date(atMs).toISOString();
}
