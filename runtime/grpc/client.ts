import {
  type ClientHttp2Session,
  connect,
  constants,
  type IncomingHttpHeaders,
  type OutgoingHttpHeaders,
} from 'node:http2';
import { connect as connectTcp, isIP, type Socket } from 'node:net';
import { unescape } from 'node:querystring';
import { type ConnectionOptions, connect as connectTls } from 'node:tls';
import { createSplitter, encodeFrames, PREFIX_BYTES } from './framing.ts';
import { GrpcStatus } from './status.ts';
import { formatTimeout } from './timeout.ts';

/** Each new connection may lead to a server that sends its clients away too. */
const MAX_REFUSALS = 3;
/** A stream's reset gets this long to be written before its connection is reset as well. */
const RESET_DELAY_MS = 100;

export interface Target {
  /** The host and the port. */
  readonly address: string;
  readonly tls: ConnectionOptions | undefined;
}

export interface ClientCall {
  readonly path: string;
  readonly message: Uint8Array;
  readonly metadata: OutgoingHttpHeaders;
  readonly timeoutMs: number;
  readonly signal?: AbortSignal | undefined;
}

export class GrpcError extends Error {
  override readonly name = 'GrpcError';
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

interface Connection {
  readonly address: string;
  readonly session: ClientHttp2Session;
  readonly socket: Socket;
  openCalls: number;
  hasTimedOut: boolean;
}

/** Makes calls that have one request, on one connection that is made again when it ends. */
export class GrpcClient {
  readonly #maxMessageBytes: number;
  #connection: Connection | undefined;

  constructor(maxMessageBytes: number) {
    this.#maxMessageBytes = maxMessageBytes;
  }

  /** Resolves to every response. A call that the server refused unread, as it does after GOAWAY, is sent again. */
  async call(target: Target, call: ClientCall): Promise<Buffer[]> {
    const deadlineMs = performance.now() + call.timeoutMs;
    for (let refusals = 0; refusals < MAX_REFUSALS; refusals++) {
      const responses = await this.#attempt(this.#connect(target), call, deadlineMs - performance.now());
      if (responses) return responses;
    }
    throw new GrpcError(GrpcStatus.unavailable, `${target.address} takes no calls`);
  }

  close(): void {
    this.#connection?.session.close();
  }

  /** Resolves to nothing if the server refused the stream. */
  async #attempt(connection: Connection, call: ClientCall, leftMs: number): Promise<Buffer[] | undefined> {
    const { address, session } = connection;
    const headers = {
      ':method': 'POST',
      ':path': call.path,
      'content-type': 'application/grpc',
      te: 'trailers',
      'grpc-timeout': formatTimeout(leftMs),
    };
    const stream = session.request({ ...headers, ...call.metadata }, { signal: call.signal });
    // Destroying the stream resets it, which has the server drop the call if it has not yet acted on it.
    const timer = setTimeout(() => {
      const why = `${address} did not answer within ${call.timeoutMs} ms`;
      stream.destroy(new GrpcError(GrpcStatus.deadlineExceeded, why));
      // The address may lead to another server by now. Calls that are open on this connection go on.
      connection.hasTimedOut = true;
      session.close();
    }, leftMs);
    const responses: Buffer[] = [];
    const splitter = createSplitter(this.#maxMessageBytes, (frame) =>
      responses.push(frame.subarray(PREFIX_BYTES)),
    );
    let lastHeaders: IncomingHttpHeaders = {};
    for (const event of ['response', 'trailers'])
      stream.once(event, (fields: IncomingHttpHeaders) => (lastHeaders = fields));
    connection.openCalls++;
    try {
      for await (const chunk of stream.end(encodeFrames([call.message]))) splitter.push(chunk as Buffer);
    } catch (error) {
      if (stream.rstCode === constants.NGHTTP2_REFUSED_STREAM) return undefined;
      throw error;
    } finally {
      clearTimeout(timer);
      if (--connection.openCalls === 0 && connection.hasTimedOut) discard(connection);
    }
    checkStatus(lastHeaders, address);
    return responses;
  }

  #connect({ address, tls }: Target): Connection {
    const known = this.#connection;
    if (known?.address === address && !known.session.closed && !known.session.destroyed) return known;
    known?.session.close();
    const url = new URL(`grpc://${address}`);
    const host = url.hostname.replace(/^\[(.*)\]$/, '$1');
    const socket = connectTcp({ host, port: Number(url.port), noDelay: true });
    const servername = isIP(host) ? undefined : host;
    const session = connect(`${tls ? 'https' : 'http'}://${address}`, {
      maxSessionMemory: 64,
      createConnection: () =>
        tls ? connectTls({ ...tls, socket, servername, ALPNProtocols: ['h2'] }) : socket,
    });
    // Each open call gets the error.
    session.on('error', () => undefined);
    return (this.#connection = { address, session, socket, openCalls: 0, hasTimedOut: false });
  }
}

function checkStatus(headers: IncomingHttpHeaders, address: string): void {
  const { 'grpc-status': status, 'grpc-message': message = '' } = headers;
  if (status === undefined) throw new GrpcError(GrpcStatus.unavailable, `the connection to ${address} ended`);
  if (Number(status) !== GrpcStatus.ok) throw new GrpcError(Number(status), unescape(String(message)));
}

/** After an orderly close, the kernel would go on for minutes trying to deliver the requests that were given up. */
function discard({ socket }: Connection): void {
  setTimeout(() => {
    if (socket.connecting || socket.destroyed) socket.destroy();
    else socket.resetAndDestroy();
  }, RESET_DELAY_MS).unref();
}
