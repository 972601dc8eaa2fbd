import type { Socket } from 'node:net';
import { connect, createSecureContext, createServer } from 'node:tls';
import type { SecureContext, Server, TLSSocket } from 'node:tls';
import type { Logger } from 'pino';
import { TLS_NAMES } from '../../control/pod-config.ts';
import type { Address } from '../../control/settings.ts';
import type { MemberTls } from '../../io/member-tls.ts';

const HANDSHAKE_TIMEOUT_MS = 5000;

/**
 * Makes connections between the members of one cluster, over mutual TLS. The handshake names a protocol and its
 * version.
 */
export class PeerPort {
  readonly #protocols = new Map<string, (socket: TLSSocket) => void>();
  #secureContext!: SecureContext;
  readonly #server: Server;
  readonly #log: Logger;
  #lastFailure: string | undefined;

  constructor(memberTls: MemberTls, log: Logger) {
    this.#log = log;
    this.#server = createServer(
      {
        requestCert: true,
        ALPNCallback: ({ protocols }) => protocols.find((protocol) => this.#protocols.has(protocol)),
        handshakeTimeout: HANDSHAKE_TIMEOUT_MS,
      },
      (socket) => (this.#protocols.get(socket.alpnProtocol || '') ?? (() => socket.destroy()))(socket),
    ).on('tlsClientError', (error, socket) => {
      this.noteFailure(error);
      socket.destroy();
    });
    memberTls((tls) => {
      this.#secureContext = createSecureContext(tls);
      this.#server.setSecureContext(tls);
    });
  }

  serve(protocol: string, take: (socket: TLSSocket) => void): void {
    this.#protocols.set(protocol, take);
  }

  accept(socket: Socket): void {
    this.#server.emit('connection', socket);
  }

  /**
   * Of several protocols, the peer takes the first that it knows. If `room` is given, every chunk is read into that
   * buffer, and lasts only until its `data` event ends.
   */
  dial({ host, port }: Address, protocol: string | string[], room?: Buffer): TLSSocket {
    const identity = { secureContext: this.#secureContext, servername: TLS_NAMES.member };
    const callback = (length: number): boolean => (socket.emit('data', room!.subarray(0, length)), true);
    const reading = room && { onread: { buffer: room, callback } };
    const socket = connect({ host, port, ...identity, ...reading, ALPNProtocols: [protocol].flat() });
    return socket;
  }

  /** Peers dial several times a second, so a failure is logged once until it changes. */
  noteFailure({ message }: Error): void {
    if (message !== this.#lastFailure) this.#log.warn({ cause: message }, 'a link to a member failed');
    this.#lastFailure = message;
  }
}
