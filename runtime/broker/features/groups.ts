import { isDeepStrictEqual } from 'node:util';
import { Refusal } from '../model/failure.ts';
import { checkGroupIsOpen, checkGroupName, checkTopicName, retryTopic } from '../model/names.ts';
import { subscriptionOf } from '../model/shard-state.ts';
import type { GroupSettings, Subscription } from '../model/shard-state.ts';
import type { Journal } from './journal.ts';
import { ensureTopic } from './topics.ts';

const MAX_GROUPS = 10_000;

export function checkRoomForGroup({ state: { groups } }: Journal, group: string): void {
  checkGroupName(group);
  if (!groups.has(group) && groups.size >= MAX_GROUPS)
    throw new Refusal('Forbidden', `a shard holds at most ${MAX_GROUPS} groups`);
}

/** Creates a group or changes its settings. */
export function setGroup(journal: Journal, name: string, settings: GroupSettings): void {
  checkRoomForGroup(journal, name);
  // RocketMQ's tools find a group's brokers by this topic's route.
  ensureTopic(journal, retryTopic(name));
  if (isDeepStrictEqual(journal.state.groups.get(name)?.settings, settings)) return;
  journal.checkGrowth(200 + name.length);
  journal.record({ kind: 'group', name, settings });
}

/** Logs that the group reads the topic, which is what keeps its unread messages. */
export function ensureSubscription(
  journal: Journal,
  group: string,
  topic: string,
  mode?: Subscription['mode'],
): Subscription {
  checkGroupIsOpen(group);
  const known = subscriptionOf(journal.state, group, topic);
  if (known && (!mode || known.mode === mode)) return known;
  checkRoomForGroup(journal, group);
  checkTopicName(topic);
  journal.checkGrowth(known ? 0 : 300 + group.length + topic.length);
  journal.record({ kind: 'subscription', group, topic, mode });
  return subscriptionOf(journal.state, group, topic)!;
}
