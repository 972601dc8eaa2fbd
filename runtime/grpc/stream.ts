import { costOf } from './framing.ts';
import { encodeHeaders } from './http2/hpack.ts';
import { ErrorCode } from './http2/protocol.ts';
import type { Http2Stream, StreamListener } from './http2/stream.ts';
import { PATIENCE_MS, SMALL_BYTES, SWEEP_MS } from './limits.ts';
import { RequestReader } from './request-reader.ts';
import { GrpcStatus, statusTrailers, type Trailers } from './status.ts';
import type { StreamHost } from './stream-host.ts';

const OK = encodeHeaders({ 'grpc-status': GrpcStatus.ok });

/** Makes the header block with which a server begins its responses. */
export function encodeResponseHeaders(encodings: readonly string[], httpStatus = 200): Buffer {
  return encodeHeaders({
    ':status': httpStatus,
    'content-type': 'application/grpc',
    'grpc-accept-encoding': encodings.join(),
  });
}

/** One HTTP/2 stream as gRPC has it: messages in, and headers, messages and a status out. A method must finish it. */
export class GrpcStream implements StreamListener {
  /** When the caller stops waiting, on the clock of `performance.now()`. Infinity if it did not say. */
  deadlineMs = Infinity;
  /** Whether the request's headers name a compression. */
  mayCompress = false;
  /** The stream has ended, in whatever way. `isAnswered` says whether all of the answer's messages have left. */
  onClose: ((isAnswered: boolean) => void) | undefined;
  /** The client has been sent GOAWAY. A call with no end of its own must finish, or it keeps the connection open. */
  onGoAway: (() => void) | undefined;
  /** Its place in the connection's table. */
  slot = -1;
  readonly #stream: Http2Stream;
  readonly #host: StreamHost;
  #reader: RequestReader | undefined;
  /** The response's headers, until they have been sent. */
  #headers: Buffer | undefined;
  /** It goes with the headers, or with the trailers once those have gone. */
  #metadata: Map<string, string> | undefined;
  #unwrittenCost = 0;
  #keptBytes = 0;
  #isFinished = false;
  #stalledSweeps = 0;

  constructor(stream: Http2Stream, host: StreamHost) {
    this.#stream = stream;
    this.#host = host;
    this.#headers = host.responseHeaders;
    stream.listener = this;
  }

  get isOver(): boolean {
    return this.#isFinished || this.#stream.isClosed;
  }

  /** Whether the client has yet to read more than a little. */
  get isBackedUp(): boolean {
    return this.#unwrittenCost > SMALL_BYTES;
  }

  /** Gives the request's only frame. */
  readOne(onFrame: (frame: Buffer) => void): void {
    this.#createReader().readOne(onFrame);
  }

  /** Gives the frames of a streamed request as they come. */
  readMany(onFrames: (frames: Buffer[], isLast: boolean) => void): void {
    this.#createReader().readMany(onFrames);
  }

  /** For a streamed request. Frames that have been read already may still be given. */
  pause(): void {
    this.#reader!.setPaused(true);
  }

  resume(): void {
    this.#reader!.setPaused(false);
  }

  /** Counts what the request has grown by, as by decompression. Returns false if the thread has no room for that. */
  enlargeRequest(bytes: number): boolean {
    return this.#reader!.enlarge(bytes);
  }

  /** Sets how much memory the method keeps for this stream. It counts as the connection's until the stream closes. */
  setKeptBytes(bytes: number): void {
    const change = (this.isOver ? 0 : bytes) - this.#keptBytes;
    this.#keptBytes += change;
    this.#host.countMemory(change);
  }

  /** Once the headers have gone, it goes with the trailers. */
  addMetadata(name: string, given: string): void {
    const known = (this.#metadata ??= new Map()).get(name) as string | undefined;
    // HTTP/2 forbids a space at either end of a value, and gRPC takes values with commas between them for a list.
    const value = given.trim();
    this.#metadata.set(name, known === undefined ? value : `${known},${value}`);
  }

  /** `onWritten` is given the cost, and is called only if the frames reach the socket while the stream is open. */
  write(frames: string | Buffer, onWritten?: (cost: number) => void, cost = costOf(frames)): void {
    if (this.isOver) return;
    if (this.#headers) this.#stream.writeHeaders(this.#withMetadata(this.#headers));
    this.#headers = undefined;
    this.#unwrittenCost += cost;
    this.#stream.write(frames, () => {
      if (this.#stream.isClosed) return;
      this.#release(cost);
      this.#stalledSweeps = 0;
      onWritten?.(cost);
    });
    this.#host.countTraffic(frames.length);
    this.#host.countMemory(cost);
  }

  finish(trailers?: Trailers): void {
    const wasOver = this.isOver;
    this.#isFinished = true;
    this.#reader?.release();
    if (wasOver) return;
    const status = this.#withMetadata(trailers ? encodeHeaders(trailers) : OK);
    this.#stream.end(this.#headers ? Buffer.concat([this.#headers, status]) : status);
  }

  fail(status: number, message: string): void {
    this.finish(statusTrailers(status, message));
  }

  /** Answers a request that is not gRPC, so that no client of plain HTTP takes the answer for a success. */
  refuseProtocol(): void {
    this.#headers = encodeResponseHeaders(this.#host.limits.encodings, 415);
    this.fail(GrpcStatus.internal, 'this port serves gRPC');
  }

  // The rest is for the connection and the HTTP/2 stream.

  onData(chunk: Buffer): void {
    this.#reader?.receive(chunk);
  }

  onUnread(): void {
    this.#reader?.recount();
  }

  onEnd(): void {
    this.#reader?.end();
  }

  /** A request that is being served stays counted, so resetting calls frees a client no room. */
  onClosed(isAnswered: boolean): void {
    this.#host.forget(this.slot);
    if (!this.#reader?.isBeingServed) this.#reader?.release();
    if (this.#keptBytes > 0) this.setKeptBytes(0);
    this.#release(this.#unwrittenCost);
    this.onClose?.(isAnswered);
  }

  sweep(): void {
    this.#reader?.sweep();
    if (!this.#isFinished && !this.isBackedUp) this.#stalledSweeps = 0;
    else if (++this.#stalledSweeps * SWEEP_MS > PATIENCE_MS) this.#stream.reset(ErrorCode.cancel);
  }

  #createReader(): RequestReader {
    return (this.#reader = new RequestReader(this.#stream, this.#host, this, this.mayCompress));
  }

  #withMetadata(block: Buffer): Buffer {
    const metadata = this.#metadata;
    this.#metadata = undefined;
    return metadata ? Buffer.concat([block, encodeHeaders(Object.fromEntries(metadata))]) : block;
  }

  #release(cost: number): void {
    this.#unwrittenCost -= cost;
    this.#host.countMemory(-cost);
  }
}
