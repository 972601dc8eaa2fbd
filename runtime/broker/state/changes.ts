import type { Deletion } from '../../control/settings.ts';
import { applyExpiry, applyTrim } from './expiry.ts';
import { applyClockStep } from './clock-step.ts';
import { applyPop } from './leases.ts';
import {
  applyMeasurement,
  applyTimerMeasurement,
  discountTopic,
  emptyUsage,
  endPrepared,
  endTimer,
  endTimerBytes,
} from './usage.ts';
import type { Change, SubscriptionChange, TopicChange } from '../model/changes.ts';
import { joinOffsetSets } from '../model/offset-set.ts';
import { DEFAULT_GROUP_SETTINGS } from '../model/shard-state.ts';
import type { Group, PreparedMessage, Subscription, Topic, ShardState } from '../model/shard-state.ts';

const MAX_TOMBSTONES = 2048;

export function applyChange(state: ShardState, change: Change): void {
  switch (change.kind) {
    case 'topic':
      return setTopic(state, change);
    case 'topicDeleted':
      return deleteTopic(state, change.name);
    case 'group':
      return void Object.assign(groupOf(state, change.name), {
        settings: change.settings,
        creator: change.creator,
      });
    case 'groupDeleted':
      state.groups.delete(change.name);
      return addTombstone(state, { kind: 'ConsumerGroup', name: change.name });
    case 'subscription':
      return changeSubscription(groupOf(state, change.group), change);
    case 'pop':
      return applyPop(ensureSubscription(groupOf(state, change.group), change.topic), change);
    case 'joined':
      return void groupOf(state, change.group).members.add(change.clientId);
    case 'left':
      return void state.groups.get(change.group)?.members.delete(change.clientId);
    case 'checked':
      return changePrepared(state, change.id, ({ checks }) => ({ dueMs: change.dueMs, checks: checks + 1 }));
    case 'decided':
      return changePrepared(state, change.id, () => ({ dueMs: 0, isCommitted: true }));
    case 'source':
      return addSource(state.topics.get(change.topic)!, change.source);
    case 'timersPurged':
      return void (state.topicsById.get(change.topicId)!.timersPurgedBefore = change.before);
    case 'rolledBack':
      return endPrepared(state, change.id);
    case 'timerDropped':
      return endTimer(state, change, change.topicId);
    case 'timersEnded':
      return endTimerBytes(state, change.topicId, change.bytes);
    case 'groupsActive':
      for (const name of change.groups) groupOf(state, name).activeUntilMs = change.untilMs;
      return;
    case 'measured':
      return applyMeasurement(state, change);
    case 'timersMeasured':
      return applyTimerMeasurement(state, change);
    case 'clockStepped':
      return applyClockStep(state, change);
    case 'trim':
      return applyTrim(state, change);
    case 'expired':
      return applyExpiry(state, change);
    default:
      throw writtenByNewerRelease(`kind ${(change as { kind: string }).kind}`);
  }
}

export function writtenByNewerRelease(what: string): Error {
  return new Error(`the log has a record of unknown ${what}: a newer release of Sluice wrote it`);
}

function changePrepared(
  { preparedMessages }: ShardState,
  id: number,
  change: (prepared: PreparedMessage) => Partial<PreparedMessage>,
): void {
  const prepared = preparedMessages.get(id);
  if (prepared) preparedMessages.set(id, { ...prepared, ...change(prepared) });
}

function addSource(topic: Topic, source: string | null): void {
  topic.sources = source === null ? undefined : [...(topic.sources ?? []), source];
}

function setTopic(state: ShardState, { name, settings, awaitsGroups, creator }: TopicChange): void {
  const topic: Topic = state.topics.get(name) ?? {
    id: state.nextTopicId++,
    name,
    createdAt: state.appliedOffset,
    creator,
    settings,
    usage: emptyUsage(),
    queues: [],
  };
  topic.settings = settings;
  if (state.tombstones?.some((it) => it.kind === 'Topic' && it.name === name)) topic.isRemade = true;
  if (awaitsGroups !== undefined) topic.awaitsGroups = awaitsGroups || undefined;
  state.topicsChangedAt = state.appliedOffset;
  state.topics.set(name, topic);
  state.topicsById.set(topic.id, topic);
  while (topic.queues.length < Math.max(settings.readQueues, settings.writeQueues))
    topic.queues.push({ topicId: topic.id, queueId: topic.queues.length, first: 0, length: 0, bytes: 0 });
}

function deleteTopic(state: ShardState, name: string): void {
  const topic = state.topics.get(name);
  if (topic) discountTopic(state, topic);
  state.topicsById.delete(topic?.id ?? -1);
  state.topics.delete(name);
  state.lastExpiry = { start: 0, end: state.appliedOffset };
  state.expiredTo = state.appliedOffset;
  addTombstone(state, { kind: 'Topic', name });
  state.topicsChangedAt = state.appliedOffset;
  for (const { subscriptions } of state.groups.values()) subscriptions.delete(name);
}

function addTombstone(state: ShardState, { kind, name }: Deletion): void {
  const others = state.tombstones?.filter((it) => it.kind !== kind || it.name !== name) ?? [];
  state.tombstones = [...others, { kind, name, deletedAt: state.appliedOffset }].slice(-MAX_TOMBSTONES);
}

function groupOf({ groups, appliedOffset }: ShardState, name: string): Group {
  const group = groups.get(name) ?? {
    name,
    createdAt: appliedOffset,
    settings: DEFAULT_GROUP_SETTINGS,
    subscriptions: new Map(),
    members: new Set(),
    expired: 0,
  };
  groups.set(name, group);
  return group;
}

function ensureSubscription({ subscriptions }: Group, topic: string): Subscription {
  const subscription = subscriptions.get(topic) ?? { offsets: {}, resets: {}, locks: {} };
  subscriptions.set(topic, subscription);
  return subscription;
}

function changeSubscription(group: Group, change: SubscriptionChange): void {
  const subscription = ensureSubscription(group, change.topic);
  // When an offset is set by anything but a pop, popping starts again from that offset.
  if (subscription.popped)
    for (const queueId in { ...change.offsets, ...change.resets })
      delete subscription.popped[Number(queueId)];
  if (change.mode)
    [subscription.mode, subscription.filters, subscription.sql] = [change.mode, change.filters, change.sql];
  for (const queueId in change.offsets) delete subscription.resets[Number(queueId)];
  Object.assign(subscription.offsets, change.offsets, change.resets);
  Object.assign(subscription.resets, change.resets);
  if (subscription.redriven ?? change.redriven)
    subscription.redriven = joinOffsetSets(subscription.redriven, change.redriven, subscription.offsets[0]);
  for (const [queueId, clientId] of Object.entries(change.locks ?? {})) {
    if (clientId === null) delete subscription.locks[Number(queueId)];
    else subscription.locks[Number(queueId)] = clientId;
  }
}
