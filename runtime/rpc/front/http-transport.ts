import type { IncomingMessage, ServerResponse } from 'node:http';
import { isAllowedHost, UNKNOWN_HOST } from '../../io/allowed-hosts.ts';
import { type Failure, invalidRequest, NOT_LOADED, type Outcome } from '../model/failures.ts';
import { MAX_PENDING_CALLS, MAX_REQUEST_BYTES, STALLED_READER_MS } from '../model/limits.ts';
import type { CallSource } from '../model/messages.ts';
import { httpStatusOf } from '../model/statuses.ts';
import { CODINGS, inflate, NO_CODINGS } from './body.ts';
import { NO_TOKEN } from './callers.ts';
import type { Channel, PendingCall, Transport } from './channel.ts';
import { encodeError, encodeResponse, NO_ID, toTimeoutMs } from './json-rpc.ts';
import { isFromOtherOrigin } from './other-sites.ts';
import { checkEscapes, type RouteMatch, toCallBody } from './routes.ts';
import { handleMessage } from './session.ts';

/**
 * An idle connection may still send a request for this long once the pod shuts down. Closing it at once would race with
 * one.
 */
const IDLE_GRACE_MS = 1000;
const TIMEOUT_HEADER = 'sluice-timeout-ms';

export interface Rejection {
  readonly status: number;
  readonly why: string;
  readonly headers?: Record<string, string>;
}

const TOO_LARGE: Rejection = { status: 413, why: `a request may have at most ${MAX_REQUEST_BYTES} bytes` };
const NOT_POST: Rejection = {
  status: 405,
  why: 'send JSON-RPC by POST, or open a WebSocket',
  headers: { allow: 'POST' },
};
const BAD_TIMEOUT: Rejection = { status: 400, why: `the header ${TIMEOUT_HEADER} must be a number above 0` };
export const NOT_FOUND: Rejection = {
  status: 404,
  why: 'no route has this path, and JSON-RPC is served at /',
};
export const UNAUTHORIZED: Rejection = {
  status: 401,
  why: NO_TOKEN,
  headers: { 'www-authenticate': 'Bearer' },
};
const OTHER_ORIGIN: Rejection = {
  status: 403,
  why: 'pages from another origin may not call this server; a proxy must keep Host, or set X-Forwarded-Host',
};
const OTHER_HOST: Rejection = { status: 403, why: UNKNOWN_HOST };
const BAD_ESCAPES: Rejection = { status: 400, why: "the URL's percent-encoding is not valid UTF-8" };
const UNKNOWN_CODING: Rejection = {
  status: 415,
  why: 'Content-Encoding must be gzip or deflate, or be left out',
  headers: { 'accept-encoding': 'gzip, deflate' },
};

export function isRoot({ url = '' }: IncomingMessage): boolean {
  return url === '/' || url.startsWith('/?');
}

/** Returns why a request that a web page may have made is refused, if it is. */
export function findSiteRejection(
  { method, headers }: IncomingMessage,
  allowedHosts: readonly string[] | undefined,
): Rejection | undefined {
  if (!isAllowedHost(headers.host, allowedHosts)) return OTHER_HOST;
  return isFromOtherOrigin(method, headers) ? OTHER_ORIGIN : undefined;
}

/** Serves JSON-RPC and routes over the HTTP requests of one connection. */
export class HttpTransport implements Transport {
  readonly #channel: Channel;
  readonly #way: Pick<CallSource, 'address' | 'grpcPath' | 'isOwnClient'>;
  #origin: CallSource | undefined;
  /** This is the Host header of the last request that was let in, which need not be checked again. */
  #knownHost: string | undefined;
  #unanswered = 0;
  /** This counts the bytes of the request that is arriving, and of responses that are not yet sent. */
  #heldBytes = 0;
  #keepAlive = true;
  #inflating = Promise.resolve();

  constructor(channel: Channel) {
    this.#channel = channel;
    this.#way = { address: channel.address, grpcPath: undefined, isOwnClient: false };
  }

  serve(request: IncomingMessage, response: ServerResponse): void {
    const { socket, host } = this.#channel;
    // Node goes on reading pipelined requests while the first is unanswered.
    if (++this.#unanswered > MAX_PENDING_CALLS) return void socket.destroy();
    const isKnown = request.headers.host === this.#knownHost;
    const rejection = findSiteRejection(request, isKnown ? undefined : host.allowedHosts);
    if (rejection) return this.#reject(response, rejection);
    this.#knownHost = request.headers.host;
    const origin = (this.#origin = host.callers.identify(request.headers, this.#way, this.#origin));
    if (!origin) return this.#reject(response, UNAUTHORIZED);
    const stated = request.headers[TIMEOUT_HEADER];
    const timeoutMs = toTimeoutMs(stated === undefined ? undefined : Number(stated));
    if (timeoutMs === undefined) return this.#reject(response, BAD_TIMEOUT);

    if (request.method === 'POST' && isRoot(request)) {
      const respond = (text: string | undefined): void => this.#answer(response, text ? 200 : 204, text);
      return this.#read(request, response, (body, receivedAt) =>
        handleMessage(this.#channel, body, receivedAt, { origin, timeoutMs, respond }),
      );
    }
    const url = checkEscapes(request.url!);
    if (url === undefined) return this.#reject(response, BAD_ESCAPES);
    const match = host.routes.find(request.method!, url);
    if (match)
      this.#read(request, response, (body) => this.#callRoute(match, body, { origin, timeoutMs }, response));
    else this.#answerNoRoute(request, response);
  }

  /** The next response tells the client to use a new connection. */
  askToReconnect(): void {
    this.#keepAlive = false;
  }

  closeGracefully(): void {
    this.askToReconnect();
    setTimeout(() => this.#unanswered === 0 && this.#channel.socket.destroySoon(), IDLE_GRACE_MS);
  }

  #read(
    request: IncomingMessage,
    response: ServerResponse,
    use: (body: Buffer, receivedAt: number) => void,
  ): void {
    const receivedAt = performance.now();
    const chunks: Buffer[] = [];
    let bytes = 0;
    request.on('data', (chunk: Buffer) => {
      this.#channel.host.sweeper.note(chunk.length);
      if (response.headersSent) return;
      chunks.push(chunk);
      bytes += chunk.length;
      this.#hold(chunk.length);
      if (bytes <= MAX_REQUEST_BYTES) return;
      // The rest of the body is read and dropped, because a close now would reset the connection before the client saw
      // why.
      chunks.length = 0;
      this.#hold(-bytes);
      this.#reject(response, TOO_LARGE);
    });
    request.on('end', () => {
      if (response.headersSent) return;
      const body = chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks, bytes);
      chunks.length = 0;
      this.#hold(-bytes);
      const coding = request.headers['content-encoding']?.toLowerCase();
      if (!coding || NO_CODINGS.includes(coding) || bytes === 0) use(body, receivedAt);
      else if (CODINGS.includes(coding))
        this.#inflate(body, response, (inflated) => use(inflated, receivedAt));
      else this.#reject(response, UNKNOWN_CODING);
    });
  }

  /**
   * A connection's bodies are inflated one at a time, so that a connection with many cannot keep the others waiting.
   */
  #inflate(body: Buffer, response: ServerResponse, use: (inflated: Buffer) => void): void {
    const { socket } = this.#channel;
    this.#hold(body.length);
    this.#inflating = this.#inflating.then(async () => {
      if (socket.destroyed) return;
      const result = await inflate(body).catch(explainInflation);
      this.#hold(-body.length);
      if (socket.destroyed) return;
      if (Buffer.isBuffer(result)) use(result);
      else this.#reject(response, result);
    });
  }

  #callRoute(
    match: RouteMatch,
    given: Buffer,
    { origin, timeoutMs }: { origin: CallSource; timeoutMs: number },
    response: ServerResponse,
  ): void {
    const body = toCallBody(match, given);
    if (typeof body !== 'string') return this.#answerRoute(response, body);
    const call: PendingCall = {
      bytes: body.length,
      answer: (outcome) => this.#answerRoute(response, outcome),
      signal: (signal) => signal.type === 'metadata' && response.appendHeader(signal.name, signal.value),
    };
    this.#channel.submit({ type: 'route', method: match.method, body, timeoutMs }, origin, call);
  }

  #answerRoute(response: ServerResponse, outcome: Outcome): void {
    if (typeof outcome === 'string') return this.#answer(response, outcome ? 200 : 204, outcome);
    this.#fail(response, outcome);
  }

  #fail(response: ServerResponse, failure: Failure): void {
    if (failure.retryAfterMs !== undefined)
      response.setHeader('retry-after', Math.ceil(failure.retryAfterMs / 1000));
    this.#answer(response, httpStatusOf(failure.code), `{"error":${encodeError(failure)}}`);
  }

  #answerNoRoute(request: IncomingMessage, response: ServerResponse): void {
    const { routes, catalog } = this.#channel.host;
    if (isRoot(request)) return this.#reject(response, NOT_POST);
    if (!catalog.isServing) return this.#fail(response, NOT_LOADED);
    const allow = routes.verbsAt(request.url!).join(', ');
    this.#reject(
      response,
      allow ? { status: 405, why: `this path takes ${allow}`, headers: { allow } } : NOT_FOUND,
    );
  }

  #reject(response: ServerResponse, { status, why, headers = {} }: Rejection): void {
    response.setHeaders(new Map(Object.entries(headers)));
    this.#answer(response, status, encodeResponse(NO_ID, invalidRequest(why)));
  }

  #answer(response: ServerResponse, status: number, text: string | undefined): void {
    const { socket, host } = this.#channel;
    const readyAt = performance.now();
    // With pipelined requests behind this one, a close would lose their responses.
    if (--this.#unanswered === 0 && !this.#keepAlive) response.shouldKeepAlive = false;
    const bytes = text ? Buffer.byteLength(text) : 0;
    response.writeHead(status, text ? ['content-type', 'application/json', 'content-length', bytes] : []);
    response.end(text, () => {
      this.#hold(-bytes);
      host.stages.write.record(performance.now() - readyAt);
    });
    this.#hold(bytes);
    if (socket.writableLength > 0) response.setTimeout(STALLED_READER_MS);
  }

  #hold(bytes: number): void {
    this.#channel.hold((this.#heldBytes += bytes));
  }
}

function explainInflation({ code, message }: NodeJS.ErrnoException): Rejection {
  if (code === 'ERR_BUFFER_TOO_LARGE')
    return { ...TOO_LARGE, why: `${TOO_LARGE.why}, once it is decompressed` };
  return { status: 400, why: `the body is not what its Content-Encoding says: ${message}` };
}
