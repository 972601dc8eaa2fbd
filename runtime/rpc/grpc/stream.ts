import { constants, type OutgoingHttpHeaders, type ServerHttp2Stream } from 'node:http2';
import { FrameSplitter } from '../../io/frame-splitter.ts';
import { MAX_REQUEST_BYTES, STALLED_READER_MS } from '../limits.ts';
import { GrpcStatus } from '../statuses.ts';
import { costOf } from './flow.ts';
import { ENCODINGS, findFlagFault, statusTrailers, takeStream } from './wire.ts';

const OK: OutgoingHttpHeaders = { 'grpc-status': GrpcStatus.ok };
const ACCEPTED_ENCODINGS = ENCODINGS.join();
/** A response this small fits any client's window, and so cannot stall. */
const SMALL_BYTES = 16 * 1024;

type OnWritten = (cost: number) => void;

/** One HTTP/2 stream as gRPC has it: messages in, and headers, messages and a status out. */
export class GrpcStream {
  readonly stream: ServerHttp2Stream;
  readonly headers: OutgoingHttpHeaders = {
    ':status': 200,
    'content-type': 'application/grpc',
    'grpc-accept-encoding': ACCEPTED_ENCODINGS,
  };
  /** Whether the request's headers name a compression. */
  mayCompress = false;
  readonly #hold: (change: number) => void;
  #lateMetadata: OutgoingHttpHeaders | undefined;
  #readBytes = 0;
  #unwrittenCost = 0;
  #waiting: { messages: string; cost: number; onWritten: OnWritten | undefined } | undefined;
  #isFinished = false;
  #stall: NodeJS.Timeout | undefined;

  /** `hold` is told of the bytes that it keeps in memory. */
  constructor(stream: ServerHttp2Stream, hold: (change: number) => void) {
    this.stream = takeStream(stream).on('close', () => clearTimeout(this.#stall));
    this.#hold = hold;
  }

  get isOver(): boolean {
    return this.#isFinished || this.stream.closed;
  }

  /** Gives the messages of each chunk that completes any, and then none with `isLast`. */
  read(onMessages: (messages: string[], isLast: boolean) => void): void {
    const messages: string[] = [];
    const splitter = new FrameSplitter(
      MAX_REQUEST_BYTES,
      (frame) => messages.push(frame.toString('latin1')),
      1,
    );
    this.stream.on('data', (chunk: Buffer) => {
      if (this.isOver) return;
      try {
        splitter.push(chunk);
      } catch {
        return this.fail(
          GrpcStatus.resourceExhausted,
          `a message may have at most ${MAX_REQUEST_BYTES} bytes`,
        );
      }
      this.#holdRead(splitter.heldBytes);
      const fault = findFlagFault(messages, this.mayCompress);
      if (fault) return this.fail(GrpcStatus.internal, fault);
      if (messages.length > 0) onMessages(messages.splice(0), false);
    });
    this.stream.on('end', () => {
      if (splitter.heldBytes > 0) this.fail(GrpcStatus.internal, 'the request ends inside a message');
      if (!this.isOver) onMessages([], true);
    });
    this.stream.on('close', () => this.#holdRead(0));
  }

  /** Gives the request's only message. */
  readOne(onMessage: (message: string) => void): void {
    let only: string | undefined;
    this.read((messages, isLast) => {
      if (isLast && only !== undefined) {
        // This closure lasts as long as the call, and the call's worker gets a copy of its own.
        const message = only;
        only = undefined;
        this.#holdRead(0);
        return onMessage(message);
      }
      if (isLast || only !== undefined || messages.length > 1)
        return this.fail(GrpcStatus.unimplemented, 'this rpc takes exactly one message');
      only = messages[0]!;
      this.#holdRead(only.length);
    });
  }

  /** Once the headers have gone, it goes with the trailers. */
  addMetadata(name: string, value: string): void {
    const fields = this.stream.headersSent ? (this.#lateMetadata ??= {}) : this.headers;
    // Node refuses a list for some names, and gRPC takes values with commas between them for the same.
    fields[name] = Object.hasOwn(fields, name) ? `${String(fields[name])},${value}` : value;
  }

  /** Messages that wait behind a write go out as one. The last one's `onWritten` then gets the sum of their costs. */
  write(message: string, onWritten?: OnWritten, cost = costOf(message)): void {
    if (this.isOver) return;
    if (!this.stream.headersSent) this.stream.respond(this.headers, { waitForTrailers: true });
    const isIdle = this.#unwrittenCost === 0;
    this.#unwrittenCost += cost;
    this.#hold(cost);
    if (isIdle) {
      this.#send(message, cost, onWritten);
    } else {
      this.#waiting ??= { messages: '', cost: 0, onWritten };
      this.#waiting.messages += message;
      this.#waiting.cost += cost;
      this.#waiting.onWritten = onWritten;
    }
    if (!this.#stall && this.#unwrittenCost > SMALL_BYTES) this.#watchForStall();
  }

  finish(trailers = OK): void {
    const { stream } = this;
    if (this.isOver) return;
    this.#isFinished = true;
    // What the client is still sending is dropped, or it could wait for ever on a full window.
    stream.resume();
    if (!stream.headersSent) {
      stream.respond({ ...this.headers, ...trailers }, { endStream: true });
      return this.#resetIfStillSending();
    }
    this.#sendWaiting();
    stream
      .once('wantTrailers', () => {
        stream.sendTrailers(this.#lateMetadata ? { ...this.#lateMetadata, ...trailers } : trailers);
        this.#resetIfStillSending();
      })
      .end();
  }

  fail(status: number, message: string): void {
    this.finish(statusTrailers(status, message));
  }

  #send(messages: string, cost: number, onWritten: OnWritten | undefined): void {
    this.stream.write(messages, 'latin1', () => {
      this.#release(cost);
      this.#stall?.refresh();
      this.#sendWaiting();
      onWritten?.(cost);
    });
  }

  #sendWaiting(): void {
    const waiting = this.#waiting;
    if (!waiting) return;
    this.#waiting = undefined;
    if (this.stream.writable) this.#send(waiting.messages, waiting.cost, waiting.onWritten);
    else this.#release(waiting.cost);
  }

  #release(cost: number): void {
    this.#unwrittenCost -= cost;
    this.#hold(-cost);
  }

  /** The client would otherwise keep its half open, and with it a connection that is closing. */
  #resetIfStillSending(): void {
    // Node sends trailers in an immediate of its own, and the reset must follow them.
    if (!this.stream.readableEnded) setImmediate(() => this.stream.close(constants.NGHTTP2_NO_ERROR));
  }

  /** The stream's own timeout will not do: any traffic on its connection puts that off. */
  #watchForStall(): void {
    const { stream } = this;
    this.#stall = setTimeout(() => {
      this.#stall = undefined;
      if (stream.writableLength > 0) stream.destroy();
    }, STALLED_READER_MS);
  }

  #holdRead(bytes: number): void {
    if (bytes !== this.#readBytes) this.#hold(bytes - this.#readBytes);
    this.#readBytes = bytes;
  }
}
