import type { BrokerSettings } from '../../control/settings.ts';
import type { Progress, QueueOffset, Reset } from '../model/admin-calls.ts';
import { Refusal } from '../model/failure.ts';
import type { Params, Result } from '../model/messages.ts';
import { quote } from '../model/names.ts';
import {
  checkMayDeclare,
  deleteGroup,
  findGroup,
  resetOffsets,
  updateGroup,
} from '../features/administration.ts';
import type { LogJournal } from '../master/log-journal.ts';
import type { ShardStore } from '../store/shard-store.ts';
import type { Clock } from '../model/clock.ts';
import type { Rates } from '../master/rates.ts';
import type { Groups } from '../master/groups.ts';
import type { CallContext } from '../master/call-context.ts';
import type { Clients } from '../master/clients.ts';
import type { Offsets } from '../master/offsets.ts';
import type { Pulls } from '../master/pulls.ts';
import type { Handlers } from '../master/call-context.ts';
import { findQueue, findTopic, noTopic } from '../features/topics.ts';
import type { AcknowledgedQueue } from '../model/shard-state.ts';

export interface GroupAdminDependencies {
  readonly journal: LogJournal;
  readonly store: ShardStore;
  readonly clock: Clock;
  readonly rates: Rates;
  readonly groups: Groups;
  readonly clients: Clients;
  readonly offsets: Offsets;
  readonly pulls: Pulls;
  readonly settings: () => BrokerSettings;
}

type GroupCalls = 'setGroup' | 'deleteGroup' | 'progress' | 'consumers' | 'askConsumer' | 'resetOffsets';

/** The caller of these handlers must have checked the right to administer the group. */
export function groupHandlers(parts: GroupAdminDependencies): Handlers<GroupCalls> {
  const { journal, groups, settings, clock } = parts;
  return {
    async setGroup(request, { access }) {
      checkMayDeclare(access, 'ConsumerGroup');
      updateGroup(journal, request, settings());
      await journal.acknowledged();
    },
    async deleteGroup(request) {
      deleteGroup(journal, groups.memberships, request, settings(), clock.monotonicMs());
      await journal.acknowledged();
    },
    progress: (params, call) => call.read('Read', () => findProgress(parts, params, call)),
    consumers({ group }) {
      const found = [...groups.clientsOf(group).values()].flatMap(({ heartbeat }) => {
        const membership = heartbeat?.memberships.find((candidate) => candidate.group === group);
        return heartbeat && membership ? [{ ...heartbeat.client, ...membership }] : [];
      });
      if (found.length === 0)
        throw new Refusal('Offline', `the consumer group ${quote(group)} is not online`);
      return found;
    },
    askConsumer({ group, clientId, question }) {
      const connection = groups.clientsOf(group).get(clientId)?.connection;
      if (!connection)
        throw new Refusal('Offline', `the consumer ${quote(clientId)} of ${quote(group)} is not online`);
      return connection.ask(question);
    },
    resetOffsets(params, call) {
      call.access.check(journal.state, 'administer', params.topic);
      return reset(parts, params, call);
    },
  };
}

async function findProgress(
  parts: GroupAdminDependencies,
  { group, topic: only }: Params<'progress'>,
  { access }: CallContext,
): Promise<Result<'progress'>> {
  const { store, offsets, rates, journal } = parts;
  offsets.flush();
  const subscriptions = [...(journal.state.groups.get(group)?.subscriptions ?? [])].filter(
    ([topic]) => topic === (only ?? topic) && access.may(journal.state, 'subscribe', topic),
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

async function reset(
  parts: GroupAdminDependencies,
  request: Reset,
  call: CallContext,
): Promise<QueueOffset[]> {
  const { store, journal } = parts;
  const { group, topic, queueId } = request;
  findGroup(journal.state, group);
  const queues =
    queueId === undefined
      ? findTopic(store.state, topic).queues
      : [findQueue(store.state, { topic, queueId })];
  const targets: QueueOffset[] = [];
  await call.read(typeof request.to === 'object' && 'timeMs' in request.to ? 'Scan' : 'Read', async () => {
    for (const queue of queues)
      targets.push({ topic, queueId: queue.queueId, offset: await findTarget(parts, queue, request) });
  });
  // The topic may have been deleted and made again during the reads, and these offsets are in the old one.
  if (journal.state.topics.get(topic)?.id !== queues[0]!.topicId) throw noTopic(topic);
  return moveGroup(parts, request, targets, queues);
}

/**
 * A running consumer learns of a reset from its next pull. A broadcasting one keeps its own offsets, so it gets a push.
 */
export async function moveGroup(
  { journal, groups, offsets, pulls }: GroupAdminDependencies,
  request: Pick<Reset, 'group' | 'topic' | 'maySkip'>,
  targets: readonly QueueOffset[],
  queues: readonly AcknowledgedQueue[],
): Promise<QueueOffset[]> {
  const { group, topic } = request;
  offsets.flush();
  const { moved, isBroadcast } = resetOffsets(journal, request, targets);
  if (isBroadcast) {
    for (const { connection } of groups.clientsOf(group).values())
      connection.push({ kind: 'offsetsReset', group, topic, offsets: moved });
    return moved;
  }
  await journal.acknowledged();
  pulls.wake(queues);
  return moved;
}

async function findTarget(
  { store }: GroupAdminDependencies,
  queue: AcknowledgedQueue,
  { to }: Reset,
): Promise<number> {
  if (to === 'End') return queue.length;
  if ('timeMs' in to) return store.reader.firstStoredFrom(queue, to.timeMs);
  if (to.offset >= queue.first && to.offset <= queue.length) return to.offset;
  throw new Refusal(
    'Invalid',
    `queue ${queue.queueId} has offsets ${queue.first} to ${queue.length}, and not ${to.offset}`,
  );
}
