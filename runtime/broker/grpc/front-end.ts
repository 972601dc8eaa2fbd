import type { IncomingHttpHeaders } from 'node:http2';
import type { Socket } from 'node:net';
import type { BrokerSettings } from '../../control/settings.ts';
import type { GrpcConnection } from '../../grpc/connection.ts';
import { GrpcServer } from '../../grpc/server.ts';
import { GrpcStatus } from '../../grpc/status.ts';
import { TurnQueue } from '../../grpc/turn-queue.ts';
import type { HeldBytes } from '../../io/held-bytes.ts';
import type { FrontEndContext } from '../../io/service.ts';
import { MAX_MESSAGE_BYTES } from '../../rocketmq/wire.ts';
import { planMemory } from '../model/memory-plan.ts';
import { UNSIGNED_USER } from '../model/messages.ts';
import type { Reply, Request } from '../model/messages.ts';
import { encodeHost } from '../remoting/host.ts';
import type { Keyring } from '../remoting/keyring.ts';
import type { Wire } from '../remoting/transport.ts';
import { ApiRefusal } from './api.ts';
import { CoreConnection } from './core-connection.ts';
import { Gateway } from './gateway.ts';
import type { Identity } from './gateway.ts';
import { createMethods } from './methods.ts';
import type { Client } from './methods.ts';
import { Moves, RELAYS_BEFORE_MOVE, repeatsRefusedCalls } from './moves.ts';
import { FormerClock, SignerCache, firstValue } from './signature.ts';

const DRAIN_LIMIT_MS = 3000;
const MAX_CLIENT_ID_LENGTH = 255;
/** An SDK makes a call on a new connection within this time, which shows whether it is safe to move. */
const FIRST_CALL_MS = 3000;
/** A load balancer keeps spare connections that carry nothing, and must close them first. Google's waits 600 s. */
const IDLE_MS = 620_000;
const LIMITS = {
  maxMessageBytes: MAX_MESSAGE_BYTES,
  maxStreams: 256,
  maxWindowBytes: 1024 * 1024,
  keepsRequests: true,
  // SDKs compress a message's body, and never the request.
  encodings: ['identity'],
  prefaceMs: IDLE_MS,
  idleMs: IDLE_MS,
  maxFramesInTurn: 16_384,
  // A member that stops must send GOAWAY even to clients that do not repeat a refused call.
  maxGoAwayDelayMs: 500,
};

/** What this front end shares with remoting's: the settings and keys in force, and the thread's account of memory. */
export interface SharedWithRemoting {
  readonly settings: BrokerSettings;
  readonly keyring: Keyring;
  readonly held: HeldBytes;
  shareOf(user: string): string;
}

interface Peer extends Client {
  readonly connection: GrpcConnection;
  readonly host: string;
  readonly bornHost: Uint8Array;
  readonly isSecure: boolean;
  readonly signers: SignerCache;
  wasUnsigned: boolean;
  /** It is empty until the first call, and then that of the latest. */
  clientId: string;
  relayedCalls: number;
}

/** RocketMQ 5's gRPC API on one IO thread. It keeps nothing that a client would miss on another member. */
export class GrpcFrontEnd {
  readonly #context: FrontEndContext<Request>;
  readonly #formerClock = new FormerClock();
  readonly #shared: SharedWithRemoting;
  readonly #server: GrpcServer<Client>;
  readonly #sockets = new Map<Socket, Peer>();
  /** By their numbers in the core. A client's stays until the core has answered all of its calls. */
  readonly #coreConnections = new Map<number, { core: CoreConnection; peer: Peer | undefined }>();
  readonly #moves = new Moves();
  #lastNumber = 0;
  #isDraining = false;
  #onDrained: (() => void) | undefined;

  constructor(context: FrontEndContext<Request>, shared: SharedWithRemoting) {
    this.#context = context;
    this.#shared = shared;
    const gateway = new Gateway(this.#connectToCore().core, () => shared.settings);
    this.#server = new GrpcServer(
      {
        limits: { ...LIMITS, requestBytes: planMemory(context.limits.memoryBytes).intake },
        methods: createMethods(context.config.clusterName, gateway),
        otherwise: (stream, headers) =>
          stream.fail(GrpcStatus.unimplemented, `this broker does not support ${String(headers[':path'])}`),
      },
      { held: shared.held, sweeper: context.sweeper },
    );
  }

  get sockets(): Iterable<Socket> {
    return this.#sockets.keys();
  }

  get connectionCount(): number {
    return this.#sockets.size;
  }

  /** Any TLS has ended before this. A connection that `isMisplaced` was accepted before a rebalance. */
  adopt({ socket, isSecure, isSniffed }: Wire, isMisplaced: boolean): void {
    const host = socket.remoteAddress ?? '0.0.0.0';
    const entry = this.#connectToCore();
    const peer: Peer = this.#server.serve<Peer>(socket, (connection) => ({
      core: entry.core,
      connection,
      turns: new TurnQueue(),
      identify: (headers) => this.#identify(headers, peer),
      host,
      isSecure,
      bornHost: encodeHost({ host, port: socket.remotePort ?? 0 }),
      signers: new SignerCache(this.#formerClock),
      wasUnsigned: false,
      hasAskedRoute: false,
      mustStay: false,
      clientId: '',
      relayedCalls: 0,
    }));
    entry.peer = peer;
    this.#sockets.set(socket, peer);
    socket.on('close', () => {
      this.#sockets.delete(socket);
      peer.core.close();
      if (this.#sockets.size === 0) this.#onDrained?.();
    });
    if (!isSniffed) socket.resume();
    if (this.#isDraining) peer.connection.goAway();
    else if (isMisplaced) this.#move(peer);
  }

  receive(reply: Reply): void {
    if (reply.type !== 'answer') return;
    const entry = this.#coreConnections.get(reply.connection);
    const count = entry?.core.answer(reply.ticket, reply.answer) ?? 0;
    if (reply.isRelayed && entry?.peer) this.#noteRelays(entry.peer, count);
  }

  rebalance(): void {
    for (const peer of this.#sockets.values()) this.#move(peer);
  }

  async drain(): Promise<void> {
    this.#isDraining = true;
    if (this.#sockets.size === 0) return;
    const limit = setTimeout(() => this.#sockets.forEach((_, socket) => socket.destroy()), DRAIN_LIMIT_MS);
    await new Promise<void>((resolve) => {
      this.#onDrained = resolve;
      for (const { connection } of this.#sockets.values()) connection.goAway();
    });
    clearTimeout(limit);
  }

  #connectToCore(): { core: CoreConnection; peer: Peer | undefined } {
    const number = --this.#lastNumber;
    const submit = (request: Request): void => this.#context.submit(request);
    const entry = {
      core: new CoreConnection(number, submit, () => this.#coreConnections.delete(number)),
      peer: undefined,
    };
    this.#coreConnections.set(number, entry);
    return entry;
  }

  #move(peer: Peer): void {
    const moveIfSafe = (): void => {
      if (!peer.mustStay) peer.connection.goAway();
    };
    if (peer.clientId) moveIfSafe();
    else setTimeout(moveIfSafe, FIRST_CALL_MS).unref();
  }

  #noteRelays(peer: Peer, count: number): void {
    if ((peer.relayedCalls += count) < RELAYS_BEFORE_MOVE) return;
    peer.relayedCalls = 0;
    if (peer.mustStay || peer.connection.leaving.aborted) return;
    if (this.#moves.take(`${peer.host} ${peer.clientId}`, performance.now())) peer.connection.goAway();
  }

  #identify(headers: IncomingHttpHeaders, peer: Peer): Identity {
    const { settings, keyring } = this.#shared;
    peer.mustStay ||= !repeatsRefusedCalls(headers);
    if (settings.tlsMode === 'Required' && !peer.isSecure)
      throw new ApiRefusal('FORBIDDEN', 'this cluster takes only TLS connections (spec.tls.mode)');
    const user = peer.signers.identify(headers, settings.auth.mode, keyring);
    const clientId = firstValue(headers['x-mq-client-id']);
    if (!clientId || clientId.length > MAX_CLIENT_ID_LENGTH)
      throw new ApiRefusal(
        'CLIENT_ID_REQUIRED',
        `x-mq-client-id must have 1 to ${MAX_CLIENT_ID_LENGTH} characters`,
      );
    if (user === UNSIGNED_USER && !peer.wasUnsigned)
      this.#context.submit({ type: 'unsigned', host: peer.host });
    peer.wasUnsigned ||= user === UNSIGNED_USER;
    peer.clientId = clientId;
    peer.connection.countAgainst(this.#shared.shareOf(user));
    return { user, clientId, bornHost: peer.bornHost };
  }
}
