import { TurnBatch } from '../../io/turn-batch.ts';
import type { Outbound } from '../model/messages.ts';

const PIECE_BYTES = 64 * 1024;
/** An upload that takes longer than this is waiting for its client, and gives its handler back. */
const SLOW_UPLOAD_MS = 1000;
const HEAD_DELAY_MS = 250;

/** These are a call's two directions, each with a bounded window. */
export interface CallStreams {
  readonly isFull: boolean;
  send(item: string): void;
  /** Resolves once the window has room. It rejects if the call is aborted. */
  drained(): Promise<void>;
  chunks(): AsyncGenerator<string>;
}

export interface HttpIoHost {
  /** Most requests never stream, so these are made on first use. */
  readonly streams: CallStreams;
  emit(signal: Outbound): void;
}

const unsent = new TurnBatch<HttpIo>((all) => all.forEach((io) => io.flush()));
process.prependListener('exit', () => unsent.flush());

/**
 * Carries the bodies of one HTTP call in a worker. A short response that ends in the turn in which it began travels as
 * the call's outcome, and any other as a stream.
 */
export class HttpIo {
  /** This is called when the caller has gone, or the deadline has passed. */
  onAbort: (() => void) | undefined = undefined;
  readonly #host: HttpIoHost;
  #heldHead = '';
  #pending = '';
  #hasSent = false;

  constructor(host: HttpIoHost) {
    this.#host = host;
  }

  get holdsHead(): boolean {
    return this.#heldHead !== '';
  }

  /**
   * Keeps a response's head until its body begins, so that a body that fails at once gets a status that says so. The
   * head goes alone after a moment, unless the result has been disposed of.
   */
  holdHead(head: string): Disposable {
    this.#heldHead = head;
    return setTimeout(() => this.holdsHead && void this.write(''), HEAD_DELAY_MS);
  }

  /** Writes latin1 text. If it returns a promise, the writer must wait for that. */
  write(text: string): Promise<void> | undefined {
    if (this.#pending === '') unsent.add(this);
    this.#pending += this.#heldHead + text;
    this.#heldHead = '';
    if (this.#pending.length >= PIECE_BYTES) this.flush();
    return this.#hasSent && this.#host.streams.isFull ? this.#host.streams.drained() : undefined;
  }

  /** Writes bytes, or text in an encoding. A large chunk goes piece by piece, as the client takes it. */
  writeChunk(chunk: Uint8Array | string, encoding: BufferEncoding = 'utf8'): Promise<void> | undefined {
    if (typeof chunk !== 'string') {
      const bytes = Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length);
      return bytes.length > PIECE_BYTES ? this.#writePieces(bytes) : this.write(bytes.toString('latin1'));
    }
    const isAscii =
      chunk.length <= PIECE_BYTES && encoding === 'utf8' && Buffer.byteLength(chunk) === chunk.length;
    return isAscii ? this.write(chunk) : this.writeChunk(Buffer.from(chunk, encoding));
  }

  flush(): void {
    if (this.#pending === '') return;
    this.#hasSent = true;
    this.#host.streams.send(this.end());
  }

  /** Returns what is still unsent, which is the call's outcome. */
  end(): string {
    const rest = this.#heldHead + this.#pending;
    this.#heldHead = this.#pending = '';
    return rest;
  }

  /** Gives the call's handler back, because the call now waits for its client or for an event. */
  linger(): void {
    this.#host.emit({ type: 'lingering' });
  }

  async *readBody(): AsyncGenerator<Buffer> {
    using _timer = setTimeout(() => this.linger(), SLOW_UPLOAD_MS);
    for await (const chunk of this.#host.streams.chunks()) if (chunk) yield Buffer.from(chunk, 'latin1');
  }

  async #writePieces(bytes: Buffer): Promise<void> {
    for (let at = 0; at < bytes.length; at += PIECE_BYTES)
      await this.write(bytes.toString('latin1', at, at + PIECE_BYTES));
  }
}
