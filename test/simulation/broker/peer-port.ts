// Stands in for the TLS sockets on which the real Replicator ships the log, over the simulated network.
import { EventEmitter } from 'node:events';
import type { Address } from '../../../runtime/control/settings.ts';
import type { Socket } from './network.ts';
import type { Process } from './process.ts';

class PeerSocket extends EventEmitter {
  destroyed = false;
  errored: Error | null = null;
  readonly #process: Process;
  readonly #socket: Socket<Buffer, Buffer>;
  #corked: Uint8Array[] | undefined;

  constructor(process: Process, socket: Socket<Buffer, Buffer>) {
    super();
    this.#process = process;
    this.#socket = socket;
    socket.onPacket = (bytes) => this.emit('data', bytes);
    socket.onClose = () => this.destroy();
  }

  setNoDelay() {
    return this;
  }

  /** Skipped time would pass for silence. The replica's own patience ends a silent link anyway. */
  setTimeout() {
    return this;
  }

  cork() {
    this.#corked = [];
  }

  uncork() {
    this.#socket.send(Buffer.concat(this.#corked!));
    this.#corked = undefined;
  }

  write(bytes: Uint8Array, onWritten?: () => void) {
    if (this.#corked) this.#corked.push(bytes);
    else this.#socket.send(Buffer.from(bytes));
    if (onWritten) queueMicrotask(onWritten);
    return true;
  }

  destroy(error?: Error) {
    if (this.destroyed) return;
    [this.destroyed, this.errored] = [true, error ?? null];
    this.#socket.close();
    this.#process.soon(() => this.emit('close'));
  }
}

export class SimulatedPort {
  readonly #process: Process;
  readonly #protocols = new Map<string, (socket: PeerSocket) => void>();
  readonly noteFailure: (error: Error) => void;

  constructor(process: Process, noteFailure: (error: Error) => void) {
    this.#process = process;
    this.noteFailure = noteFailure;
  }

  serve(protocol: string, take: (socket: PeerSocket) => void) {
    this.#protocols.set(protocol, take);
  }

  dial({ host }: Address, protocols: string | string[]) {
    const alpnProtocol = [protocols].flat()[0]!;
    const wrap = (process: Process, socket: Socket<Buffer, Buffer>) =>
      Object.assign(new PeerSocket(process, socket), { alpnProtocol });
    const socket = this.#process.dial<Buffer, Buffer>(host, (peer, far) =>
      peer.port.#protocols.get(alpnProtocol)!(wrap(peer, far)),
    );
    return wrap(this.#process, socket);
  }
}
