import { constants, type OutgoingHttpHeaders, type ServerHttp2Stream } from 'node:http2';
import { costOf } from './framing.ts';
import { PATIENCE_MS, SMALL_BYTES, SWEEP_MS } from './limits.ts';
import { RequestReader } from './request-reader.ts';
import { GrpcStatus, statusTrailers } from './status.ts';
import type { StreamHost } from './stream-host.ts';

const OK: OutgoingHttpHeaders = { 'grpc-status': GrpcStatus.ok };
const BEFORE_MESSAGES = { waitForTrailers: true, sendDate: false };
const WITHOUT_MESSAGES = { endStream: true, sendDate: false };

type OnWritten = (cost: number) => void;

/** One HTTP/2 stream as gRPC has it: messages in, and headers, messages and a status out. A method must finish it. */
export class GrpcStream {
  /** When the caller stops waiting, on the clock of `performance.now()`. Infinity if it did not say. */
  deadlineMs = Infinity;
  /** Whether the request's headers name a compression. */
  mayCompress = false;
  /** The stream has ended, in whatever way. `isAnswered` says whether all of the answer's messages have left. */
  onClose: ((isAnswered: boolean) => void) | undefined;
  /** The client has been sent GOAWAY. A call with no end of its own must finish, or it keeps the connection open. */
  onGoAway: (() => void) | undefined;
  readonly #stream: ServerHttp2Stream;
  readonly #host: StreamHost;
  #reader: RequestReader | undefined;
  /** What has been added and not yet sent. */
  #metadata: OutgoingHttpHeaders | undefined;
  #unwrittenCost = 0;
  #waiting: { frames: string; cost: number; onWritten: OnWritten | undefined } | undefined;
  #keptBytes = 0;
  #isFinished = false;
  /** Whether any of its messages was never written. */
  #hasDropped = false;
  #stalledSweeps = 0;

  constructor(stream: ServerHttp2Stream, host: StreamHost) {
    this.#stream = stream;
    this.#host = host;
  }

  get isOver(): boolean {
    return this.#isFinished || this.#stream.closed || this.#stream.destroyed;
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
  addMetadata(name: string, value: string): void {
    const fields = (this.#metadata ??= {});
    // Node refuses a list for some names, and gRPC takes values with commas between them for the same.
    fields[name] = Object.hasOwn(fields, name) ? `${String(fields[name])},${value}` : value;
  }

  /** Text frames that wait behind a write go out as one. The last one's `onWritten` then gets the sum of their costs. */
  write(frames: string | Buffer, onWritten?: OnWritten, cost = costOf(frames)): void {
    if (this.isOver) return void (this.#hasDropped = true);
    if (!this.#stream.headersSent) this.#stream.respond(this.#takeHeaders(), BEFORE_MESSAGES);
    const isIdle = this.#unwrittenCost === 0;
    this.#unwrittenCost += cost;
    if (isIdle || typeof frames !== 'string') {
      this.#send(frames, cost, onWritten);
    } else {
      this.#waiting ??= { frames: '', cost: 0, onWritten };
      this.#waiting.frames += frames;
      this.#waiting.cost += cost;
      this.#waiting.onWritten = onWritten;
    }
    this.#host.countTraffic(frames.length);
    this.#host.countMemory(cost);
  }

  finish(trailers = OK): void {
    const stream = this.#stream;
    const wasOver = this.isOver;
    this.#isFinished = true;
    this.#reader?.release();
    if (wasOver) return void (this.#hasDropped ||= !stream.headersSent);
    // What the client is still sending is dropped, or it could wait for ever on a full window.
    if (!this.#reader) stream.on('data', this.#host.countFrame);
    if (!stream.readableEnded) stream.resume();
    if (!stream.headersSent) {
      stream.respond(this.#takeHeaders(trailers), WITHOUT_MESSAGES);
      return this.#resetIfStillSending();
    }
    this.#sendWaiting();
    stream
      .on('wantTrailers', () => {
        stream.sendTrailers(this.#metadata ? { ...this.#metadata, ...trailers } : trailers);
        this.#resetIfStillSending();
      })
      .end();
  }

  fail(status: number, message: string): void {
    this.finish(statusTrailers(status, message));
  }

  /** For the connection. A request that is being served stays counted, so resetting calls frees a client no room. */
  closed(): void {
    if (!this.#reader?.isBeingServed) this.#reader?.release();
    if (this.#keptBytes > 0) this.setKeptBytes(0);
    this.onClose?.(this.#isFinished && this.#unwrittenCost === 0 && !this.#hasDropped);
  }

  /** For the connection. The stream's own timeout will not do: any traffic on its connection puts that off. */
  sweep(): void {
    // After a reset with no error, Node closes a stream only once all is read from it, and a paused one never is.
    if (this.#stream.closed && this.#stream.isPaused()) return void this.#stream.destroy();
    this.#reader?.sweep();
    if (!this.#isFinished && !this.isBackedUp) this.#stalledSweeps = 0;
    else if (++this.#stalledSweeps * SWEEP_MS > PATIENCE_MS) this.#stream.destroy();
  }

  #createReader(): RequestReader {
    return (this.#reader = new RequestReader(this.#stream, this.#host, this, this.mayCompress));
  }

  /** Node copies an object of headers, and keeps that copy with the stream. Most responses share one list instead. */
  #takeHeaders(trailers?: OutgoingHttpHeaders): OutgoingHttpHeaders | readonly string[] {
    const common = this.#host.responseHeaders;
    const metadata = this.#metadata;
    this.#metadata = undefined;
    return metadata || trailers ? { ...common.fields, ...metadata, ...trailers } : common.list;
  }

  #send(frames: string | Buffer, cost: number, onWritten: OnWritten | undefined): void {
    this.#stream.write(frames, 'latin1', () => {
      this.#hasDropped ||= this.#stream.closed || this.#stream.destroyed;
      this.#release(cost);
      this.#stalledSweeps = 0;
      this.#sendWaiting();
      onWritten?.(cost);
    });
  }

  #sendWaiting(): void {
    const waiting = this.#waiting;
    if (!waiting) return;
    this.#waiting = undefined;
    if (this.#stream.writable) this.#send(waiting.frames, waiting.cost, waiting.onWritten);
    else this.#release(waiting.cost);
  }

  #release(cost: number): void {
    this.#unwrittenCost -= cost;
    this.#host.countMemory(-cost);
  }

  /** The client would otherwise keep its half open, and with it a connection that is closing. */
  #resetIfStillSending(): void {
    // Node sends trailers in an immediate of its own, and the reset must follow them.
    if (!this.#stream.readableEnded) setImmediate(() => this.#stream.close(constants.NGHTTP2_NO_ERROR));
  }
}
