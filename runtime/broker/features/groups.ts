import { isDeepStrictEqual } from 'node:util';
import { checkGroupIsOpen, checkGroupName, checkTopicName, retryTopic } from '../model/names.ts';
import { DEFAULT_GROUP_SETTINGS, subscriptionOf } from '../model/shard-state.ts';
import type { GroupSettings, Subscription } from '../model/shard-state.ts';
import type { Journal } from './journal.ts';
import { groupBytes, subscriptionBytes } from './state-usage.ts';
import { ensureTopic } from './topics.ts';

/** Creates a group that a client uses without its being declared. It counts against the share of the client's user. */
export function ensureGroup(journal: Journal, name: string, creator: string): void {
  if (journal.state.groups.has(name)) return;
  checkRoomForGroup(journal, name, creator);
  journal.record({ kind: 'group', name, settings: DEFAULT_GROUP_SETTINGS, creator });
}

/** Creates a group or changes its settings. From then on it counts against no user's share. */
export function setGroup(journal: Journal, name: string, settings: GroupSettings): void {
  checkRoomForGroup(journal, name);
  const known = journal.state.groups.get(name);
  if (!known || known.creator !== undefined || !isDeepStrictEqual(known.settings, settings)) {
    journal.checkRoom('bookkeeping');
    journal.record({ kind: 'group', name, settings });
  }
  // RocketMQ's tools find a group's brokers by this topic's route.
  ensureTopic(journal, retryTopic(name));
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
  journal.checkGrowth(known ? 0 : subscriptionBytes(topic), { of: 'subscriptions', group, topic });
  journal.record({ kind: 'subscription', group, topic, mode });
  return subscriptionOf(journal.state, group, topic)!;
}

function checkRoomForGroup(journal: Journal, name: string, user?: string): void {
  checkGroupName(name);
  if (journal.state.groups.has(name)) return;
  journal.tenantUsage.checkGroup(name);
  journal.checkGrowth(1, { of: 'groupCount', user });
  journal.checkGrowth(groupBytes(name), { of: 'groups', user });
}
