import { constants } from 'node:http2';
import type { IncomingHttpHeaders, OutgoingHttpHeaders, ServerHttp2Stream } from 'node:http2';
import type { ApiMethod } from '../../rocketmq/methods.ts';
import type { BufferSweeper } from '../../io/buffer-sweeper.ts';
import { FrameTooLargeError } from '../../io/frame-splitter.ts';
import { parseTimeoutMs, statusTrailers } from '../../rpc/grpc/wire.ts';
import { GrpcStatus } from '../../rpc/statuses.ts';
import { CompressedError, encodeFrames, splitFrames } from './frames.ts';

const HEADERS = { ':status': 200, 'content-type': 'application/grpc', 'grpc-accept-encoding': 'identity' };

export function refuseStream(stream: ServerHttp2Stream, status: number, message: string): void {
  stream.respond({ ...HEADERS, ...statusTrailers(status, message) }, { endStream: true });
  stream.resume();
}

/** One call of any shape. grpc-js would not do: it takes the Java SDK's deadline of 60 years for one that has passed. */
export class GrpcCall {
  readonly stream: ServerHttp2Stream;
  readonly deadlineMs: number;
  readonly #method: ApiMethod & { readonly requestStream: boolean };
  readonly #sweeper: BufferSweeper;
  #trailers: OutgoingHttpHeaders = { 'grpc-status': GrpcStatus.ok };

  constructor(
    stream: ServerHttp2Stream,
    headers: IncomingHttpHeaders,
    method: ApiMethod & { readonly requestStream: boolean },
    sweeper: BufferSweeper,
  ) {
    this.#sweeper = sweeper;
    this.stream = stream;
    this.deadlineMs = Date.now() + (parseTimeoutMs(headers['grpc-timeout']) || Infinity);
    this.#method = method;
    stream.once('wantTrailers', () => stream.sendTrailers(this.#trailers));
  }

  get isOpen(): boolean {
    return this.stream.writable && !this.stream.closed;
  }

  /** A call that takes one request is given only its first. */
  read(take: (request: never) => void): void {
    let count = 0;
    const splitter = splitFrames((message) => {
      if (count++ === 0 || this.#method.requestStream)
        take(this.#method.requestDeserialize(message) as never);
    });
    this.stream.on('data', (chunk: Buffer) => {
      this.#sweeper.note(chunk.length);
      try {
        if (this.isOpen) splitter.push(chunk);
      } catch (error) {
        this.end(statusOfUnreadable(error), (error as Error).message);
      }
    });
    this.stream.on('end', () => {
      if (this.#method.requestStream) this.end();
      else if (count === 0) this.end(GrpcStatus.invalidArgument, 'the call has no request');
    });
  }

  write(responses: readonly object[], written?: () => void): void {
    if (!this.isOpen) return;
    const frames = encodeFrames(responses.map((response) => this.#method.responseSerialize(response)));
    this.#respond();
    this.stream.write(frames, written);
    this.#sweeper.note(frames.length);
  }

  end(status: number = GrpcStatus.ok, message = ''): void {
    if (!this.isOpen) return;
    if (status !== GrpcStatus.ok) this.#trailers = statusTrailers(status, message);
    this.#respond();
    // A client that streams would otherwise keep its half open, and with it a connection that is closing.
    if (this.#method.requestStream)
      this.stream.once('wantTrailers', () =>
        setImmediate(() => this.stream.close(constants.NGHTTP2_NO_ERROR)),
      );
    this.stream.end();
  }

  #respond(): void {
    if (!this.stream.headersSent) this.stream.respond(HEADERS, { waitForTrailers: true });
  }
}

function statusOfUnreadable(error: unknown): number {
  if (error instanceof FrameTooLargeError) return GrpcStatus.resourceExhausted;
  return error instanceof CompressedError ? GrpcStatus.unimplemented : GrpcStatus.invalidArgument;
}
