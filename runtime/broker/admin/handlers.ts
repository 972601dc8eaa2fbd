import type { AdminCalls, BrokerStats } from '../model/admin-calls.ts';
import { Refusal } from '../model/failure.ts';
import { REDRIVE_GROUP, quote } from '../model/names.ts';
import { findGroup } from '../features/administration.ts';
import type { CallContext } from '../master/call-context.ts';
import type { Handlers } from '../master/call-context.ts';
import { measureSpace } from '../features/space.ts';
import { groupHandlers } from './group-admin.ts';
import type { GroupAdminDependencies } from './group-admin.ts';
import type { TopicAdminDependencies } from './topic-admin.ts';
import { topicHandlers } from './topic-admin.ts';

type Dependencies = GroupAdminDependencies & TopicAdminDependencies;
type Handler = (params: { group?: string; name?: string }, call: CallContext) => unknown;

/** Every admin call is refused to a user who administers nothing. */
export function adminHandlers(parts: Dependencies): Handlers<keyof AdminCalls> {
  const { journal, store, clients } = parts;
  const ofGroups = guard(groupHandlers(parts), ({ group, name }, { access }) =>
    access.checkGroup(journal.state, 'administer', group ?? name!),
  );
  const all: Handlers<keyof AdminCalls> = {
    ...topicHandlers(parts),
    ...ofGroups,
    groupSettings: ({ name }, { access }) =>
      (name === undefined ? [...store.state.groups.values()] : [findGroup(store.state, name)])
        .filter(
          (group) =>
            group.name !== REDRIVE_GROUP && access.mayUseGroup(store.state, 'administer', group.name),
        )
        .map((group) => ({ name: group.name, settings: group.settings })),
    producers({ group }) {
      const found = clients
        .all()
        .flatMap((it) => (it.producerGroups.has(group) && it.heartbeat?.client) || []);
      if (found.length === 0)
        throw new Refusal('NotFound', `the producer group ${quote(group)} is not online`);
      return found;
    },
    allProducers: () =>
      clients
        .all()
        .flatMap(({ producerGroups, heartbeat }) =>
          heartbeat ? [...producerGroups].map((group) => ({ group, client: heartbeat.client })) : [],
        ),
    totalRate: ({ of }) => readStats(parts)[of],
    vitals: () => readStats(parts),
  };
  return guard(all, (_params, { access }) => access.checkAdministrator());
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

function readStats({ store, rates, settings, clock }: Dependencies): BrokerStats {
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
