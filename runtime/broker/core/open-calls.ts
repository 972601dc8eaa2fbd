import type { BrokerCall } from '../master/broker-call.ts';
import type { ClientConnection } from '../master/client-connection.ts';

/** The unanswered calls of each open connection, by ticket, so that a caller that leaves can take them back. */
export class OpenCalls {
  readonly #byConnection = new Map<ClientConnection, Map<number, BrokerCall>>();

  add(call: BrokerCall): void {
    this.#byConnection.getOrInsertComputed(call.connection, newTable).set(call.request.ticket, call);
  }

  delete({ connection, request }: BrokerCall): void {
    this.#byConnection.get(connection)?.delete(request.ticket);
  }

  find(connection: ClientConnection, ticket: number): BrokerCall | undefined {
    return this.#byConnection.get(connection)?.get(ticket);
  }

  /** The calls of each connection are in the order that they came. */
  all(): BrokerCall[] {
    return [...this.#byConnection.values()].flatMap((calls) => [...calls.values()]);
  }

  /** Forgets a connection that has closed, and returns its calls. */
  close(connection: ClientConnection): BrokerCall[] {
    const calls = [...(this.#byConnection.get(connection)?.values() ?? [])];
    this.#byConnection.delete(connection);
    return calls;
  }
}

function newTable(): Map<number, BrokerCall> {
  return new Map();
}
