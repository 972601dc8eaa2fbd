import type { AdminCalls, AdministratorCalls, BrokerStats } from '../model/admin-calls.ts';
import { Refusal } from '../model/failure.ts';
import { REDRIVE_GROUP, quote } from '../model/names.ts';
import type { Access } from '../features/access.ts';
import { findGroup } from '../features/administration.ts';
import type { CallContext } from '../master/call-context.ts';
import type { Handlers } from '../master/call-context.ts';
import { measureSpace } from '../features/space.ts';
import type { Client } from '../master/clients.ts';
import type { ShardStore } from '../store/shard-store.ts';
import { choreHandlers } from './chores.ts';
import { groupHandlers } from './group-admin.ts';
import { topicHandlers } from './topic-admin.ts';

type Dependencies = Parameters<typeof choreHandlers>[0];
type Handler = (params: { group?: string; name?: string }, call: CallContext) => unknown;

/** Every admin call but the CLI's chores is refused to a user who administers nothing. */
export function adminHandlers(parts: Dependencies): Handlers<keyof AdminCalls> {
  const { journal, store, clients } = parts;
  const ofGroups = guard(groupHandlers(parts), ({ group, name }, { access }) =>
    access.checkGroup(journal.state, 'administer', group ?? name!),
  );
  // A producer group belongs to no topic, so an administrator of some topics sees only its own clients.
  const clientsFor = ({ access }: CallContext): Client[] =>
    clients.all().filter(({ user }) => user === access.user || administersAll(store, access));
  const all: Handlers<keyof AdministratorCalls> = {
    ...topicHandlers(parts),
    ...ofGroups,
    groupSettings({ name }, { access }) {
      const { state } = store;
      if (name !== undefined) access.checkGroup(state, 'administer', name);
      return (name === undefined ? [...state.groups.values()] : [findGroup(state, name)])
        .filter(
          (group) => group.name !== REDRIVE_GROUP && access.mayUseGroup(state, 'administer', group.name),
        )
        .map((group) => ({ name: group.name, settings: group.settings }));
    },
    producers({ group }, call) {
      const found = clientsFor(call).flatMap(
        (it) => (it.producerGroups.has(group) && it.heartbeat?.client) || [],
      );
      if (found.length === 0)
        throw new Refusal('NotFound', `the producer group ${quote(group)} is not online`);
      return found;
    },
    allProducers: (_params, call) =>
      clientsFor(call).flatMap(({ producerGroups, heartbeat }) =>
        heartbeat ? [...producerGroups].map((group) => ({ group, client: heartbeat.client })) : [],
      ),
    totalRate: ({ of }, call) => readStats(parts, call)[of],
    vitals: (_params, call) => readStats(parts, call),
  };
  return { ...guard(all, (_params, { access }) => access.checkAdministrator()), ...choreHandlers(parts) };
}

/** No pattern but `*` matches the name `*`. */
function administersAll({ state }: ShardStore, access: Access): boolean {
  return !access.isTenant && access.may(state, 'administer', '*');
}

function guard<Table extends object>(table: Table, check: Handler): Table {
  const guarded = Object.entries(table as Record<string, Handler>).map(
    ([type, handle]): [string, Handler] => [
      type,
      (params, call) => (check(params, call), handle(params, call)),
    ],
  );
  return Object.fromEntries(guarded) as Table;
}

function readStats({ store, rates, settings, clock }: Dependencies, { access }: CallContext): BrokerStats {
  if (access.isTenant)
    throw new Refusal('Forbidden', "the whole broker's statistics are not for the users of a tenant");
  const { log, state } = store;
  return {
    startedAtMs: rates.startedAtMs,
    sent: rates.rate(rates.allSent),
    delivered: rates.rate(rates.allDelivered),
    sentTotal: rates.allSent.total,
    deliveredTotal: rates.allDelivered.total,
    logStart: log.start,
    logEnd: log.end,
    unflushedBytes: log.end - log.durableEnd,
    ...measureSpace(store, settings().storage),
    oldestAtMs: state.segment.atMs || clock.wallMs(),
    pendingTimers: state.pendingTimers,
  };
}
