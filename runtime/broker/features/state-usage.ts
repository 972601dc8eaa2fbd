import type { Change } from '../model/changes.ts';
import { groupOfTopic } from '../model/names.ts';
import { OFFSET_BYTES } from '../model/shard-state.ts';
import type { Group, PreparedMessage, ShardState, Subscription, Topic } from '../model/shard-state.ts';
import type { Holders } from './fair-share.ts';

/** The parts of the state, which are measured in bytes. A group's retry and dead-letter topics are part of `groups`. */
export type StatePart =
  'topics' | 'groups' | 'subscriptions' | 'offsets' | 'leases' | 'members' | 'locks' | 'transactions';
/** Their numbers are limited too, since routes and ticks take time for each. */
export type StateCount = 'topicCount' | 'queueCount' | 'groupCount' | 'memberCount';
export type Resource = StatePart | StateCount;

/** Takes one item of a measurement. */
export type Tally = (resource: Resource, amount: number, holders: Holders) => void;

// These sizes are about what each thing takes in a snapshot.
export const LEASE_BYTES = 130;
export const CURSOR_BYTES = 50;
export const QUEUE_BYTES = 20;

export function topicBytes(name: string, queues: number): number {
  return 150 + name.length + QUEUE_BYTES * queues;
}

export function groupBytes(name: string): number {
  return 200 + name.length;
}

export function subscriptionBytes(topic: string): number {
  return 70 + topic.length;
}

export function filterBytes({ filters = [], sql = '' }: Pick<Subscription, 'filters' | 'sql'>): number {
  return filters.reduce(
    (sum, { expression, member }) => sum + 70 + expression.length + member.length,
    sql.length,
  );
}

/** The size of a member, of a lock's owner or of a copy topic's source. */
export function nameBytes(name: string): number {
  return 8 + name.length;
}

export function transactionBytes({
  producerGroup,
  user,
}: Pick<PreparedMessage, 'producerGroup' | 'user'>): number {
  return 160 + producerGroup.length + user.length;
}

export function measureState(state: ShardState, tally: Tally): void {
  for (const topic of state.topics.values()) measureTopic(topic, tally);
  for (const group of state.groups.values()) measureGroup(group, tally);
  for (const prepared of state.preparedMessages.values()) measureTransaction(prepared, tally);
}

/** Measures all that a change can touch. The difference between before and after it is what the change has added. */
export function measureTouched(state: ShardState, change: Change, tally: Tally): void {
  switch (change.kind) {
    case 'topicDeleted':
      for (const group of state.groups.values()) measureSubscription(group, change.name, tally);
      return measureTopic(state.topics.get(change.name), tally);
    case 'topic':
      return measureTopic(state.topics.get(change.name), tally);
    case 'source':
      return measureTopic(state.topics.get(change.topic), tally);
    case 'group':
    case 'groupDeleted':
      return measureGroup(state.groups.get(change.name), tally);
    case 'rolledBack':
      return measureTransaction(state.preparedMessages.get(change.id), tally);
    case 'joined':
    case 'left':
    case 'pop':
    case 'subscription':
      return measureInGroup(state.groups.get(change.group), change, tally);
    default:
      return;
  }
}

export function measureTransaction(prepared: PreparedMessage | undefined, tally: Tally): void {
  if (prepared) tally('transactions', transactionBytes(prepared), holdersOfTransaction(prepared));
}

/** A transaction outlives its topic's name, so the topic is known by its id. */
export function holdersOfTransaction({
  producerGroup,
  user,
  topicId,
}: Pick<PreparedMessage, 'producerGroup' | 'user' | 'topicId'>): Holders {
  return { producerGroup, user, topic: String(topicId) };
}

function measureTopic(topic: Topic | undefined, tally: Tally): void {
  if (!topic) return;
  const { name, queues, sources = [], creator: user } = topic;
  const group = groupOfTopic(name);
  tally(group === undefined ? 'topics' : 'groups', topicBytes(name, queues.length), { user });
  for (const source of sources) tally('subscriptions', nameBytes(source), { user, group });
  if (group !== undefined) return;
  tally('topicCount', 1, { user });
  tally('queueCount', queues.length, { user });
}

function measureGroup(group: Group | undefined, tally: Tally): void {
  if (!group) return;
  measureGroupItself(group, tally);
  for (const clientId of group.members) measureMember(group, clientId, tally);
  for (const topic of group.subscriptions.keys()) measureSubscription(group, topic, tally);
}

function measureInGroup(
  group: Group | undefined,
  change: Extract<Change, { group: string }>,
  tally: Tally,
): void {
  if (!group) return;
  // Any of these changes creates a group that does not exist.
  measureGroupItself(group, tally);
  if (change.kind === 'pop') measureSubscription(group, change.topic, tally, [change.queueId]);
  else if (change.kind === 'subscription')
    measureSubscription(group, change.topic, tally, queueIdsOf(change.offsets, change.resets, change.locks));
  else if (group.members.has(change.clientId)) measureMember(group, change.clientId, tally);
}

function measureGroupItself({ name, creator: user }: Group, tally: Tally): void {
  tally('groups', groupBytes(name), { user });
  tally('groupCount', 1, { user });
}

function measureMember({ name: group, creator: user }: Group, clientId: string, tally: Tally): void {
  tally('members', nameBytes(clientId), { user, group });
  tally('memberCount', 1, { user, group });
}

function measureSubscription(group: Group, topic: string, tally: Tally, queueIds?: readonly number[]): void {
  const subscription = group.subscriptions.get(topic);
  if (!subscription) return;
  const { offsets, resets, locks, popped } = subscription;
  let [offsetBytes, leaseBytes, lockBytes] = [0, 0, 0];
  for (const id of queueIds ?? queueIdsOf(offsets, resets, locks, popped)) {
    const [cursor, owner] = [popped?.[id], locks[id]];
    if (id in offsets) offsetBytes += OFFSET_BYTES;
    if (id in resets) offsetBytes += OFFSET_BYTES;
    if (owner !== undefined) lockBytes += nameBytes(owner);
    if (!cursor) continue;
    offsetBytes += CURSOR_BYTES;
    const { leases, lookahead } = cursor;
    const count = leases.length + (lookahead ? lookahead.leases.length + lookahead.bookmarks.length : 0);
    // One key stands for all, so that an acknowledgement does not walk the leases.
    leaseBytes += count * (LEASE_BYTES + (leases[0]?.key?.length ?? 0));
  }
  offsetBytes += OFFSET_BYTES * Object.keys(subscription.redriven ?? {}).length;
  const holders = { user: group.creator, group: group.name, topic };
  tally('subscriptions', subscriptionBytes(topic) + filterBytes(subscription), holders);
  tally('offsets', offsetBytes, holders);
  tally('leases', leaseBytes, holders);
  tally('locks', lockBytes, holders);
}

function queueIdsOf(...byQueue: readonly (object | undefined)[]): number[] {
  return Object.keys(Object.assign({}, ...byQueue) as object).map(Number);
}
