import type { BrokerSettings } from '../../control/settings.ts';
import type { NameCalls, ShardRoute } from '../model/client-calls.ts';
import { Refusal } from '../model/failure.ts';
import type { CallType, Operation, Params } from '../model/messages.ts';
import { TRACE_TOPIC } from '../model/names.ts';
import { withQueues } from '../model/topic-settings.ts';
import { noTopic } from '../features/topics.ts';
import type { ShardState, TopicSettings } from '../model/shard-state.ts';
import type { Access } from '../features/access.ts';
import type { Siblings } from './siblings.ts';

export function isNameCall(operation: Operation): operation is Operation<keyof NameCalls> {
  return (['route', 'topicNames', 'shards'] satisfies CallType[] as string[]).includes(operation.type);
}

export interface NameParts {
  readonly shardName: string;
  readonly settings: () => BrokerSettings;
  readonly state: () => ShardState;
  /** Until this member has caught up, a topic that it does not know may still exist. */
  readonly isCaughtUp: () => boolean;
  readonly siblings: Siblings;
}

/** Answers as RocketMQ's name servers do. A shard's address never changes, so a route needs no master and no operator. */
export async function serveName(
  parts: NameParts,
  operation: Operation<keyof NameCalls>,
  access: Access,
): Promise<unknown> {
  if (operation.type !== 'route') access.checkAdministrator();
  if (operation.type === 'shards')
    return parts.settings().shards.map(({ name, address }) => ({ name, address }));
  await parts.siblings.refresh();
  if (operation.type === 'route') return findRoute(parts, operation);
  const state = parts.state();
  const names = new Set([...state.topics.keys(), ...parts.siblings.topicNames()]);
  return [...names].filter((name) => access.may(state, 'administer', name));
}

function findRoute(
  { shardName, settings, state, siblings, isCaughtUp }: NameParts,
  request: Params<'route'>,
): ShardRoute[] {
  const { topic } = request;
  const { shards, topics } = settings();
  const assumed = (): TopicSettings | undefined => {
    const queues = topic === TRACE_TOPIC ? 1 : topics.find(({ name }) => name === topic)?.queues;
    return queues === undefined ? request.assumed : withQueues(queues);
  };
  const routes = shards.flatMap((shard) => {
    const known =
      shard.name === shardName ? state().topics.get(topic)?.settings : siblings.find(shard.name, topic);
    const found = known ?? assumed();
    if (!found) return [];
    const isWritable = found.isWritable && !shard.draining;
    return [{ name: shard.name, address: shard.address, settings: { ...found, isWritable } }];
  });
  if (routes.length > 0) return routes;
  // Clients keep the route that they have when a lookup fails in any other way.
  throw isCaughtUp() ? noTopic(topic) : new Refusal('Unavailable', 'this member is still catching up');
}
