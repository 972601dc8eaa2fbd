import type { ServerResponse } from 'node:http';
import { MAX_REQUEST_BYTES } from '../model/limits.ts';
import { CODINGS, inflate, NO_CODINGS } from './body.ts';
import type { Channel } from './channel.ts';
import type { HttpRequest } from './http-request.ts';
import type { HttpResponses } from './http-responses.ts';
import { type Rejection, TOO_LARGE, UNKNOWN_CODING } from './rejections.ts';

type Use = (body: Buffer, receivedAt: number) => void;

/** Reads the whole bodies of one connection's requests, and answers those that it cannot take. */
export class HttpBodies {
  readonly #channel: Channel;
  readonly #responses: HttpResponses;
  #inflating = Promise.resolve();

  constructor(channel: Channel, responses: HttpResponses) {
    this.#channel = channel;
    this.#responses = responses;
  }

  /** Reads a body as it was sent. */
  read(request: HttpRequest, response: ServerResponse, use: Use): void {
    const responses = this.#responses;
    const receivedAt = performance.now();
    const chunks: Buffer[] = [];
    let bytes = 0;
    request.onChunk = (chunk) => {
      if (chunk) this.#channel.host.sweeper.note(chunk.length);
      // The rest of a body that is too large is read and dropped, because a close now would reset the connection before
      // the client saw why.
      if (bytes > MAX_REQUEST_BYTES) return;
      if (!chunk) {
        responses.hold(-bytes);
        return use(chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks, bytes), receivedAt);
      }
      chunks.push(chunk);
      bytes += chunk.length;
      responses.hold(chunk.length);
      if (bytes <= MAX_REQUEST_BYTES) return;
      chunks.length = 0;
      responses.hold(-bytes);
      responses.reject(response, TOO_LARGE);
    };
  }

  /** Reads a body, and undoes its Content-Encoding. */
  readDecoded(request: HttpRequest, response: ServerResponse, use: Use): void {
    const coding = request.headers['content-encoding']?.toLowerCase();
    if (!coding || NO_CODINGS.includes(coding)) return this.read(request, response, use);
    this.read(request, response, (body, receivedAt) => {
      if (body.length === 0) use(body, receivedAt);
      else if (CODINGS.includes(coding))
        this.#inflate(body, response, (inflated) => use(inflated, receivedAt));
      else this.#responses.reject(response, UNKNOWN_CODING);
    });
  }

  /**
   * A connection's bodies are inflated one at a time, so that a connection with many cannot keep the others waiting.
   */
  #inflate(body: Buffer, response: ServerResponse, use: (inflated: Buffer) => void): void {
    const { socket } = this.#channel;
    this.#responses.hold(body.length);
    this.#inflating = this.#inflating.then(async () => {
      if (socket.destroyed) return;
      const result = await inflate(body).catch(explainInflation);
      this.#responses.hold(-body.length);
      if (socket.destroyed) return;
      if (Buffer.isBuffer(result)) use(result);
      else this.#responses.reject(response, result);
    });
  }
}

function explainInflation({ code, message }: NodeJS.ErrnoException): Rejection {
  if (code === 'ERR_BUFFER_TOO_LARGE')
    return { ...TOO_LARGE, why: `${TOO_LARGE.why}, once it is decompressed` };
  return { status: 400, why: `the body is not what its Content-Encoding says: ${message}` };
}
