import { getOrInsert } from '../../control/maps.ts';
import type { ClientConnection } from '../master/client-connection.ts';
import type { Clock } from '../model/clock.ts';
import { Overload, toFailure } from '../model/failure.ts';
import { result } from '../model/messages.ts';
import type { Answer, CallRequest, Operation, Reply, Request } from '../model/messages.ts';
import { Commands } from './commands.ts';
import { InnerClient } from './inner-client.ts';

/** Each may have an answer of some megabytes in hand. */
const MAX_OPEN_PER_CONNECTION = 4;
/** A negative number makes a connection that is pushed nothing. */
const INNER_CONNECTION = -1;

/** A source gives calls to the member, and gets their answers until it is closed. */
export interface Source {
  submit(request: Request): void;
  close(): void;
}

interface Dependencies {
  readonly clock: Clock;
  readonly shardNames: () => string[];
  readonly openSource: (receive: (reply: Reply) => void) => Source;
}

interface Session {
  readonly client: InnerClient;
  open: number;
}

/**
 * Performs the commands that users have signed. Each client's calls have a connection of their own, with its own
 * delivery credit, so one that is slowed by its quota holds up no other. They end when the client goes.
 */
export class SignedCommands {
  readonly #parts: Dependencies;
  readonly #sessions = new Map<ClientConnection, Session>();

  constructor(parts: Dependencies) {
    this.#parts = parts;
  }

  perform(
    connection: ClientConnection,
    { ticket, user }: CallRequest,
    { command, shard }: Operation<'command'>,
  ): void {
    const { clock, shardNames } = this.#parts;
    const session = getOrInsert(this.#sessions, connection, () => this.#open(connection));
    if (session.open >= MAX_OPEN_PER_CONNECTION)
      return connection.answer(
        ticket,
        new Overload(`a connection has at most ${MAX_OPEN_PER_CONNECTION} commands open`).failure,
      );
    session.open++;
    const finish = (answer: Answer): void => (session.open--, connection.answer(ticket, answer));
    new Commands({ client: session.client, clock, user, shard, shardNames }).perform(command).then(
      (value) => finish(result(value)),
      (error: unknown) => finish(toFailure(error)),
    );
  }

  #open(connection: ClientConnection): Session {
    const source = this.#parts.openSource((reply) => client.receive(reply));
    // A call after the close would open the inner connection again, for good.
    const submit = (request: Request): void => {
      if (!connection.isClosed) source.submit(request);
    };
    const client = new InnerClient(submit, INNER_CONNECTION);
    connection.onClose(() => {
      this.#sessions.delete(connection);
      source.close();
    });
    return { client, open: 0 };
  }
}
