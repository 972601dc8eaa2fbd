import type { Position } from '../../control/message-commands.ts';
import type { TenantRoom } from '../features/dead-letters.ts';
import { ensureGroup } from '../features/groups.ts';
import { checkMayReset, keepToPlan, planReset, topicsOfGroup } from '../features/resets.ts';
import { findPlannedTopic } from '../features/plans.ts';
import type { CallContext, Handlers } from '../master/call-context.ts';
import { lookUp } from '../master/queries.ts';
import { pickDeadLetters, redrive, redrivePicked } from '../master/redrives.ts';
import type { ChoreCalls } from '../model/chore-calls.ts';
import type { Topic } from '../model/shard-state.ts';
import type { ShardStore } from '../store/shard-store.ts';
import { moveGroup } from './group-admin.ts';
import type { GroupAdminDependencies } from './group-admin.ts';
import { Outcomes } from './outcomes.ts';
import { planPurge, purge } from './purges.ts';
import type { TopicAdminDependencies } from './topic-admin.ts';

/** These calls are open to users who administer nothing, so each checks the rights that it needs. */
export function choreHandlers(
  parts: GroupAdminDependencies & TopicAdminDependencies & { readonly sendRoom: TenantRoom },
): Handlers<keyof ChoreCalls> {
  const { journal, store, offsets } = parts;
  const outcomes = new Outcomes(parts);
  return {
    positions({ topic: name, at }, call) {
      call.access.check(journal.state, 'subscribe', name);
      const topic = store.state.topics.get(name);
      return topic ? findOffsets(store, topic, at, call) : null;
    },
    lookUp: (params, call) => lookUp(store, params, call),
    outcomes: (params, call) => outcomes.find(params, call),
    redrive: (params, call) => redrive(parts, params, call),
    pickDeadLetters: (params, call) => pickDeadLetters(parts, params, call),
    redrivePicked: (params, call) => redrivePicked(parts, params, call),
    topicsOfGroup({ group }, { access }) {
      checkMayReset(journal.state, group, undefined, access);
      return topicsOfGroup(journal.state, group);
    },
    async planReset({ group, topic: name, to }, call) {
      checkMayReset(journal.state, group, name, call.access);
      const topic = store.state.topics.get(name);
      if (!topic) return null;
      const targets = await findOffsets(store, topic, to, call);
      offsets.flush();
      return planReset(journal.state, group, topic, targets);
    },
    async reset(request, { access }) {
      const { group, topic } = request;
      checkMayReset(journal.state, group, topic, access);
      findPlannedTopic(journal.state, request, request.offsets);
      const { queues } = findPlannedTopic(store.state, request, request.offsets);
      // The group may have read the topic only on other shards so far.
      ensureGroup(journal, group, access.user);
      offsets.flush();
      const targets = keepToPlan(journal, request);
      await moveGroup(parts, { group, topic, maySkip: true }, targets, queues);
    },
    planPurge: (params, call) => planPurge(parts, params, call),
    purge: (params, call) => purge(parts, params, call),
  };
}

async function findOffsets(
  { reader }: ShardStore,
  { queues }: Topic<'Acknowledged'>,
  at: Position,
  call: CallContext,
): Promise<number[]> {
  if (typeof at !== 'number') return queues.map(({ first, length }) => (at === 'First' ? first : length));
  const offsets = [];
  for (const queue of queues) offsets.push(await call.read('Scan', () => reader.firstStoredFrom(queue, at)));
  return offsets;
}
