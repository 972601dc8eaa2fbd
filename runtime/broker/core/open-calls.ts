import { SlotTable } from '../../io/slot-table.ts';
import type { BrokerCall } from '../master/broker-call.ts';
import type { ClientConnection } from '../master/client-connection.ts';

/** The unanswered calls of each open connection, so that a caller that leaves can take them back. */
export class OpenCalls {
  readonly #byConnection = new Map<ClientConnection, SlotTable<BrokerCall>>();

  add(call: BrokerCall): void {
    let calls = this.#byConnection.get(call.connection);
    if (!calls) this.#byConnection.set(call.connection, (calls = new SlotTable()));
    call.openSlot = calls.add(call);
  }

  delete(call: BrokerCall): void {
    const calls = this.#byConnection.get(call.connection);
    if (calls?.get(call.openSlot) === call) calls.take(call.openSlot);
  }

  /** It searches, since only gRPC calls are cancelled, and a gRPC connection has few. */
  find(connection: ClientConnection, ticket: number): BrokerCall | undefined {
    const calls = this.#byConnection.get(connection);
    return calls?.get(calls.findSlot(({ request }) => request.ticket === ticket));
  }

  of(connection: ClientConnection): BrokerCall[] {
    return this.#byConnection.get(connection)?.values() ?? [];
  }

  all(): BrokerCall[] {
    return [...this.#byConnection.values()].flatMap((calls) => calls.values());
  }

  /** Forgets a connection that has closed, and returns its calls. */
  close(connection: ClientConnection): BrokerCall[] {
    const calls = this.of(connection);
    this.#byConnection.delete(connection);
    return calls;
  }
}
