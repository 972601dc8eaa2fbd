import type { Socket } from 'node:net';
import type { Traffic } from '../metrics/samples.ts';
import type { FrontEnd } from '../io/service.ts';

/** A connection that carries this much between two samples is busy. Even in small calls, less is a few percent of a thread. */
const BUSY_BYTES = 64 * 1024;
/** A connection may come and go between two samples, so this many new ones count as a busy one. */
const OPENED_PER_BUSY = 16;

type Clients = Pick<FrontEnd<unknown>, 'sockets' | 'connectionCount'>;

/** Samples one IO thread's event loop, how many of its clients are busy, and what its clients have yet to take. */
export class TrafficMeter {
  #loop = performance.nodeTiming.uvMetricsInfo;
  #backedUp = new Map<Socket, { takenBytes: number; since: number }>();
  readonly #carriedBytes = new WeakMap<Socket, number>();
  #adopted = 0;

  /** `adopted` counts the sockets that the thread has taken since it started. */
  take(clients: Clients, adopted: number): Traffic {
    const { sockets, connectionCount } = clients;
    const now = performance.now();
    const [before, loop] = [this.#loop, performance.nodeTiming.uvMetricsInfo];
    const traffic: Traffic = {
      connections: connectionCount,
      busyConnections: this.#countBusy(clients, adopted),
      unsentBytes: 0,
      wakeUps: loop.loopCount - before.loopCount,
      events: loop.events - before.events,
    };
    const known = this.#backedUp;
    this.#loop = loop;
    this.#backedUp = new Map();
    for (const socket of sockets) {
      const bytes = socket.writableLength;
      if (bytes === 0) continue;
      traffic.unsentBytes += bytes;
      const takenBytes = socket.bytesWritten - bytes;
      const last = known.get(socket);
      const since = last?.takenBytes === takenBytes ? last.since : now;
      this.#backedUp.set(socket, { takenBytes, since });
      if (now - since > (traffic.stalledReader?.forMs ?? 0)) {
        const address = `${socket.remoteAddress}:${socket.remotePort}`;
        traffic.stalledReader = { address, bytes, forMs: now - since };
      }
    }
    return traffic;
  }

  /** A connection whose socket the front end does not show is taken to be busy. */
  #countBusy({ sockets, connectionCount }: Clients, adopted: number): number {
    let busy = connectionCount + (adopted - this.#adopted) / OPENED_PER_BUSY;
    this.#adopted = adopted;
    for (const socket of sockets) {
      const bytes = socket.bytesRead + (socket.bytesWritten || 0);
      busy -= 1 - Math.min(1, (bytes - (this.#carriedBytes.get(socket) ?? 0)) / BUSY_BYTES);
      this.#carriedBytes.set(socket, bytes);
    }
    return Math.max(0, busy);
  }
}
