// Carries a replica's signals and records over the simulated network.
import type { LinkId, Shipment, Signal } from '../../../runtime/broker/replication/protocol.ts';
import type { LinkEffect } from '../../../runtime/broker/replication/store-effects.ts';
import type { Socket } from './network.ts';
import type { Process } from './process.ts';

type Packet = Signal | Shipment<Buffer>;
const NO_BYTES = Buffer.alloc(0);

export class ReplicationLinks {
  readonly #process: Process;
  readonly #sockets = new Map<LinkId, Socket<Packet, Packet>>();
  #lastAccepted = 0;

  constructor(process: Process) {
    this.#process = process;
  }

  perform(effect: LinkEffect) {
    const { link } = effect;
    if (effect.kind === 'dial') {
      const socket = this.#process.dial<Packet, Packet>(effect.host, ({ links }, far) =>
        links.#attach(++links.#lastAccepted, far),
      );
      return this.#attach(link, socket);
    }
    if (effect.kind === 'send') return void this.#sockets.get(link)?.send(effect.signal);
    const { log } = this.#process.store;
    // Records that have been deleted cannot be read, which ends the connection.
    if (effect.kind === 'close' || (effect.to > effect.from && effect.from < log.start))
      return this.#close(link);
    const pieces = log.between(effect.from, effect.to).map(({ bytes }) => bytes);
    const records = pieces.length > 1 ? Buffer.concat(pieces) : (pieces[0] ?? NO_BYTES);
    this.#sockets.get(link)?.send({ type: 'records', records, commit: effect.commit });
  }

  #attach(link: LinkId, socket: Socket<Packet, Packet>) {
    this.#sockets.set(link, socket);
    socket.onClose = () => this.#closed(link);
    socket.onPacket = (packet) => {
      this.#process.replica.receive(link, packet);
      this.#process.react();
    };
  }

  #close(link: LinkId) {
    this.#sockets.get(link)?.close();
    this.#process.clock.soon(() => this.#closed(link));
  }

  #closed(link: LinkId) {
    if (!this.#sockets.delete(link)) return;
    this.#process.replica.linkClosed(link);
    this.#process.react();
  }
}
