import type { ServerResponse } from 'node:http';
import { encodeError, type Failure, invalidRequest } from '../model/failures.ts';
import { readStatus, readStatusText, splitHead } from '../model/http-text.ts';
import { STALLED_READER_MS } from '../model/limits.ts';
import { httpStatusOf } from '../model/statuses.ts';
import type { Channel } from './channel.ts';
import { encodeResponse, NO_ID } from './json-rpc.ts';
import type { Rejection } from './rejections.ts';
import { encodeJsonHead, KEEP_ALIVE_HINT, setHead, splitUsualResponse, takesHead } from './response-heads.ts';

/** These are the only headers that the front end must look at. */
const FRAMING_HEADER = /^(?:(connection|keep-alive)|(transfer-encoding)|content-length)$/i;

/** Writes the responses of one HTTP connection, and counts the memory that the connection holds. */
export class HttpResponses {
  /** These requests have no whole response yet. */
  unanswered = 0;
  /** If this is false, the next response tells the client to use a new connection. */
  keepAlive = true;
  /** This is called when the connection has no request left to answer. */
  onIdle: (() => void) | undefined = undefined;
  readonly #channel: Channel;
  /** This counts the bytes of the request that is arriving, and of responses that are not yet sent. */
  #heldBytes = 0;

  constructor(channel: Channel) {
    this.#channel = channel;
  }

  hold(bytes: number): void {
    this.#channel.hold((this.#heldBytes += bytes));
  }

  fail(response: ServerResponse, failure: Failure): void {
    if (failure.retryAfterMs !== undefined)
      response.setHeader('retry-after', Math.ceil(failure.retryAfterMs / 1000));
    this.answer(response, httpStatusOf(failure.code), `{"error":${encodeError(failure)}}`);
  }

  reject(response: ServerResponse, { status, why, headers = {} }: Rejection): void {
    const { host, address } = this.#channel;
    host.accessLog?.write({
      status,
      protocol: 'http',
      address,
      verb: response.req.method,
      url: response.req.url,
    });
    response.setHeaders(new Map(Object.entries(headers)));
    this.answer(response, status, encodeResponse(NO_ID, invalidRequest(why)));
  }

  answer(response: ServerResponse, status: number, json: string | undefined): void {
    const bytes = json ? Buffer.byteLength(json) : 0;
    this.#decideKeepAlive(response);
    if (json && status === 200 && takesHead(response)) setHead(response, encodeJsonHead(bytes, Date.now()));
    else
      response.writeHead(
        status,
        withHint(response, json ? ['content-type', 'application/json', 'content-length', bytes] : []),
      );
    // Text that is all ASCII is written faster as latin1.
    this.#end(response, json ?? '', bytes, bytes === json?.length ? 'latin1' : 'utf8');
  }

  /** Writes a part of a response that a worker has made. The first part begins with the head. */
  relay(response: ServerResponse, text: string, onWritten: () => void): void {
    const { socket } = this.#channel;
    const body = response.headersSent ? text : this.#writeHead(response, text, false);
    response.write(body, 'latin1', () => {
      this.hold(-body.length);
      // A stream may rightly be quiet for as long as it likes.
      if (socket.timeout && socket.writableLength === 0) socket.setTimeout(0);
      onWritten();
    });
    if (body === '') response.flushHeaders();
    this.hold(body.length);
    response.socket?.setTimeout(STALLED_READER_MS);
  }

  /** Writes the last part of a response that a worker has made, which may be the whole of it. */
  relayLast(response: ServerResponse, text: string): void {
    this.#decideKeepAlive(response);
    const usual = takesHead(response) ? splitUsualResponse(text) : undefined;
    if (usual) setHead(response, usual.head);
    const body = usual?.body ?? (response.headersSent ? text : this.#writeHead(response, text, true));
    this.#end(response, body, body.length, 'latin1');
  }

  #writeHead(response: ServerResponse, text: string, isWhole: boolean): string {
    const { firstLine, rawHeaders, body } = splitHead(text);
    const status = readStatus(firstLine);
    const headers: (string | number)[] = [];
    let isChunked = false;
    let length: number | undefined;
    for (let at = 0; at < rawHeaders.length; at += 2) {
      const [name, value] = [rawHeaders[at]!, rawHeaders[at + 1]!];
      const framing = FRAMING_HEADER.exec(name);
      if (framing?.[1]) {
        response.shouldKeepAlive &&= value !== 'close';
        continue;
      }
      headers.push(name, value);
      if (framing?.[2]) isChunked = true;
      else if (framing) length = Number(value);
    }
    if (isWhole && !isChunked && length === undefined && body !== '')
      headers.push('content-length', body.length);
    this.#decideKeepAlive(response);
    response.writeHead(status, readStatusText(firstLine), withHint(response, withEarlier(response, headers)));
    // The worker's server has cut the body into chunks already, with any trailers.
    if (isChunked) response.chunkedEncoding = false;
    // A wrong length would spoil the next response on the connection. Node's check costs a second write.
    response.strictContentLength = length !== undefined && !(isWhole && length === body.length);
    return body;
  }

  /** With pipelined requests behind this one, a close would lose their responses. */
  #decideKeepAlive(response: ServerResponse): void {
    if (this.unanswered === 1 && !this.keepAlive) response.shouldKeepAlive = false;
  }

  #end(response: ServerResponse, text: string, bytes: number, encoding: BufferEncoding): void {
    const { socket, host } = this.#channel;
    const readyAt = performance.now();
    response.end(text, encoding);
    // Most responses are with the kernel by now, and need no listener.
    if (response.socket && socket.writableLength === 0) host.stages.write.record(performance.now() - readyAt);
    else {
      this.hold(bytes);
      response.setTimeout(STALLED_READER_MS).on('finish', () => {
        this.hold(-bytes);
        // The connection may now be idle, or the request behind this one may take as long as it needs.
        if (socket.writableLength === 0) socket.setTimeout(0);
        host.stages.write.record(performance.now() - readyAt);
      });
    }
    if (--this.unanswered === 0) this.onIdle?.();
  }
}

/** Tells the client when an idle connection is closed. Node would do so only if it kept the timer itself. */
function withHint(response: ServerResponse, headers: (string | number)[]): (string | number)[] {
  if (response.shouldKeepAlive && response.req.httpVersionMinor > 0)
    headers.push('Keep-Alive', KEEP_ALIVE_HINT);
  return headers;
}

/** Node replaces a header that was set earlier, but `Vary` and `Set-Cookie` must keep both values. */
function withEarlier(response: ServerResponse, headers: (string | number)[]): (string | number)[] {
  for (const name of ['vary', 'set-cookie'])
    if (response.hasHeader(name))
      for (const value of [response.getHeader(name)!].flat()) headers.push(name, value);
  return headers;
}
