import type { IncomingHttpHeaders } from 'node:http2';
import type { Socket } from 'node:net';
import type { HeldBytes } from '../io/held-bytes.ts';
import { type ConnectionHost, GrpcConnection } from './connection.ts';
import { DEFAULT_WINDOW_BYTES, type GrpcLimits, SWEEP_MS } from './limits.ts';
import { createBudgets } from './request-budget.ts';
import { GrpcStatus, statusTrailers } from './status.ts';
import type { GrpcStream } from './stream.ts';
import { parseTimeoutMs } from './timeout.ts';

/** Begins a call, of which only the headers have been read. `Client` is what its service knows of the connection. */
export type GrpcMethod<Client> = (stream: GrpcStream, headers: IncomingHttpHeaders, client: Client) => void;

export interface GrpcService<Client> {
  readonly limits: GrpcLimits;
  /** By path. */
  readonly methods: ReadonlyMap<string, GrpcMethod<Client>>;
  /** Takes the calls of every other path. */
  readonly otherwise: GrpcMethod<Client>;
}

export interface ThreadMemory {
  readonly held: Pick<HeldBytes, 'set' | 'limitBytes'>;
  readonly sweeper: ConnectionHost['sweeper'];
}

/** Serves a table of methods on one IO thread. @grpc/grpc-js bounds no memory, and misreads a deadline of 60 years. */
export class GrpcServer<Client> {
  readonly #service: GrpcService<Client>;
  readonly #host: ConnectionHost;
  readonly #connections = new Set<GrpcConnection>();

  constructor(service: GrpcService<Client>, { held, sweeper }: ThreadMemory) {
    const { limits } = service;
    // One connection whose streams all wait with full windows then holds half of what the thread may.
    const affordableBytes = Math.floor(held.limitBytes / 2 / limits.maxStreams);
    const windowBytes = Math.max(DEFAULT_WINDOW_BYTES, Math.min(affordableBytes, limits.maxWindowBytes));
    this.#service = service;
    const budgets = createBudgets(limits.requestBytes);
    const fields = {
      ':status': '200',
      'content-type': 'application/grpc',
      'grpc-accept-encoding': limits.encodings.join(),
    };
    const responseHeaders = { fields, list: Object.entries(fields).flat() };
    this.#host = { limits, windowBytes, responseHeaders, budgets, held, sweeper };
    setInterval(() => this.#connections.forEach((connection) => connection.sweep()), SWEEP_MS).unref();
  }

  /** Takes a socket whose TLS handshake, if it has one, is over. */
  serve<Own extends Client>(socket: Socket, createClient: (connection: GrpcConnection) => Own): Own {
    const connection = new GrpcConnection(socket, this.#host, (stream, headers) =>
      this.#begin(stream, headers, client),
    );
    const client = createClient(connection);
    this.#connections.add(connection);
    socket.on('close', () => this.#connections.delete(connection));
    return client;
  }

  #begin(stream: GrpcStream, headers: IncomingHttpHeaders, client: Client): void {
    const { limits, methods, otherwise } = this.#service;
    if (headers[':method'] !== 'POST' || !headers['content-type']?.startsWith('application/grpc'))
      return stream.finish({
        ':status': 415,
        ...statusTrailers(GrpcStatus.internal, 'this port serves gRPC'),
      });
    const encoding = headers['grpc-encoding'] ?? 'identity';
    if (!limits.encodings.includes(encoding as string))
      return stream.fail(GrpcStatus.unimplemented, `use one of the encodings ${limits.encodings.join(', ')}`);
    const timeoutMs = parseTimeoutMs(headers['grpc-timeout']);
    if (timeoutMs === undefined) return stream.fail(GrpcStatus.internal, 'grpc-timeout is malformed');
    stream.mayCompress = encoding !== 'identity';
    stream.deadlineMs = performance.now() + timeoutMs;
    (methods.get(headers[':path'] ?? '') ?? otherwise)(stream, headers, client);
  }
}
