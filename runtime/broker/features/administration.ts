import type { BrokerSettings } from '../../control/settings.ts';
import type { QueueOffset, Reset } from '../model/admin-calls.ts';
import { Refusal } from '../model/failure.ts';
import type { Params } from '../model/messages.ts';
import { REDRIVE_GROUP, checkGroupIsOpen, quote } from '../model/names.ts';
import { DEFAULT_GROUP_SETTINGS, OFFSET_BYTES } from '../model/shard-state.ts';
import type { Group, ShardState } from '../model/shard-state.ts';
import type { Access } from './access.ts';
import { recordDeletion } from './deletions.ts';
import { ensureSubscription, setGroup } from './groups.ts';
import type { Journal } from './journal.ts';
import type { Memberships } from './memberships.ts';
import { setTopic } from './topics.ts';

/** An administrator's tools may not change what these resources declare, since the operator would change it back. */
type Declared = Pick<BrokerSettings, 'topics' | 'groups'>;

/** What a tool makes would count against none of a tenant's quotas. */
export function checkMayDeclare(access: Access, kind: 'Topic' | 'ConsumerGroup'): void {
  if (access.isTenant)
    throw new Refusal('Forbidden', `the users of a tenant make and change these with a ${kind} resource`);
}

export function updateTopic(
  journal: Journal,
  { name, settings }: Params<'setTopic'>,
  { topics }: Declared,
): void {
  const known = journal.state.topics.get(name)?.settings;
  const changesQueues =
    settings.writeQueues !== known?.writeQueues || settings.readQueues !== known.readQueues;
  if (changesQueues && topics.some((topic) => topic.name === name))
    throw new Refusal('Forbidden', `a Topic resource declares ${name}; change its spec.queues instead`);
  setTopic(journal, name, { ...known, ...settings });
}

export function checkMayDeleteTopic(name: string, { topics }: Declared): void {
  if (topics.some((topic) => topic.name === name))
    throw new Refusal('Forbidden', `a Topic resource declares ${name}; delete that first`);
}

export function updateGroup(
  journal: Journal,
  { name, settings }: Params<'setGroup'>,
  { groups }: Declared,
): void {
  const declared = groups.find((group) => group.name === name);
  if (declared && (declared.maxRetries !== settings.maxRetries || declared.isOrdered !== settings.isOrdered))
    throw new Refusal('Forbidden', `a ConsumerGroup resource declares ${name}; change its spec instead`);
  // RocketMQ's tools know nothing of the settings that only a ConsumerGroup makes.
  setGroup(journal, name, declared ? { ...journal.state.groups.get(name)?.settings, ...settings } : settings);
}

export function deleteGroup(
  journal: Journal,
  memberships: Memberships,
  { name, keepsOffsets }: Params<'deleteGroup'>,
  { groups }: Declared,
  nowMs: number,
): void {
  checkGroupIsOpen(name);
  if (groups.some((group) => group.name === name))
    throw new Refusal('Forbidden', `a ConsumerGroup resource declares ${name}; delete that first`);
  memberships.removeAll(name, nowMs);
  const subscriptions = journal.state.groups.get(name)?.subscriptions;
  if (subscriptions && keepsOffsets && subscriptions.size > 0)
    journal.record({ kind: 'group', name, settings: DEFAULT_GROUP_SETTINGS });
  else if (subscriptions || !keepsOffsets)
    recordDeletion(journal, memberships, { kind: 'ConsumerGroup', name }, nowMs);
}

export function findGroup(state: ShardState, name: string): Group {
  const group = state.groups.get(name);
  if (!group || name === REDRIVE_GROUP)
    throw new Refusal('NoGroup', `the consumer group ${quote(name)} does not exist`);
  return group;
}

/** Moves a group's offsets. A group that broadcasts keeps them in its consumers, so nothing is logged for it. */
export function resetOffsets(
  journal: Journal,
  { group, topic, maySkip }: Pick<Reset, 'group' | 'topic' | 'maySkip'>,
  targets: readonly QueueOffset[],
): { moved: QueueOffset[]; isBroadcast: boolean } {
  findGroup(journal.state, group);
  journal.checkGrowth(2 * OFFSET_BYTES * targets.length, { of: 'offsets', group, topic });
  const { offsets, mode } = ensureSubscription(journal, group, topic);
  const moved = targets.map((target) => ({
    ...target,
    offset: maySkip ? target.offset : Math.min(target.offset, offsets[target.queueId] ?? Infinity),
  }));
  const resets = Object.fromEntries(moved.map((it) => [it.queueId, it.offset]));
  if (mode !== 'Broadcast') journal.record({ kind: 'subscription', group, topic, resets });
  return { moved, isBroadcast: mode === 'Broadcast' };
}
