import { connect } from 'node:net';
import type { Socket } from 'node:net';
import { connect as connectTls, createSecureContext } from 'node:tls';
import type { SecureContext } from 'node:tls';
import { TLS_NAMES } from '../../control/pod-config.ts';
import type { Address } from '../../control/settings.ts';
import type { MemberTls } from '../../io/member-tls.ts';
import type { ServerTls } from '../../io/server-tls.ts';

const TLS_HANDSHAKE = 0x16;
/** Clients may connect some time before their first request. */
const FIRST_BYTE_TIMEOUT_MS = 120_000;

export interface Wire {
  readonly socket: Socket;
  readonly isSecure: boolean;
  /** The socket's first bytes have been read and put back. */
  readonly isSniffed?: boolean;
  /**
   * Resets the connection. Java clients then fail their waiting requests at once, while after an orderly close older
   * ones wait for them to time out.
   */
  reset(): void;
}

/** Takes plain and TLS connections on the same port, and tells them apart by the first byte, as RocketMQ does. */
export class Transport {
  #memberContext!: SecureContext;
  readonly #startTls: ((socket: Socket) => void) | undefined;
  /** Connections in their handshakes are keyed by address, since nothing else ties a TLS socket to the one under it. */
  readonly #opening = new Map<string, (secure: Socket) => void>();

  constructor(serverTls: ServerTls | undefined, memberTls: MemberTls) {
    memberTls((tls) => (this.#memberContext = createSecureContext(tls)));
    // A follower of release 0.1 forwards clients to this port, and trusts only the cluster's own CA.
    this.#startTls = serverTls?.(
      {
        ALPNProtocols: ['h2'],
        SNICallback: (name, done) => done(null, name === TLS_NAMES.member ? this.#memberContext : undefined),
      },
      (secure) => this.#opening.get(endsOf(secure))?.(secure),
    );
  }

  get handshakes(): number {
    return this.#opening.size;
  }

  accept(socket: Socket, take: (wire: Wire) => void): void {
    const reset = (): void => {
      if (!socket.destroyed) socket.resetAndDestroy();
    };
    const startTls = this.#startTls;
    if (!startTls) return take({ socket, isSecure: false, reset });
    const ends = endsOf(socket);
    const giveUp = setTimeout(reset, FIRST_BYTE_TIMEOUT_MS);
    const forget = (): void => void (clearTimeout(giveUp), this.#opening.delete(ends));
    this.#opening.set(ends, (secure) => {
      forget();
      take({
        socket: secure,
        isSecure: true,
        isSniffed: true,
        reset: () => (reset(), void secure.destroy()),
      });
    });
    socket.on('error', () => undefined).on('close', forget);
    socket.once('readable', () => {
      const first = socket.read() as Buffer | null;
      if (!first) return void socket.destroy();
      socket.unshift(first);
      if (first[0] === TLS_HANDSHAKE) return startTls(socket);
      forget();
      take({ socket, isSecure: false, isSniffed: true, reset });
    });
  }

  dialMember(address: Address): Socket {
    if (!this.#startTls) return connect(address);
    return connectTls({ ...address, secureContext: this.#memberContext, servername: TLS_NAMES.member });
  }
}

function endsOf({ remoteAddress, remotePort, localPort }: Socket): string {
  return `${remoteAddress} ${remotePort} ${localPort}`;
}
