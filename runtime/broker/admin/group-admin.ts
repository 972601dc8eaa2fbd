import type { BrokerSettings } from '../../control/settings.ts';
import type { Progress, QueueOffset, Reset } from '../model/admin-calls.ts';
import { Refusal } from '../model/failure.ts';
import type { Params, Result } from '../model/messages.ts';
import { REDRIVE_GROUP, checkGroupIsOpen, quote } from '../model/names.ts';
import { recordDeletion } from '../master/deletions.ts';
import type { Features } from '../master/features.ts';
import type { Handlers } from '../master/master-parts.ts';
import { redrive } from '../master/retries.ts';
import { findQueue, findTopic } from '../features/topics.ts';
import { DEFAULT_GROUP_SETTINGS, OFFSET_BYTES, subscriptionOf } from '../model/shard-state.ts';
import type { Group, AcknowledgedQueue, ShardState } from '../model/shard-state.ts';

type GroupCalls =
  'setGroup' | 'deleteGroup' | 'progress' | 'consumers' | 'askConsumer' | 'resetOffsets' | 'redrive';

/** Whoever calls these has checked the right to administer the group. */
export function groupHandlers(parts: Features): Handlers<GroupCalls> {
  const { journal, groups, clients } = parts;
  const findDeclared = (name: string): BrokerSettings['groups'][number] | undefined =>
    parts.settings().groups.find((group) => group.name === name);
  return {
    async setGroup({ name, settings }) {
      const declared = findDeclared(name);
      if (
        declared &&
        (declared.maxRetries !== settings.maxRetries || declared.isOrdered !== settings.isOrdered)
      )
        throw new Refusal('Forbidden', `a ConsumerGroup resource declares ${name}; change its spec instead`);
      // RocketMQ's tools know nothing of the settings that only a ConsumerGroup makes.
      groups.configure(
        name,
        declared ? { ...journal.state.groups.get(name)?.settings, ...settings } : settings,
      );
      await journal.acknowledged();
    },
    async deleteGroup({ name, keepsOffsets }) {
      checkGroupIsOpen(name);
      if (findDeclared(name))
        throw new Refusal('Forbidden', `a ConsumerGroup resource declares ${name}; delete that first`);
      for (const clientId of groups.members(name)) groups.leave(name, clientId);
      const subscriptions = journal.state.groups.get(name)?.subscriptions;
      if (subscriptions && keepsOffsets && subscriptions.size > 0)
        journal.record({ kind: 'group', name, settings: DEFAULT_GROUP_SETTINGS });
      else if (subscriptions || !keepsOffsets) recordDeletion(parts, { kind: 'ConsumerGroup', name });
      await journal.acknowledged();
    },
    progress: (params) => findProgress(parts, params),
    consumers({ group }) {
      const found = [...groups.callers(group).values()].flatMap((caller) => {
        const heartbeat = clients.find(caller)?.heartbeat;
        const membership = heartbeat?.memberships.find((candidate) => candidate.group === group);
        return heartbeat && membership ? [{ ...heartbeat.client, ...membership }] : [];
      });
      if (found.length === 0)
        throw new Refusal('Offline', `the consumer group ${quote(group)} is not online`);
      return found;
    },
    askConsumer({ group, clientId, question }) {
      const caller = groups.callers(group).get(clientId);
      if (!caller)
        throw new Refusal('Offline', `the consumer ${quote(clientId)} of ${quote(group)} is not online`);
      return clients.ask(caller, question);
    },
    resetOffsets(params, { access }) {
      access.check(journal.state, 'administer', params.topic);
      return resetOffsets(parts, params);
    },
    redrive: (params) => redrive(parts, params),
  };
}

export function findGroup(state: ShardState, name: string): Group {
  const group = state.groups.get(name);
  if (!group || name === REDRIVE_GROUP)
    throw new Refusal('NoGroup', `the consumer group ${quote(name)} does not exist`);
  return group;
}

async function findProgress(
  parts: Features,
  { group, topic: only }: Params<'progress'>,
): Promise<Result<'progress'>> {
  const { store, offsets, rates, journal } = parts;
  offsets.flush();
  const subscriptions = [...(journal.state.groups.get(group)?.subscriptions ?? [])].filter(
    ([topic]) => topic === (only ?? topic),
  );
  const queues: Progress[] = [];
  for (const [topic, subscription] of subscriptions) {
    for (const queue of store.state.topics.get(topic)?.queues ?? []) {
      const { queueId, length } = queue;
      const committed = Math.max(queue.first, subscription.offsets[queueId] ?? 0);
      const pulled = Math.max(committed, offsets.activity({ group, topic, queueId }).pulledOffset ?? 0);
      const storedAtMs = (await store.reader.storedAtMs(queue, committed - 1)) ?? 0;
      queues.push({ topic, queueId, length, committed, pulled, storedAtMs });
    }
  }
  return {
    queues,
    perSecond: subscriptions.reduce((sum, [topic]) => sum + rates.of(topic, group).minute.perSecond, 0),
  };
}

/** A running consumer learns of it from its next pull. A broadcast one keeps its own offsets, so it is told. */
async function resetOffsets(parts: Features, reset: Reset): Promise<QueueOffset[]> {
  const { store, journal, groups, offsets, pulls, clients } = parts;
  const { group, topic, queueId } = reset;
  findGroup(journal.state, group);
  const queues =
    queueId === undefined
      ? findTopic(store.state, topic).queues
      : [findQueue(store.state, { topic, queueId })];
  const targets: QueueOffset[] = [];
  for (const queue of queues)
    targets.push({ topic, queueId: queue.queueId, offset: await findTarget(parts, queue, reset) });
  journal.checkGrowth(2 * OFFSET_BYTES * targets.length);
  offsets.flush();
  groups.ensureSubscription(group, topic);
  const subscription = subscriptionOf(journal.state, group, topic)!;
  const moved = targets.map((target) => ({
    ...target,
    offset: reset.maySkip
      ? target.offset
      : Math.min(target.offset, subscription.offsets[target.queueId] ?? Infinity),
  }));
  if (subscription.mode === 'Broadcast') {
    for (const caller of groups.callers(group).values())
      clients.push(caller, { kind: 'offsetsReset', group, topic, offsets: moved });
    return moved;
  }
  journal.record({
    kind: 'subscription',
    group,
    topic,
    resets: Object.fromEntries(moved.map((it) => [it.queueId, it.offset])),
  });
  await journal.acknowledged();
  pulls.wake(queues);
  return moved;
}

async function findTarget({ store }: Features, queue: AcknowledgedQueue, { to }: Reset): Promise<number> {
  if (to === 'End') return queue.length;
  if ('timeMs' in to) return store.reader.firstStoredFrom(queue, to.timeMs);
  if (to.offset >= queue.first && to.offset <= queue.length) return to.offset;
  throw new Refusal(
    'Invalid',
    `queue ${queue.queueId} has offsets ${queue.first} to ${queue.length}, and not ${to.offset}`,
  );
}
