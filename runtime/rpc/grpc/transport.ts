import {
  type IncomingHttpHeaders,
  performServerHandshake,
  type ServerHttp2Session,
  type ServerHttp2Stream,
} from 'node:http2';
import { DeadlineWatch } from '../../scheduler/deadline-watch.ts';
import { NOT_LOADED } from '../failures.ts';
import { NO_TOKEN } from '../front/callers.ts';
import type { Channel, Transport } from '../front/channel.ts';
import { HEADERS_TIMEOUT_MS, MAX_STREAMS, REQUEST_TIMEOUT_MS } from '../limits.ts';
import type { Origin } from '../messages.ts';
import { GrpcStatus } from '../statuses.ts';
import { GrpcCall } from './call.ts';
import { Health } from './health.ts';
import { GrpcStream } from './stream.ts';
import { ENCODINGS, failureTrailers, isGrpcRequest, parseTimeoutMs, RESET_ALLOWANCE } from './wire.ts';

const CONNECTION_WINDOW_BYTES = 4 * 1024 * 1024;
const OPTIONS = {
  settings: { maxConcurrentStreams: MAX_STREAMS },
  // In MB. The thread's own account of held bytes is the bound that counts.
  maxSessionMemory: 1024,
  ...RESET_ALLOWANCE,
};

const unfinishedRequests = new DeadlineWatch<GrpcStream>((grpc) =>
  grpc.fail(GrpcStatus.deadlineExceeded, `the request took over ${REQUEST_TIMEOUT_MS / 1000} s to arrive`),
);

/** gRPC over one HTTP/2 connection. Messages pass through as bytes: workers decode them. */
export class GrpcTransport implements Transport {
  readonly #channel: Channel;
  readonly #session: ServerHttp2Session;
  readonly #health: Health;
  #origin: Origin | undefined;
  #heldBytes = 0;

  constructor(channel: Channel) {
    const { socket } = channel;
    this.#channel = channel;
    this.#health = new Health(() => channel.host.catalog);
    this.#session = performServerHandshake(socket, OPTIONS);
    const preface = setTimeout(() => socket.destroy(), HEADERS_TIMEOUT_MS);
    this.#session.once('remoteSettings', () => {
      clearTimeout(preface);
      this.#session.setLocalWindowSize(CONNECTION_WINDOW_BYTES);
    });
    this.#session.on('error', () => socket.destroy()).on('close', () => clearTimeout(preface));
    this.#session.on('stream', (stream, headers) => this.#serve(stream, headers));
    socket.resume();
  }

  /** Clients send again, elsewhere, the calls that crossed the GOAWAY. */
  askToReconnect(): void {
    this.#session.close();
  }

  closeGracefully(): void {
    this.#health.drain();
    this.askToReconnect();
  }

  review(): void {
    this.#health.review();
  }

  readonly #hold = (change: number): void => {
    this.#channel.hold((this.#heldBytes += change));
    if (change > 0) this.#channel.host.sweeper.note(change);
  };

  #serve(stream: ServerHttp2Stream, headers: IncomingHttpHeaders): void {
    const grpc = new GrpcStream(stream, this.#hold);
    const {
      ':path': path = '',
      ':method': _verb,
      ':scheme': _,
      'grpc-timeout': timeout,
      ...metadata
    } = headers;
    if (!isGrpcRequest(headers)) {
      grpc.headers[':status'] = 415;
      return grpc.fail(GrpcStatus.internal, 'this port serves gRPC');
    }
    const encoding = headers['grpc-encoding'] ?? 'identity';
    if (!ENCODINGS.includes(encoding as string))
      return grpc.fail(GrpcStatus.unimplemented, `use one of the encodings ${ENCODINGS.join(', ')}`);
    grpc.mayCompress = encoding !== 'identity';
    const timeoutMs = parseTimeoutMs(timeout);
    if (timeoutMs === undefined) return grpc.fail(GrpcStatus.internal, 'grpc-timeout is malformed');

    const arrived = (): void => unfinishedRequests.delete(grpc);
    unfinishedRequests.set(grpc, performance.now() + REQUEST_TIMEOUT_MS);
    stream.on('close', arrived);
    if (!Health.serves(path))
      return this.#route(grpc, path, metadata, (call, origin) => call.start(origin, timeoutMs, arrived));
    grpc.readOne((request) => {
      arrived();
      this.#health.serve(grpc, path, request);
    });
  }

  #route(
    grpc: GrpcStream,
    grpcPath: string,
    metadata: IncomingHttpHeaders,
    start: (call: GrpcCall, origin: Origin) => void,
  ): void {
    const { host, address } = this.#channel;
    const origin = (this.#origin = host.callers.identify(
      metadata,
      { address, grpcPath, wantsTimes: false },
      this.#origin,
    ));
    if (!origin) return grpc.fail(GrpcStatus.unauthenticated, NO_TOKEN);
    if (!host.catalog.isServing) return grpc.finish(failureTrailers(NOT_LOADED));
    const binding = host.bindings.get(grpcPath);
    if (binding?.method !== undefined) return start(new GrpcCall(this.#channel, grpc, binding), origin);
    const why = binding ? 'the module has no method for' : 'no .proto file of this service declares';
    grpc.fail(GrpcStatus.unimplemented, `${why} ${grpcPath}`);
  }
}
