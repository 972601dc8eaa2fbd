import { toProblem } from '../../control/report.ts';
import type { Problem } from '../../control/report.ts';
import { Memberships } from '../features/memberships.ts';
import { Subscriptions } from '../features/subscriptions.ts';
import type { Classifier } from '../filter/selectors.ts';
import type { PopHeartbeat, Heartbeat, Pull } from '../model/client-calls.ts';
import type { Clock } from '../model/clock.ts';
import type { Params } from '../model/messages.ts';
import type { GroupSettings } from '../model/shard-state.ts';
import { ConnectionClosedError } from './client-connection.ts';
import type { ClientConnection } from './client-connection.ts';
import type { Client, Clients } from './clients.ts';
import type { LogJournal } from './log-journal.ts';
import type { CallContext } from './call-context.ts';

interface Dependencies {
  readonly journal: LogJournal;
  readonly clock: Clock;
  readonly clients: Clients;
  readonly warn: (problem: Problem) => void;
}

/** Serves the calls by which consumers join and leave groups, and tells the other members of each change. */
export class Groups {
  readonly memberships: Memberships<ClientConnection>;
  readonly filters: Subscriptions;
  readonly #parts: Dependencies;

  constructor(parts: Dependencies) {
    const nowMs = parts.clock.monotonicMs();
    this.#parts = parts;
    this.filters = new Subscriptions(parts.journal, nowMs);
    this.memberships = new Memberships(parts.journal, this.filters, nowMs);
  }

  async heartbeat(heartbeat: Heartbeat, call: CallContext): Promise<void> {
    const { journal, clients, clock } = this.#parts;
    const { access, connection } = call;
    // The heartbeat may have waited through an election, and nothing would end a membership that began now.
    if (connection.isClosed) throw new ConnectionClosedError();
    const joiner = { clientId: heartbeat.client.clientId, access, connection };
    const refusals: unknown[] = [];
    // One client may be in several groups, and a refusal from one must not keep it out of the others.
    const memberships = heartbeat.memberships.filter((membership) => {
      try {
        return (this.memberships.join(membership, joiner, clock.monotonicMs()), true);
      } catch (error) {
        return (refusals.push(error), false);
      }
    });
    clients.note(call, { ...heartbeat, memberships });
    this.#notify();
    if (refusals.length > 0) throw refusals[0];
    if (memberships.length > 0) await journal.acknowledged();
  }

  popHeartbeat(heartbeat: PopHeartbeat, { access }: CallContext): GroupSettings {
    const settings = this.memberships.popHeartbeat(heartbeat, access, this.#parts.clock.monotonicMs());
    this.#notify();
    return settings;
  }

  leave({ clientId, group, producerGroup }: Params<'leave'>, call: CallContext): void {
    const { journal, clients, clock } = this.#parts;
    if (producerGroup) clients.find(call.connection.id)?.producerGroups.delete(producerGroup);
    if (!group) return;
    call.access.checkGroup(journal.state, 'subscribe', group);
    this.memberships.leave(group, clientId, clock.monotonicMs());
    this.#notify();
  }

  async depart({ group, clientId }: Params<'depart'>, { access }: CallContext): Promise<void> {
    const { journal, clock } = this.#parts;
    access.checkGroup(journal.state, 'subscribe', group);
    this.memberships.depart(group, clientId, clock.monotonicMs());
    this.#notify();
    await journal.confirmed();
  }

  members({ group }: Params<'members'>, { access }: CallContext): string[] {
    access.checkGroup(this.#parts.journal.state, 'subscribe', group);
    return this.memberships.clientIds(group);
  }

  /** The members that are connected to this master, by client id. */
  clientsOf(group: string): Map<string, Client> {
    const connections = [...this.memberships.connections(group)];
    return new Map(connections.map(([clientId, { id }]) => [clientId, this.#parts.clients.find(id)!]));
  }

  classifierForPull(connection: ClientConnection, request: Pull): Classifier | undefined {
    const { clients, clock } = this.#parts;
    return this.filters.classifierForPull(
      request,
      clients.find(connection.id)?.heartbeat,
      clock.monotonicMs(),
    );
  }

  disconnect(connection: ClientConnection): void {
    if (!this.#parts.clients.find(connection.id)?.heartbeat) return;
    this.memberships.disconnect(connection, this.#parts.clock.monotonicMs());
    this.#notify();
  }

  tick(): void {
    const nowMs = this.#parts.clock.monotonicMs();
    this.memberships.expire(nowMs);
    for (const warning of this.filters.tick(nowMs)) this.#parts.warn(toProblem('FilterDropped', warning));
    this.#notify();
  }

  #notify(): void {
    for (const { connection, group } of this.memberships.takeNotices())
      connection.push({ kind: 'membersChanged', group });
  }
}
