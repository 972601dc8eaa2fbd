import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Server, type Socket } from 'node:net';
import { setTimeout } from 'node:timers/promises';

export const LOOPBACK = '127.0.0.1';

const MAX_CONNECTIONS = 10_000;
/** A connection waits this long for a member, since it has been accepted and can no longer be refused. */
const HOLD_MS = 2000;
const RETRY_MS = 10;
const SOCKET_OPTIONS = { allowHalfOpen: true, noDelay: true };

/**
 * Stands in for one port of a Service. New connections go to its targets in turn, and open ones stay where they are.
 */
export class Forwarder {
  /** Returns the loopback ports to which new connections may go. */
  targets: () => readonly number[] = () => [];

  readonly #server: Server = createServer(SOCKET_OPTIONS, (client) => void this.#forward(client));
  readonly #clients = new Set<Socket>();
  #turn = 0;

  static async listen(port: number): Promise<Forwarder> {
    const forwarder = new Forwarder();
    forwarder.#server.maxConnections = MAX_CONNECTIONS;
    await once(forwarder.#server.listen(port, LOOPBACK), 'listening');
    return forwarder;
  }

  get port(): number {
    return (this.#server.address() as AddressInfo).port;
  }

  async stop(): Promise<void> {
    for (const client of this.#clients) client.destroy();
    await this.#server[Symbol.asyncDispose]();
  }

  async #forward(client: Socket): Promise<void> {
    this.#clients.add(client);
    client.on('error', () => client.destroy());
    client.on('close', () => this.#clients.delete(client));
    const member = await this.#dial(client);
    if (!member || client.destroyed) {
      member?.destroy();
      client.destroy();
      return;
    }
    member.on('error', () => member.destroy());
    member.on('close', () => client.destroySoon());
    client.on('close', () => member.destroySoon());
    client.pipe(member).pipe(client);
  }

  async #dial(client: Socket): Promise<Socket | undefined> {
    const deadline = performance.now() + HOLD_MS;
    while (!client.destroyed && performance.now() < deadline) {
      const targets = this.targets();
      const port = targets[this.#turn++ % targets.length];
      const member = port === undefined ? undefined : await reach(port);
      if (member) return member;
      await setTimeout(RETRY_MS);
    }
    return undefined;
  }
}

function reach(port: number): Promise<Socket | undefined> {
  const socket = connect({ ...SOCKET_OPTIONS, host: LOOPBACK, port });
  return once(socket, 'connect').then(
    () => socket,
    () => undefined,
  );
}
