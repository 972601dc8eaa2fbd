import { createServer } from 'node:http2';
import type { IncomingHttpHeaders, ServerHttp2Session, ServerHttp2Stream } from 'node:http2';
import type { Socket } from 'node:net';
import type { BrokerSettings } from '../../control/settings.ts';
import type { FrontEndContext } from '../../io/service.ts';
import { isGrpcRequest, RESET_ALLOWANCE, takeStream } from '../../rpc/grpc/wire.ts';
import { KEEP_ALIVE_TIMEOUT_MS } from '../../rpc/limits.ts';
import { GrpcStatus } from '../../rpc/statuses.ts';
import { UNSIGNED_USER } from '../model/messages.ts';
import type { Reply, Request } from '../model/messages.ts';
import { InnerClient } from '../core/inner-client.ts';
import { encodeHost } from '../remoting/host.ts';
import type { Keyring } from '../remoting/keyring.ts';
import type { Wire } from '../remoting/transport.ts';
import { ApiRefusal, statusOf } from './api.ts';
import { methodNamed } from '../../rocketmq/methods.ts';
import { hasArrived } from './arrival.ts';
import { GrpcCall, refuseStream } from './call.ts';
import { Consuming } from './consuming.ts';
import { Gateway } from './gateway.ts';
import type { Sender } from './gateway.ts';
import { unaryMethods } from './methods.ts';
import type { UnaryMethod } from './methods.ts';
import { Sessions } from './sessions.ts';
import { firstValue, identifySigner } from './signature.ts';

const DRAIN_LIMIT_MS = 3000;
const MAX_CLIENT_ID_LENGTH = 255;
const OPTIONS = {
  settings: { maxConcurrentStreams: 256, initialWindowSize: 1024 * 1024 },
  maxSessionMemory: 64,
  ...RESET_ALLOWANCE,
};
const CONNECTION_WINDOW_BYTES = 4 * 1024 * 1024;
/** By the API's codes. SDKs look for the refusal of a Telemetry stream only in its gRPC status. */
const STREAM_STATUSES: Readonly<Record<string, number>> = {
  UNAUTHORIZED: GrpcStatus.unauthenticated,
  FORBIDDEN: GrpcStatus.permissionDenied,
  CLIENT_ID_REQUIRED: GrpcStatus.invalidArgument,
};

/** Where the keys and settings in force are. */
export interface Doorkeeper {
  readonly settings: BrokerSettings;
  readonly keyring: Keyring;
}

interface Peer {
  readonly host: string;
  readonly bornHost: Uint8Array;
  readonly isSecure: boolean;
  wasUnsigned: boolean;
}

/** RocketMQ 5's gRPC API on one IO thread. It keeps nothing that a client would miss on another member. */
export class GrpcFrontEnd {
  readonly sockets = new Set<Socket>();
  readonly #context: FrontEndContext<Request>;
  readonly #door: Doorkeeper;
  readonly #client: InnerClient;
  readonly #sessions: Sessions;
  readonly #consuming: Consuming;
  readonly #unary: Readonly<Record<string, UnaryMethod>>;
  readonly #server = createServer(OPTIONS);
  readonly #connections = new Set<ServerHttp2Session>();
  readonly #closing = new AbortController();

  constructor(context: FrontEndContext<Request>, door: Doorkeeper) {
    this.#context = context;
    this.#door = door;
    this.#client = new InnerClient((request) => context.submit(request));
    const gateway = new Gateway(this.#client, () => door.settings);
    this.#sessions = new Sessions(gateway);
    this.#consuming = new Consuming(gateway);
    this.#unary = unaryMethods(context.config.clusterName, gateway, this.#sessions, this.#consuming);
    this.#server.on('sessionError', () => undefined);
  }

  /** Any TLS has ended before this. */
  adopt({ socket, isSecure, isSniffed }: Wire): void {
    const host = socket.remoteAddress ?? '0.0.0.0';
    const peer = {
      host,
      isSecure,
      bornHost: encodeHost({ host, port: socket.remotePort ?? 0 }),
      wasUnsigned: false,
    };
    this.sockets.add(socket.on('close', () => this.sockets.delete(socket)));
    this.#server.once('session', (connection) => {
      this.#connections.add(connection.on('close', () => this.#connections.delete(connection)));
      connection.once(
        'connect',
        () => connection.destroyed || connection.setLocalWindowSize(CONNECTION_WINDOW_BYTES),
      );
      // Clients send a heartbeat every 10 s, but a load balancer keeps spare connections that carry none.
      connection.setTimeout(KEEP_ALIVE_TIMEOUT_MS, () => connection.destroy());
      connection.on('stream', (stream, headers) => this.#accept(stream, headers, peer));
    });
    this.#server.emit('connection', socket);
    if (!isSniffed) socket.resume();
  }

  receive(reply: Reply): void {
    this.#client.receive(reply);
  }

  async drain(): Promise<void> {
    const closed = [...this.#connections].map((it) => new Promise<void>((resolve) => it.close(resolve)));
    this.#closing.abort();
    this.#sessions.endAll();
    const limit = setTimeout(() => this.#connections.forEach((it) => it.destroy()), DRAIN_LIMIT_MS);
    await Promise.all(closed);
    clearTimeout(limit);
  }

  #accept(stream: ServerHttp2Stream, headers: IncomingHttpHeaders, peer: Peer): void {
    takeStream(stream);
    if (stream.destroyed || stream.closed) return;
    if (!isGrpcRequest(headers)) return stream.resume().respond({ ':status': 415 }, { endStream: true });
    const name = String(headers[':path']).split('/').at(-1)!;
    const method = methodNamed(name) as ReturnType<typeof methodNamed> | undefined;
    const isStream = name === 'ReceiveMessage' || name === 'Telemetry';
    if (!method || method.path !== headers[':path'] || !(isStream || name in this.#unary))
      return refuseStream(
        stream,
        GrpcStatus.unimplemented,
        `this broker does not support ${String(headers[':path'])}`,
      );
    const call = new GrpcCall(
      stream,
      headers,
      { ...method, requestStream: name === 'Telemetry' },
      this.#context.sweeper,
    );
    let sender: Sender;
    // Before the request is read, so that a stranger's takes no memory.
    try {
      sender = this.#identify(headers, peer);
    } catch (error) {
      if (name === 'Telemetry')
        return refuseStream(
          stream,
          STREAM_STATUSES[statusOf(error).code] ?? GrpcStatus.internal,
          (error as Error).message,
        );
      stream.resume();
      return void answer(call, () => Promise.reject(error as Error));
    }
    if (name === 'Telemetry') return this.#sessions.open(call, sender);
    call.read((request) => void answer(call, () => this.#serve(name, request, call, sender)));
  }

  async #serve(
    name: string,
    request: never,
    { stream, deadlineMs }: GrpcCall,
    sender: Sender,
  ): Promise<object[]> {
    if (name !== 'ReceiveMessage') return [await this.#unary[name]!(request, sender)];
    const gone = new AbortController();
    stream.once('close', () => gone.abort());
    return this.#consuming.receive(request, sender, {
      deadlineMs,
      gone: gone.signal,
      closing: this.#closing.signal,
      hasArrived: () => hasArrived(stream, deadlineMs),
    });
  }

  #identify(headers: IncomingHttpHeaders, peer: Peer): Sender {
    const { settings, keyring } = this.#door;
    if (settings.tlsMode === 'Required' && !peer.isSecure)
      throw new ApiRefusal('FORBIDDEN', 'this cluster takes only TLS connections (spec.tls.mode)');
    const user = identifySigner(headers, settings.auth.mode, keyring, Date.now());
    const clientId = firstValue(headers['x-mq-client-id']);
    if (!clientId || clientId.length > MAX_CLIENT_ID_LENGTH)
      throw new ApiRefusal(
        'CLIENT_ID_REQUIRED',
        `x-mq-client-id must have 1 to ${MAX_CLIENT_ID_LENGTH} characters`,
      );
    if (user === UNSIGNED_USER && !peer.wasUnsigned)
      this.#context.submit({ type: 'unsigned', host: peer.host });
    peer.wasUnsigned ||= user === UNSIGNED_USER;
    return { user, clientId, bornHost: peer.bornHost };
  }
}

/** The API has its errors in the response. */
async function answer(call: GrpcCall, work: () => Promise<object[]>): Promise<void> {
  try {
    call.write(await work());
  } catch (error) {
    call.write([{ status: statusOf(error) }]);
  }
  call.end();
}
