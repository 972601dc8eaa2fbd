import { getOrInsert } from '../../control/maps.ts';
import type { Clock } from '../model/clock.ts';
import type { Reply } from '../model/messages.ts';
import { ClientConnection } from './client-connection.ts';
import { DeliveryCredit, DeliveryPool } from './delivery-credit.ts';

export interface ConnectionsParts {
  readonly clock: Clock;
  /** The size of the pool of delivery credit. */
  readonly deliveryBytes: number;
  readonly reply: (sourceId: number, reply: Reply) => void;
  /** `isByClient` is false when this side ended it, in which case the client is expected to connect again. */
  readonly closed: (connection: ClientConnection, isByClient: boolean) => void;
}

/** What clients' connections hold. With no client connected, it is all 0. */
export interface ConnectionUsage {
  readonly open: number;
  readonly pooledBytes: number;
  readonly waitingCalls: number;
}

/** A member's open connections. Each comes from a source: an IO thread, another member's link, or the core itself. */
export class Connections {
  readonly #parts: ConnectionsParts;
  readonly #pool: DeliveryPool;
  readonly #bySource = new Map<number, Map<number, ClientConnection>>();
  #lastId = 0;
  #openCount = 0;

  constructor(parts: ConnectionsParts) {
    this.#parts = parts;
    this.#pool = new DeliveryPool(parts.deliveryBytes, parts.clock);
  }

  get usage(): ConnectionUsage {
    const { usedBytes: pooledBytes, waitingCalls } = this.#pool;
    return { open: this.#openCount, pooledBytes, waitingCalls };
  }

  /** A connection opens with its first call. Keep the object: a lookup after it has closed would open it again. */
  of(sourceId: number, number: number): ClientConnection {
    return this.find(sourceId, number) ?? this.#open(sourceId, number);
  }

  find(sourceId: number, number: number): ClientConnection | undefined {
    return this.#bySource.get(sourceId)?.get(number);
  }

  close(sourceId: number, number: number, isByClient: boolean): void {
    const connection = this.find(sourceId, number);
    this.#bySource.get(sourceId)?.delete(number);
    if (connection) this.#end(connection, isByClient);
  }

  sourceGone(sourceId: number): void {
    const connections = this.#bySource.get(sourceId);
    this.#bySource.delete(sourceId);
    for (const connection of connections?.values() ?? []) this.#end(connection, false);
  }

  #end(connection: ClientConnection, isByClient: boolean): void {
    if (!connection.isStateless) this.#openCount--;
    connection.close();
    this.#parts.closed(connection, isByClient);
  }

  #open(sourceId: number, number: number): ClientConnection {
    const connection = new ClientConnection(++this.#lastId, number, {
      clock: this.#parts.clock,
      credit: new DeliveryCredit(this.#pool),
      reply: (reply) => this.#parts.reply(sourceId, reply),
    });
    if (!connection.isStateless) this.#openCount++;
    getOrInsert(this.#bySource, sourceId, () => new Map()).set(number, connection);
    return connection;
  }
}
