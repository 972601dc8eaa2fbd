import type { IncomingHttpHeaders } from 'node:http2';
import type { GrpcConnection } from '../../grpc/connection.ts';
import { DEFAULT_WINDOW_BYTES } from '../../grpc/limits.ts';
import { type GrpcMethod, GrpcServer } from '../../grpc/server.ts';
import { GrpcStatus } from '../../grpc/status.ts';
import type { GrpcStream } from '../../grpc/stream.ts';
import { NOT_LOADED } from '../model/failures.ts';
import { NO_TOKEN } from '../front/callers.ts';
import type { Channel, Transport, TransportHost } from '../front/channel.ts';
import { HEADERS_TIMEOUT_MS, MAX_REQUEST_BYTES, MAX_STREAMS } from '../model/limits.ts';
import type { CallSource } from '../model/messages.ts';
import { httpStatusOf } from '../model/statuses.ts';
import { GrpcCall } from './call.ts';
import { Health, HEALTH_PATHS } from './health.ts';
import { failureTrailers } from './trailers.ts';

/** Makes one IO thread's server, and returns the function that puts a connection on it. */
export function createGrpcTransports(host: TransportHost): (channel: Channel) => Transport {
  const limits = {
    maxMessageBytes: MAX_REQUEST_BYTES,
    maxStreams: MAX_STREAMS,
    maxWindowBytes: DEFAULT_WINDOW_BYTES,
    requestBytes: host.held.limitBytes / 2,
    // Once a request has been read, the scheduler counts its bytes.
    keepsRequests: false,
    encodings: ['identity', 'gzip', 'deflate'],
    prefaceMs: HEADERS_TIMEOUT_MS,
    idleMs: Infinity,
    // A streamed request may rightly have a frame for each tiny message.
    maxFramesInTurn: Infinity,
    maxGoAwayDelayMs: 0,
  };
  const methods = new Map<string, GrpcMethod<GrpcTransport>>([
    [HEALTH_PATHS.check, (stream, _headers, { health }) => health.check(stream)],
    [HEALTH_PATHS.watch, (stream, _headers, { health }) => health.watch(stream)],
  ]);
  const server = new GrpcServer<GrpcTransport>(
    { limits, methods, otherwise: (stream, headers, transport) => transport.callModule(stream, headers) },
    host,
  );
  return (channel) => {
    const transport = server.serve(channel.socket, (connection) => new GrpcTransport(channel, connection));
    channel.socket.resume();
    return transport;
  };
}

/** Serves gRPC over one HTTP/2 connection. Messages pass through as bytes, and workers decode them. */
class GrpcTransport implements Transport {
  readonly health: Health;
  readonly #channel: Channel;
  readonly #connection: GrpcConnection;
  #origin: CallSource | undefined;

  constructor(channel: Channel, connection: GrpcConnection) {
    this.#channel = channel;
    this.health = new Health(() => channel.host.catalog);
    this.#connection = connection;
  }

  /** Clients repeat on a new connection the calls that crossed the GOAWAY. */
  askToReconnect(): void {
    this.#connection.goAway();
  }

  closeGracefully(): void {
    this.health.drain();
    this.askToReconnect();
  }

  review(): void {
    this.health.review();
  }

  /** The module's methods change when it is loaded again, so they are looked up for each call. */
  callModule(stream: GrpcStream, headers: IncomingHttpHeaders): void {
    const {
      ':path': grpcPath = '',
      ':method': _verb,
      ':scheme': _,
      'grpc-timeout': _timeout,
      ...metadata
    } = headers;
    const { host, address } = this.#channel;
    const origin = (this.#origin = host.callers.identify(
      metadata,
      { address, grpcPath, isOwnClient: false },
      this.#origin,
    ));
    if (!origin) return this.#turnAway(stream, grpcPath, GrpcStatus.unauthenticated, NO_TOKEN);
    if (!host.catalog.isServing) return stream.finish(failureTrailers(NOT_LOADED));
    const binding = host.bindings.get(grpcPath);
    if (binding?.method !== undefined) return new GrpcCall(this.#channel, stream, binding).start(origin);
    const why = binding ? 'the module has no method for' : 'no .proto file of this service declares';
    this.#turnAway(stream, grpcPath, GrpcStatus.unimplemented, `${why} ${grpcPath}`);
  }

  #turnAway(stream: GrpcStream, url: string, code: number, why: string): void {
    const { host, address } = this.#channel;
    host.accessLog?.write({ status: httpStatusOf(code), code, protocol: 'grpc', address, url });
    stream.fail(code, why);
  }
}
