import { isDeepStrictEqual } from 'node:util';
import type { DeclaredTopic } from '../../control/settings.ts';
import type { QueueName } from '../model/client-calls.ts';
import { Refusal } from '../model/failure.ts';
import { ABANDONED_TOPIC, checkTopicName, groupOfTopic, isInternalGroup, quote } from '../model/names.ts';
import { MAX_QUEUES_PER_TOPIC, OFFSET_BYTES, subscriptionOf } from '../model/shard-state.ts';
import type { Queue, ShardState, Topic, TopicSettings, View } from '../model/shard-state.ts';
import { withQueues } from '../model/topic-settings.ts';
import type { Journal } from './journal.ts';
import { QUEUE_BYTES, nameBytes, topicBytes } from './state-usage.ts';

/**
 * Creates a topic or changes it. It can take messages at once, since the log keeps the order. A `creator` is the user
 * whose client makes it as a side effect, and against whose share it counts.
 */
export function setTopic(
  journal: Journal,
  name: string,
  settings: TopicSettings,
  creator?: string,
): Topic<'Appended'> {
  const { topics } = journal.state;
  const known = topics.get(name);
  if (known && isDeepStrictEqual(known.settings, settings)) return known;
  checkTopicName(name);
  const queues = Math.max(settings.readQueues, settings.writeQueues);
  if (queues > MAX_QUEUES_PER_TOPIC || Math.min(settings.readQueues, settings.writeQueues) < 1)
    throw new Refusal('Invalid', `a topic has 1 to ${MAX_QUEUES_PER_TOPIC} queues`);
  checkRoomForQueues(journal, name, queues, creator);
  // These records come first, so that no log has the new queues without them.
  const readable = known?.settings.readQueues ?? 0;
  if (queues > readable)
    for (const group of journal.state.groups.keys()) startAtFirst(journal, group, name, readable, queues);
  const awaitsGroups = !known && journal.hasSiblings && groupOfTopic(name) === undefined;
  journal.record({ kind: 'topic', name, settings, creator, ...(awaitsGroups && { awaitsGroups }) });
  return topics.get(name)!;
}

function checkRoomForQueues(journal: Journal, name: string, queues: number, user: string | undefined): void {
  const known = journal.state.topics.get(name);
  const group = groupOfTopic(name);
  const addedQueues = Math.max(0, queues - (known?.queues.length ?? 0));
  // Failed messages and abandoned transactions must always have somewhere to go.
  const isNeeded = name === ABANDONED_TOPIC || journal.state.groups.has(group ?? '');
  if (isNeeded && queues === 1) return journal.checkRoom('bookkeeping');
  if (group === undefined) {
    journal.tenantUsage.checkTopic(name, addedQueues);
    journal.checkGrowth(known ? 0 : 1, { of: 'topicCount', user });
    journal.checkGrowth(addedQueues, { of: 'queueCount', user });
  }
  const bytes = known ? QUEUE_BYTES * addedQueues : topicBytes(name, queues);
  journal.checkGrowth(bytes, { of: group === undefined ? 'topics' : 'groups', user });
}

/** Gives a group that reads the topic the offset 0 in those of the queues `from` to before `to` where it has none. */
export function startAtFirst(journal: Journal, group: string, topic: string, from: number, to: number): void {
  const subscription = subscriptionOf(journal.state, group, topic);
  if (!subscription || subscription.mode === 'Broadcast' || isInternalGroup(group)) return;
  const queueIds = Array.from({ length: to - from }, (_, at) => from + at).filter(
    (queueId) => subscription.offsets[queueId] === undefined,
  );
  if (queueIds.length === 0) return;
  journal.checkGrowth(OFFSET_BYTES * queueIds.length, { of: 'offsets', group, topic });
  journal.record({
    kind: 'subscription',
    group,
    topic,
    offsets: Object.fromEntries(queueIds.map((id) => [id, 0])),
  });
}

/** For the topics that the broker makes as it needs them. */
export function ensureTopic(journal: Journal, name: string): Topic<'Appended'> {
  const { topics, groups } = journal.state;
  return (
    topics.get(name) ?? setTopic(journal, name, withQueues(1), groups.get(groupOfTopic(name) ?? '')?.creator)
  );
}

/** Queues past a lowered count take no new messages but stay readable, so that lowering it hides nothing. */
export function declareTopic(journal: Journal, { name, queues, retentionMs }: DeclaredTopic): void {
  const known = journal.state.topics.get(name);
  const readQueues = Math.max(queues, known?.queues.length ?? 0);
  const { retentionMs: _earlier, ...kept } = known?.settings ?? withQueues(queues);
  setTopic(journal, name, {
    ...kept,
    readQueues,
    writeQueues: queues,
    ...(retentionMs !== undefined && { retentionMs }),
  });
}

export function findTopic<V extends View>(state: ShardState<V>, name: string): Topic<V> {
  const topic = state.topics.get(name);
  if (!topic) throw noTopic(name);
  return topic;
}

export function findQueue<V extends View>(state: ShardState<V>, name: QueueName): Queue<V> {
  const { queues } = findTopic(state, name.topic);
  const queue = queues[name.queueId];
  if (!queue) throw noQueue(name, queues.length);
  return queue;
}

export function noTopic(name: string): Refusal {
  return new Refusal('NoTopic', `the topic ${quote(name)} does not exist; declare it with a Topic resource`);
}

export function noQueue({ topic, queueId }: QueueName, queues: number): Refusal {
  return new Refusal('Invalid', `the topic ${topic} has queues 0 to ${queues - 1}, and no queue ${queueId}`);
}

/** Makes a group's retry or dead-letter topic as closed as the topic that a message for it came from. */
export function ensureCopyTopic(
  journal: Journal,
  name: string,
  source: string | undefined,
): Topic<'Appended'> {
  const topic = ensureTopic(journal, name);
  if (source === undefined || topic.sources?.includes(source)) return topic;
  const group = groupOfTopic(name)!;
  // A group must always be able to retry what it reads. Its subscriptions bound those sources.
  if (!subscriptionOf(journal.state, group, source))
    journal.checkGrowth(nameBytes(source), { of: 'subscriptions', group });
  journal.record({ kind: 'source', topic: name, source });
  return topic;
}
