// How far a group is behind. Statuses, metrics and the count of pods that a service needs all go by these functions.
import type { Consumer, Lag } from '../../control/census.ts';
import { retryTopic } from '../model/names.ts';
import { AT_START } from '../model/progress.ts';
import type { Place } from '../model/progress.ts';
import { isShared } from '../model/shard-state.ts';
import type { AcknowledgedQueue, AcknowledgedState, Group, Topic } from '../model/shard-state.ts';
import { leasesOf } from './cursors.ts';
import { countPast } from './unread.ts';

export interface TopicPlace {
  readonly topic: Topic<'Acknowledged'>;
  readonly place: Place;
}

/**
 * Lists the topics that a group has to consume. Its retries are among them once it has had any, whether it subscribes
 * to them or not. A broadcast consumer keeps its offsets to itself, so what it reads is left out.
 */
export function listPlaces(state: AcknowledgedState, { name, subscriptions }: Group): TopicPlace[] {
  const retries = state.topics.get(retryTopic(name));
  const places: TopicPlace[] = [];
  for (const [topicName, place] of subscriptions) {
    const topic = state.topics.get(topicName);
    if (topic && topic !== retries && isShared(place)) places.push({ topic, place });
  }
  if (retries && hasHadMessages(retries))
    places.push({ topic: retries, place: subscriptions.get(retries.name) ?? AT_START });
  return places;
}

export function hasHadMessages({ queues }: Topic): boolean {
  return queues.some(({ length }) => length > 0);
}

export function countLag(places: readonly TopicPlace[]): number {
  return places.reduce((sum, { topic, place }) => sum + countPast(topic, place), 0);
}

/** Returns the offset of a queue's oldest unconsumed message, if it has one. A group with no offset has consumed none. */
export function findOldest(
  { offsets }: Place,
  { queueId, first, length }: AcknowledgedQueue,
): number | undefined {
  const offset = Math.max(first, offsets[queueId] ?? 0);
  return offset < length ? offset : undefined;
}

/**
 * Only a member of the group is told. A pod can name any group, but it becomes a member only with keys that may use the
 * group, and it cannot guess the random id of another service's pod.
 */
export function describeLag(
  state: AcknowledgedState,
  { group: name, topic, clientId }: Consumer,
): Lag | null {
  const group = state.groups.get(name);
  if (!group?.members.has(clientId)) return null;
  const places = listPlaces(state, group).filter((it) => [topic, retryTopic(name)].includes(it.topic.name));
  const unconsumed = countLag(places);
  let [arrived, delivered, maxAtOnce] = [0, 0, 0];
  for (const {
    topic: { queues },
    place,
  } of places)
    for (const queue of queues) {
      const cursor = place.popped?.[queue.queueId];
      const leases = cursor ? leasesOf(cursor) : [];
      arrived += queue.length;
      delivered += leases.filter(({ attempts }) => attempts > 0).length;
      if (findOldest(place, queue) !== undefined)
        maxAtOnce += Math.max(1, new Set(leases.map(({ key }) => key)).size);
    }
  const { isOrdered, isUnordered } = group.settings;
  const waiting = Math.max(0, unconsumed - delivered);
  return { arrived, unconsumed, waiting, ...(isOrdered && !isUnordered && { maxAtOnce }) };
}
