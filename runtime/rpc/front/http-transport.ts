import type { IncomingMessage, ServerResponse } from 'node:http';
import { TLSSocket } from 'node:tls';
import { NOT_LOADED } from '../model/failures.ts';
import { BodyKind, encodeRequestHead } from '../model/http-text.ts';
import { MAX_PENDING_CALLS } from '../model/limits.ts';
import type { CallSource, ClientSocket } from '../model/messages.ts';
import { findSiteRejection, isRoot, needsToken } from './access.ts';
import type { Way } from './callers.ts';
import type { Channel, Submission, Transport } from './channel.ts';
import { isPreflight } from './cors.ts';
import { HttpBodies } from './http-bodies.ts';
import { HttpCall } from './http-call.ts';
import type { HttpRequest } from './http-request.ts';
import { HttpResponses } from './http-responses.ts';
import { IdleWatch } from './idle-watch.ts';
import { toTimeoutMs } from './json-rpc.ts';
import {
  BAD_ESCAPES,
  BAD_TIMEOUT,
  NOT_FOUND,
  NOT_POST,
  type Rejection,
  TIMEOUT_HEADER,
  tooLarge,
  UNAUTHORIZED,
} from './rejections.ts';
import { checkEscapes, type RouteMatch, toCallBody } from './routes.ts';
import { handleMessage } from './session.ts';
import type { Tunnel } from './tunnel.ts';

/**
 * An idle connection may still send a request for this long once the pod shuts down. Closing it at once would race with
 * one.
 */
const IDLE_GRACE_MS = 1000;
/** A body up to this size arrives before its request is queued, so that a slow client holds no handler. */
const WHOLE_BODY_BYTES = 64 * 1024;

/** This is what is known of a request that may become a call. */
interface Admitted {
  readonly origin: CallSource;
  readonly timeoutMs: number;
  readonly match: RouteMatch | undefined;
}

/** Serves JSON-RPC, routes and an application over the HTTP requests of one connection. */
export class HttpTransport implements Transport {
  readonly #channel: Channel;
  readonly #responses: HttpResponses;
  readonly #bodies: HttpBodies;
  readonly #idleWatch = new IdleWatch();
  #socket: ClientSocket | undefined;
  #origin: CallSource | undefined;
  /** This is the Host header of the last request that was let in, which need not be checked again. */
  #knownHost: string | undefined;

  constructor(channel: Channel) {
    this.#channel = channel;
    this.#responses = new HttpResponses(channel);
    this.#bodies = new HttpBodies(channel, this.#responses);
  }

  serve(request: HttpRequest, response: ServerResponse): void {
    const { socket, host } = this.#channel;
    const responses = this.#responses;
    // Node goes on reading pipelined requests while the first is unanswered.
    if (++responses.unanswered > MAX_PENDING_CALLS) return void socket.destroy();
    if (host.cors) {
      const { method, headers } = request;
      response.setHeaders(new Map(Object.entries(host.cors.headersFor(method, headers))));
      if (isPreflight(method, headers) && host.cors.allows(headers))
        return responses.answer(response, 204, undefined);
    }
    const admitted = this.#admit(request);
    if ('why' in admitted) return responses.reject(response, admitted);
    const { origin, timeoutMs, match } = admitted;
    if (origin.socket) return this.#passOn(request, response, admitted);
    if (match)
      return this.#bodies.readDecoded(request, response, (body, receivedAt) => {
        host.stages.read.record(performance.now() - receivedAt);
        this.#callRoute(body, admitted, response);
      });
    if (request.method !== 'POST' || !isRoot(request)) return this.#answerNoRoute(request, response);
    const respond = (text: string | undefined): void => responses.answer(response, text ? 200 : 204, text);
    this.#bodies.readDecoded(request, response, (body, receivedAt) =>
      handleMessage(this.#channel, body, receivedAt, { origin, timeoutMs, respond }),
    );
  }

  /** Passes an upgrade on to the application. */
  upgrade(request: IncomingMessage, tunnel: Tunnel): void {
    // The tunnel's bytes would mix with those of earlier responses.
    if (this.#responses.unanswered > 0) return void this.#channel.socket.destroy();
    const admitted = this.#admit(request);
    if ('why' in admitted) tunnel.reject(admitted);
    else tunnel.start(this.#toSubmission(request, admitted, BodyKind.upgrade), admitted.origin);
  }

  closeIfIdle(): void {
    this.#idleWatch.look(this.#channel.socket, this.#responses.unanswered > 0);
  }

  askToReconnect(): void {
    this.#responses.keepAlive = false;
  }

  closeGracefully(): void {
    const { socket } = this.#channel;
    const responses = this.#responses;
    this.askToReconnect();
    // A response that has begun has promised to keep the connection open.
    responses.onIdle = () =>
      void setTimeout(() => responses.unanswered === 0 && socket.destroySoon(), IDLE_GRACE_MS);
    responses.onIdle();
  }

  #admit(request: IncomingMessage): Admitted | Rejection {
    const { host } = this.#channel;
    const { method, headers } = request;
    const { isApplication = false } = host.catalog;
    const rejection = findSiteRejection(request, host, headers.host === this.#knownHost);
    if (rejection) return rejection;
    this.#knownHost = headers.host;
    const isJsonRpc = !isApplication && method === 'POST' && isRoot(request);
    const url = isJsonRpc ? '/' : checkEscapes(request.url!);
    const match = isJsonRpc || url === undefined ? undefined : host.routes.find(method!, url);
    const way = this.#wayOf(match, isApplication);
    const isGuarded = needsToken(match, request.url!, isApplication);
    const origin = (this.#origin = host.callers.identify(headers, way, this.#origin, isGuarded));
    if (!origin) return UNAUTHORIZED;
    const stated = headers[TIMEOUT_HEADER];
    const timeoutMs = toTimeoutMs(stated === undefined ? undefined : Number(stated));
    if (timeoutMs === undefined) return BAD_TIMEOUT;
    return url === undefined && !isApplication ? BAD_ESCAPES : { origin, timeoutMs, match };
  }

  #wayOf(match: RouteMatch | undefined, isApplication: boolean): Way {
    const { address, socket } = this.#channel;
    const isRaw = isApplication || match?.route.isRaw;
    if (isRaw)
      this.#socket ??= {
        port: socket.remotePort ?? 0,
        localAddress: socket.localAddress ?? '',
        localPort: socket.localPort ?? 0,
        isEncrypted: socket instanceof TLSSocket,
      };
    const isHttp = isApplication || match !== undefined;
    return {
      address,
      grpcPath: undefined,
      isOwnClient: false,
      isHttp,
      socket: isRaw ? this.#socket : undefined,
    };
  }

  /** Passes a whole request on, for an application or a raw route. */
  #passOn(request: HttpRequest, response: ServerResponse, admitted: Admitted): void {
    const { origin, match } = admitted;
    const maxBytes = match?.route.maxBodyBytes ?? Infinity;
    const length = Number(request.headers['content-length'] ?? 0);
    if (length > maxBytes) return this.#responses.reject(response, tooLarge(maxBytes));
    const call = new HttpCall(this.#channel, this.#responses, response);
    const isChunked = request.headers['transfer-encoding'] !== undefined;
    if (isChunked || length > WHOLE_BODY_BYTES) {
      call.streamBody(request, maxBytes);
      return call.start(
        this.#toSubmission(request, admitted, isChunked ? BodyKind.chunked : BodyKind.sized),
        origin,
      );
    }
    if (length === 0) return call.start(this.#toSubmission(request, admitted, BodyKind.whole), origin);
    this.#bodies.read(request, response, (body, receivedAt) => {
      this.#channel.host.stages.read.record(performance.now() - receivedAt);
      call.start(this.#toSubmission(request, admitted, BodyKind.whole, body.toString('latin1')), origin);
    });
  }

  #toSubmission(
    request: IncomingMessage,
    { origin, timeoutMs, match }: Admitted,
    bodyKind: BodyKind,
    wholeBody = '',
  ): Submission {
    const omitted = origin.name === undefined ? [] : ['authorization'];
    // An offer of h2c is declined here, so the application must not take it up.
    if (request.headers.upgrade !== undefined && bodyKind !== BodyKind.upgrade) omitted.push('upgrade');
    const hasParams = match && !this.#channel.host.catalog.isApplication;
    const paramsJson = hasParams ? JSON.stringify({ ...match.query, ...match.pathParams }) : '';
    const body = encodeRequestHead(request, { bodyKind, paramsJson }, omitted) + wholeBody;
    return { type: 'route', method: match?.route.method ?? '', body, timeoutMs };
  }

  #callRoute(given: Buffer, { origin, timeoutMs, match }: Admitted, response: ServerResponse): void {
    const body = toCallBody(match!, given);
    if (typeof body !== 'string') return this.#responses.fail(response, body);
    const call = new HttpCall(this.#channel, this.#responses, response);
    call.start({ type: 'route', method: match!.route.method, body, timeoutMs }, origin);
  }

  #answerNoRoute(request: IncomingMessage, response: ServerResponse): void {
    const { routes, catalog } = this.#channel.host;
    if (!catalog.isServing) return this.#responses.fail(response, NOT_LOADED);
    if (isRoot(request)) return this.#responses.reject(response, NOT_POST);
    const allow = routes.verbsAt(request.url!).join(', ');
    this.#responses.reject(
      response,
      allow ? { status: 405, why: `this path takes ${allow}`, headers: { allow } } : NOT_FOUND,
    );
  }
}
