import { isDeepStrictEqual } from 'node:util';
import type { QueueName } from '../model/client-calls.ts';
import { Refusal } from '../model/failure.ts';
import { checkTopicName, groupOfTopic, isInternalGroup, quote } from '../model/names.ts';
import { MAX_QUEUES_PER_TOPIC, OFFSET_BYTES, subscriptionOf } from '../model/shard-state.ts';
import type { Queue, ShardState, Topic, TopicSettings, View } from '../model/shard-state.ts';
import { withQueues } from '../model/topic-settings.ts';
import type { Journal } from './journal.ts';

const MAX_TOPICS = 20_000;
const MAX_QUEUES = 100_000;

/** Creates a topic or changes it. It can take messages at once, since the log keeps the order. */
export function setTopic(journal: Journal, name: string, settings: TopicSettings): Topic<'Appended'> {
  const { topics } = journal.state;
  const known = topics.get(name);
  if (known && isDeepStrictEqual(known.settings, settings)) return known;
  checkTopicName(name);
  const queues = Math.max(settings.readQueues, settings.writeQueues);
  if (queues > MAX_QUEUES_PER_TOPIC || Math.min(settings.readQueues, settings.writeQueues) < 1)
    throw new Refusal('Invalid', `a topic has 1 to ${MAX_QUEUES_PER_TOPIC} queues`);
  checkRoomForQueues(journal, name, queues);
  // These records come first, so that no log has the new queues without them.
  const readable = known?.settings.readQueues ?? 0;
  if (queues > readable)
    for (const group of journal.state.groups.keys()) startAtFirst(journal, group, name, readable, queues);
  const awaitsGroups = !known && journal.hasSiblings && groupOfTopic(name) === undefined;
  journal.record({ kind: 'topic', name, settings, ...(awaitsGroups && { awaitsGroups }) });
  return topics.get(name)!;
}

function checkRoomForQueues(journal: Journal, name: string, queues: number): void {
  const { topics } = journal.state;
  const known = topics.get(name);
  let queueCount = Math.max(0, queues - (known?.queues.length ?? 0));
  for (const topic of topics.values()) queueCount += topic.queues.length;
  if ((!known && topics.size >= MAX_TOPICS) || queueCount > MAX_QUEUES)
    throw new Refusal('Forbidden', `a shard holds at most ${MAX_TOPICS} topics and ${MAX_QUEUES} queues`);
  journal.checkGrowth(
    known ? 20 * Math.max(0, queues - known.queues.length) : 150 + name.length + 20 * queues,
  );
}

/** Gives a group that reads the topic the offset 0 in those of the queues `from` to before `to` where it has none. */
export function startAtFirst(journal: Journal, group: string, topic: string, from: number, to: number): void {
  const subscription = subscriptionOf(journal.state, group, topic);
  if (!subscription || subscription.mode === 'Broadcast' || isInternalGroup(group)) return;
  const queueIds = Array.from({ length: to - from }, (_, at) => from + at).filter(
    (queueId) => subscription.offsets[queueId] === undefined,
  );
  if (queueIds.length === 0) return;
  journal.checkGrowth(OFFSET_BYTES * queueIds.length);
  journal.record({
    kind: 'subscription',
    group,
    topic,
    offsets: Object.fromEntries(queueIds.map((id) => [id, 0])),
  });
}

/** For the topics that the broker makes as it needs them. */
export function ensureTopic(journal: Journal, name: string): Topic<'Appended'> {
  return journal.state.topics.get(name) ?? setTopic(journal, name, withQueues(1));
}

/** Queues past a lowered count take no new messages but stay readable, so that lowering it hides nothing. */
export function declareTopic(journal: Journal, name: string, queues: number): void {
  const known = journal.state.topics.get(name);
  const readQueues = Math.max(queues, known?.queues.length ?? 0);
  setTopic(journal, name, { ...(known?.settings ?? withQueues(queues)), readQueues, writeQueues: queues });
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
  journal.checkGrowth(source.length + 3);
  journal.record({ kind: 'source', topic: name, source });
  return topic;
}
