import type { Socket } from 'node:net';
import type { Traffic } from '../metrics/samples.ts';
import type { FrontEnd } from '../io/service.ts';

/** Samples one IO thread's event loop, and what its clients have yet to take. */
export class TrafficMeter {
  #loop = performance.nodeTiming.uvMetricsInfo;
  #backedUp = new Map<Socket, { takenBytes: number; since: number }>();

  take({ sockets, connectionCount }: FrontEnd<unknown>): Traffic {
    const now = performance.now();
    const [before, loop] = [this.#loop, performance.nodeTiming.uvMetricsInfo];
    const traffic: Traffic = {
      connections: connectionCount,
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
}
