import { createServer, type IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import { WebSocketServer } from 'ws';
import { CLIENT_PROTOCOL, type PeersNotice } from '../model/client-protocol.ts';
import type { Listener } from '../../control/pod-config.ts';
import type { RpcSettings, Settings } from '../../control/settings.ts';
import type { BufferSweeper } from '../../io/buffer-sweeper.ts';
import { HeldBytes } from '../../io/held-bytes.ts';
import type { ServerTls } from '../../io/server-tls.ts';
import type { FrontEnd, FrontEndContext } from '../../io/service.ts';
import { warnRarely } from '../../logging/logger.ts';
import { AccessLog } from '../../logging/access-log.ts';
import type { StageTimes } from '../../metrics/stages.ts';
import {
  HEADERS_TIMEOUT_MS,
  MAX_REQUEST_BYTES,
  REQUEST_TIMEOUT_MS,
  UPLOAD_TIMEOUT_MS,
} from '../model/limits.ts';
import type { Catalog, GrpcBinding, Reply, Request } from '../model/messages.ts';
import { findSiteRejection, isRoot } from './access.ts';
import type { Callers } from './callers.ts';
import { Channel, type Transport, type TransportHost } from './channel.ts';
import { Cors } from './cors.ts';
import { HttpRequest } from './http-request.ts';
import { HttpTransport } from './http-transport.ts';
import { IDLE_LOOK_INTERVAL_MS } from './idle-watch.ts';
import { DRAINING, NOT_FOUND, type Rejection, UNAUTHORIZED } from './rejections.ts';
import { Routes } from './routes.ts';
import { Tunnel } from './tunnel.ts';
import { WebSocketTransport } from './websocket-transport.ts';

const TIMEOUT_CHECK_INTERVAL_MS = 1000;

/** Loads a protocol's code, and resolves to a function that makes the transport of one connection. */
type LoadTransports = (host: TransportHost) => Promise<(channel: Channel) => Transport>;

interface Connection {
  readonly channel: Channel;
  transport: Transport;
}

/** Serves one IO thread's connections, of every protocol. */
export class RpcFrontEnd implements FrontEnd<Reply>, TransportHost {
  readonly stages: StageTimes;
  readonly callers: Callers;
  readonly held: HeldBytes;
  readonly sweeper: BufferSweeper;
  readonly allowedHosts: readonly string[] | undefined;
  catalog: Catalog = { isServing: false, routes: [], grpc: [] };
  routes = new Routes(this.catalog);
  cors: Cors | undefined;
  accessLog: AccessLog | undefined;
  bindings = new Map<string, GrpcBinding>();
  peersJson = '';

  readonly #context: FrontEndContext<Request>;
  /** This includes the sockets that are still in their TLS handshake. */
  readonly #sockets = new Set<Socket>();
  readonly #channels = new Map<number, Channel>();
  readonly #connections = new Map<Socket, Connection>();
  readonly #acceptHttp: (socket: Socket) => void;
  readonly #acceptGrpc: (socket: Socket) => void;
  readonly #http = createServer({
    headersTimeout: HEADERS_TIMEOUT_MS,
    requestTimeout: REQUEST_TIMEOUT_MS,
    // Idle connections are closed by `IdleWatch` instead.
    keepAliveTimeout: 0,
    connectionsCheckingInterval: TIMEOUT_CHECK_INTERVAL_MS,
    IncomingMessage: HttpRequest,
    // Java's client offers h2c with its first request, and goes on in HTTP/1.1 if that is ignored.
    shouldUpgradeCallback: ({ headers }) => {
      const protocol = headers.upgrade?.toLowerCase();
      if (!this.catalog.isApplication) return protocol === 'websocket';
      // A tunnel cannot carry a request's body, so such a request is served as if it had made no offer.
      return protocol !== 'h2c' && !headers['transfer-encoding'] && !Number(headers['content-length']);
    },
  });
  readonly #webSockets = new WebSocketServer({
    noServer: true,
    clientTracking: false,
    maxPayload: MAX_REQUEST_BYTES,
    verifyClient: ({ req }, answer) => {
      const rejection = this.#findRejection(req);
      if (rejection)
        this.accessLog?.write({
          status: rejection.status,
          protocol: 'http',
          address: req.socket.remoteAddress ?? '',
          verb: req.method,
          url: req.url,
        });
      answer(!rejection, rejection?.status, rejection?.why, rejection?.headers);
    },
  });
  readonly #loadGrpc: LoadTransports;
  #grpcTransports: ReturnType<LoadTransports> | undefined;
  #nextConnectionId = 0;
  #tunnels = 0;
  #onDrained: (() => void) | undefined;

  constructor(
    context: FrontEndContext<Request>,
    callers: Callers,
    tls: ServerTls | undefined,
    loadGrpc: LoadTransports,
  ) {
    const warn = warnRarely(context.log, 'closed a client connection');
    this.#context = context;
    this.#loadGrpc = loadGrpc;
    this.stages = context.stages;
    this.callers = callers;
    this.sweeper = context.sweeper;
    // With TLS, a browser itself refuses a name that the certificate lacks.
    this.allowedHosts = tls ? undefined : context.config.allowedHosts;
    this.held = new HeldBytes(context.limits.memoryBytes, () =>
      warn('unfinished requests and unread responses hold too much memory'),
    );
    const serveHttp = (socket: Socket): void => this.#serveHttp(socket);
    const serveGrpc = (socket: Socket): void => void this.#serveGrpc(socket);
    this.#acceptHttp = tls?.({ ALPNProtocols: ['http/1.1'] }, serveHttp) ?? serveHttp;
    this.#acceptGrpc = tls?.({ ALPNProtocols: ['h2'] }, serveGrpc) ?? serveGrpc;
    callers.onChange = () => this.#review();
    this.#http.on('request', (request, response) => {
      const { transport } = this.#connections.get(request.socket) ?? {};
      if (transport instanceof HttpTransport) transport.serve(request, response);
    });
    this.#http.on('upgrade', (request, stream, head) => {
      // Node wraps the socket of an upgrade that declares a body, which no WebSocket client sends.
      if (stream === request.socket) return this.#upgrade(request, head);
      stream.on('error', () => undefined);
      request.socket.destroy();
    });
    // A server enforces its timeouts only from this event on, and this one never listens.
    this.#http.emit('listening');
    setInterval(() => this.#closeIdle(), IDLE_LOOK_INTERVAL_MS).unref();
    this.configure(context.config.settings);
  }

  get sockets(): Iterable<Socket> {
    return this.#channels.values().map(({ socket }) => socket);
  }

  get connectionCount(): number {
    return this.#sockets.size;
  }

  adopt(socket: Socket, listener: Listener): void {
    this.#sockets.add(socket.on('error', () => undefined));
    socket.on('close', () => {
      this.#sockets.delete(socket);
      this.#checkDrained();
    });
    (listener === 'grpc' ? this.#acceptGrpc : this.#acceptHttp)(socket);
  }

  submit(request: Request): void {
    this.#context.submit(request);
  }

  receive(reply: Reply): void {
    if (!('type' in reply)) return this.#channels.get(reply[0])?.answer(reply[1], reply[2], reply[3]);
    if (reply.type === 'signal')
      return this.#channels.get(reply.connectionId)?.receive(reply.callId, reply.signal);
    this.catalog = reply.catalog;
    this.routes = new Routes(reply.catalog);
    const { isApplication, routes } = reply.catalog;
    const takesUploads =
      isApplication || routes.some(({ maxBodyBytes = 0 }) => maxBodyBytes > MAX_REQUEST_BYTES);
    this.#http.requestTimeout = takesUploads ? UPLOAD_TIMEOUT_MS : REQUEST_TIMEOUT_MS;
    this.bindings = new Map(reply.catalog.grpc.map((binding) => [binding.path, binding]));
    this.#review();
  }

  configure(settings: Settings): void {
    const { peers = [], cors, accessLog } = settings as RpcSettings;
    this.accessLog = accessLog ? (this.accessLog ?? new AccessLog(this.#context.log)) : undefined;
    this.cors = cors && new Cors(cors);
    this.peersJson = JSON.stringify({ self: this.#context.memberName, peers } satisfies PeersNotice);
    this.#review();
  }

  rebalance(): void {
    for (const { transport } of this.#connections.values()) transport.askToReconnect();
  }

  drain(): Promise<void> {
    const { promise, resolve } = Promise.withResolvers<void>();
    this.#onDrained = resolve;
    this.#checkDrained();
    for (const { transport } of this.#connections.values()) transport.closeGracefully();
    return promise;
  }

  /** Tunnels stay open until the workers stop, so that the application's own shutdown can close them. */
  #checkDrained(): void {
    if (this.#sockets.size <= this.#tunnels) this.#onDrained?.();
  }

  #closeIdle(): void {
    for (const { transport } of this.#connections.values())
      if (transport instanceof HttpTransport) transport.closeIfIdle();
  }

  #review(): void {
    for (const { transport } of this.#connections.values()) transport.review?.();
  }

  #serveHttp(socket: Socket): void {
    this.#open(socket, (channel) => new HttpTransport(channel));
    this.#http.emit('connection', socket);
    socket.resume();
  }

  /** The gRPC code is loaded at the first connection, so that a pod with no gRPC client saves its memory. */
  async #serveGrpc(socket: Socket): Promise<void> {
    const createTransport = await (this.#grpcTransports ??= this.#loadGrpc(this));
    if (!socket.destroyed) this.#open(socket, createTransport);
  }

  #open(socket: Socket, createTransport: (channel: Channel) => Transport): void {
    const channel = new Channel(this.#nextConnectionId++, socket, this);
    const transport = createTransport(channel);
    this.#channels.set(channel.id, channel);
    this.#connections.set(socket, { channel, transport });
    socket.on('close', () => {
      this.#channels.delete(channel.id);
      this.#connections.delete(socket);
      channel.close();
    });
    if (this.#onDrained) transport.closeGracefully();
  }

  #findRejection(request: IncomingMessage): Rejection | undefined {
    if (this.#onDrained) return DRAINING;
    if (!isRoot(request)) return NOT_FOUND;
    const rejection = findSiteRejection(request, this);
    if (rejection) return rejection;
    return this.callers.admits(request.headers) ? undefined : UNAUTHORIZED;
  }

  #openTunnel(connection: Connection, request: IncomingMessage, head: Buffer): void {
    const http = connection.transport as HttpTransport;
    const tunnel = (connection.transport = new Tunnel(connection.channel, request, head));
    if (this.#onDrained) return tunnel.reject(DRAINING);
    this.#tunnels++;
    request.socket.prependListener('close', () => this.#tunnels--);
    http.upgrade(request, tunnel);
  }

  #upgrade(request: IncomingMessage, head: Buffer): void {
    const { socket, headers } = request;
    const connection = this.#connections.get(socket);
    if (!connection) return;
    if (this.catalog.isApplication) return this.#openTunnel(connection, request, head);
    this.#webSockets.handleUpgrade(request, socket, head, (webSocket) => {
      const { channel } = connection;
      const way = {
        address: channel.address,
        grpcPath: undefined,
        isOwnClient: webSocket.protocol === CLIENT_PROTOCOL,
      };
      connection.transport = new WebSocketTransport(
        webSocket,
        channel,
        this.callers.identify(headers, way)!,
        headers,
      );
    });
  }
}
