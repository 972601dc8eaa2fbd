import type { Users } from '../features/access.ts';
import type { Journal } from '../features/journal.ts';
import type { Heartbeat } from '../model/client-calls.ts';
import type { Clock } from '../model/clock.ts';
import { Refusal } from '../model/failure.ts';
import type { Params } from '../model/messages.ts';
import { quote } from '../model/names.ts';
import type { PreparedMessage } from '../model/shard-state.ts';
import type { CallContext } from './call-context.ts';
import type { ClientConnection } from './client-connection.ts';

const MAX_PRODUCER_GROUPS = 1024;

interface Dependencies {
  readonly journal: Journal;
  readonly clock: Clock;
  readonly users: () => Users;
}

export interface Client {
  readonly connection: ClientConnection;
  /** Who signed its latest heartbeat or transaction. */
  user: string;
  heartbeat?: Heartbeat;
  readonly producerGroups: Set<string>;
}

/** The open connections that have told this master who they are. */
export class Clients {
  readonly #parts: Dependencies;
  readonly #byConnectionId = new Map<number, Client>();

  constructor(parts: Dependencies) {
    this.#parts = parts;
  }

  all(): Client[] {
    return [...this.#byConnectionId.values()];
  }

  find(connectionId: number): Client | undefined {
    return this.#byConnectionId.get(connectionId);
  }

  note(call: CallContext, heartbeat: Heartbeat): void {
    this.#ensure(call).heartbeat = heartbeat;
    for (const group of heartbeat.producerGroups) this.addProducer(call, group);
  }

  addProducer(call: CallContext, group: string): void {
    if (!call.connection.takesPushes || call.connection.isClosed) return;
    const { producerGroups } = this.#ensure(call);
    if (producerGroups.size < MAX_PRODUCER_GROUPS) producerGroups.add(group);
  }

  remove({ id }: ClientConnection): void {
    this.#byConnectionId.delete(id);
  }

  /** Makes a function that picks one of the producers who may end a transaction. */
  producerFinder(): (prepared: PreparedMessage, topic: string) => ClientConnection | undefined {
    const { journal, users, clock } = this.#parts;
    const pairs = this.all().flatMap((client) =>
      [...client.producerGroups].map((group) => ({ group, client })),
    );
    const byGroup = Map.groupBy(pairs, ({ group }) => group);
    return ({ producerGroup, user }, topic) => {
      const allowed = byGroup
        .get(producerGroup)
        ?.filter(({ client }) => users().get(client.user).mayEnd(journal.state, topic, user));
      return allowed?.[Math.floor(clock.random() * allowed.length)]?.client.connection;
    };
  }

  /** Replies are not stored: only the process that asked can use one. */
  async reply({ clientId, message }: Params<'reply'>, { access }: CallContext): Promise<void> {
    access.checkConsumer();
    const { journal, users } = this.#parts;
    const [requester, ...others] = this.#byConnectionId
      .values()
      .filter(({ heartbeat }) => heartbeat?.client.clientId === clientId)
      .filter(({ user }) => access.mayReplyTo(journal.state, users().get(user)));
    if (others.some(({ user }) => users().get(user).tenant !== users().get(requester!.user).tenant))
      throw new Refusal(
        'Forbidden',
        `clients of several tenants have the id ${quote(clientId)}, so none gets the reply`,
      );
    if (!requester)
      throw new Refusal('NotFound', `the client ${quote(clientId)} that made the request is not connected`);
    const { code, remark } = await requester.connection.ask(message);
    if (code !== 0)
      throw new Refusal(
        'NotFound',
        `the client that made the request refused the reply: ${quote(remark ?? '')}`,
      );
  }

  #ensure({ connection, access: { user } }: CallContext): Client {
    const client = this.find(connection.id) ?? { connection, user, producerGroups: new Set<string>() };
    client.user = user;
    this.#byConnectionId.set(connection.id, client);
    return client;
  }
}
