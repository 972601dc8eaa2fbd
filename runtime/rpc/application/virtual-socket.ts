import { maxHeaderSize, type ServerResponse } from 'node:http';
import { type AddressInfo, isIPv6 } from 'node:net';
import { Duplex } from 'node:stream';
import { NO_RESPONSE, type Outcome } from '../model/failures.ts';
import { BodyKind, readStatus, type RequestText } from '../model/http-text.ts';
import { STALLED_READER_MS } from '../model/limits.ts';
import type { ClientSocket } from '../model/messages.ts';
import type { HttpIo } from '../web/http-io.ts';

/** This matches a head that gives no length, so that its body ends where its connection does. */
const UNFRAMED_HEAD = /^HTTP\/1\.1 .*\r\n(?:(?!content-length:|transfer-encoding:).+\r\n)*\r\n/i;

/** An application that has answered gets this long to read the rest of a body whose client has gone. */
const LAST_READ_MS = 5000;

type Done = (error?: Error | null) => void;
interface Write {
  readonly chunk: Buffer | string;
  readonly encoding: BufferEncoding;
}

/** This is the request that a socket carries now. */
interface Turn {
  readonly io: HttpIo;
  readonly isUpgrade: boolean;
  readonly resolve: (outcome: Outcome) => void;
  /** This is the start of the server's first write, which has the response's head. */
  head: string | undefined;
  isResponseOver: boolean;
  isBodyOver: boolean;
}

/**
 * Stands for a client's connection in a worker, and carries one request at a time. The application's own server reads
 * and writes it, so requests and responses behave exactly as they do on a real socket.
 */
export class VirtualSocket extends Duplex {
  readonly remoteAddress: string;
  readonly remotePort: number;
  readonly remoteFamily: string;
  readonly localAddress: string;
  readonly localPort: number;
  readonly encrypted: true | undefined;
  readonly connecting = false;
  readonly pending = false;
  bytesRead = 0;
  bytesWritten = 0;
  timeout = 0;
  /** The server sets this, and clears it when it hands the socket over for an upgrade. */
  parser: unknown = null;
  /** A socket that is not kept closes after its request. */
  #isKept = true;
  #turn: Turn | undefined;
  #timer: NodeJS.Timeout | undefined;
  #onRead: (() => void) | undefined;

  constructor(address: string, { port, localAddress, localPort, isEncrypted }: ClientSocket) {
    super({ decodeStrings: false });
    this.remoteAddress = address;
    this.remotePort = port;
    this.remoteFamily = familyOf(address);
    this.localAddress = localAddress;
    this.localPort = localPort;
    this.encrypted = isEncrypted || undefined;
  }

  /** A request would wait behind the rest of a body that the application has stopped reading. */
  get isFree(): boolean {
    return this.writable && this.#isKept && !this.#turn && this.readableLength === 0;
  }

  get bufferSize(): number {
    return this.writableLength;
  }

  get readyState(): string {
    return this.destroyed ? 'closed' : 'open';
  }

  /** Gives the server a request, and resolves to the call's outcome. */
  serve({ bodyKind, message }: RequestText, io: HttpIo): Promise<Outcome> {
    return new Promise((resolve) => {
      const isBodyOver = bodyKind === BodyKind.whole;
      const isUpgrade = bodyKind === BodyKind.upgrade;
      const turn = { io, isUpgrade, resolve, head: undefined, isResponseOver: false, isBodyOver };
      this.#turn = turn;
      io.onAbort = () => this.#turn === turn && this.#abort(turn);
      try {
        this.#receive(Buffer.from(message, 'latin1'));
      } catch (error) {
        // The server is now in the middle of a request, so it can read no other from this socket.
        this.#turn = undefined;
        this.destroy();
        throw error;
      }
      // The server has dropped its keep-alive timeout by now, so most requests need no timer.
      if (this.timeout > 0) this.setTimeout(this.timeout);
      if (!isBodyOver) this.#feed(turn, bodyKind).catch((error: unknown) => this.#failFeeding(error));
    });
  }

  /** Closes the socket once its request is over. */
  release(): void {
    this.#isKept = false;
    if (!this.#turn) this.#close();
  }

  /** The server calls this, by way of its diagnostics channel, for a request that it does not upgrade. */
  beginResponse(response: ServerResponse): void {
    // The IO thread no longer reads HTTP from a connection that asked for an upgrade.
    if (this.#turn?.isUpgrade) response.shouldKeepAlive = false;
  }

  /** The server calls this, by way of its diagnostics channel, when it has written a whole response. */
  endResponse(): void {
    const turn = this.#turn;
    if (!turn) return;
    turn.isResponseOver = true;
    if (turn.isUpgrade) this.#isKept = false;
    // An application may answer first and read the body afterwards.
    if (turn.isBodyOver || turn.isUpgrade) this.#endTurn(turn, turn.io.end());
  }

  /** An idle socket sets no timer, since the real connection's timeout is the IO thread's business. */
  setTimeout(timeoutMs: number, onTimeout?: () => void): this {
    this.timeout = timeoutMs;
    if (onTimeout) this.once('timeout', onTimeout);
    clearTimeout(this.#timer);
    this.#timer =
      this.#turn && timeoutMs > 0 ? setTimeout(() => this.emit('timeout'), timeoutMs).unref() : undefined;
    return this;
  }

  address(): AddressInfo {
    return { address: this.localAddress, port: this.localPort, family: familyOf(this.localAddress) };
  }

  destroySoon(): void {
    this.end();
  }

  resetAndDestroy(): this {
    return this.destroy();
  }

  setNoDelay(): this {
    return this;
  }

  setKeepAlive(): this {
    return this;
  }

  ref(): this {
    return this;
  }

  unref(): this {
    return this;
  }

  override _read(): void {
    this.#onRead?.();
  }

  override _write(chunk: Buffer | string, encoding: BufferEncoding, done: Done): void {
    this._writev([{ chunk, encoding }], done);
  }

  override _writev(writes: readonly Write[], done: Done): void {
    const turn = this.#turn;
    if (!turn) return done();
    this.#timer?.refresh();
    for (const [at, { chunk, encoding }] of writes.entries()) {
      if (chunk.length === 0 || (!turn.head && isInterim(chunk, turn))) continue;
      turn.head ??= typeof chunk === 'string' ? chunk : chunk.toString('latin1', 0, maxHeaderSize);
      this.bytesWritten += chunk.length;
      const full = turn.io.writeChunk(chunk, encoding);
      if (full) return void full.then(() => this._writev(writes.slice(at + 1), done), done);
    }
    if (turn.isUpgrade) turn.io.flush();
    done();
  }

  override _final(done: Done): void {
    const turn = this.#turn;
    if (turn?.head && UNFRAMED_HEAD.test(turn.head)) turn.isResponseOver = true;
    done();
    this.destroy();
  }

  override _destroy(error: Error | null, done: Done): void {
    const turn = this.#turn;
    clearTimeout(this.#timer);
    this.#onRead?.();
    if (turn?.isResponseOver || (turn?.isUpgrade && turn.head)) this.#endTurn(turn, turn.io.end());
    else if (turn) {
      turn.io.flush();
      this.#endTurn(turn, NO_RESPONSE);
    }
    // An abort ends a real socket with no error, and an upgraded one may have no listener for one.
    done(error instanceof DOMException ? null : error);
  }

  #receive(bytes: Buffer): boolean {
    this.bytesRead += bytes.length;
    this.#timer?.refresh();
    return this.push(bytes);
  }

  async #feed(turn: Turn, bodyKind: BodyKind): Promise<void> {
    const isChunked = bodyKind === BodyKind.chunked;
    for await (const bytes of turn.io.readBody()) {
      if (this.destroyed) return;
      // A server that has declined an upgrade would take these bytes for requests, which nobody has let in.
      if (turn.isUpgrade && this.parser) continue;
      if (!this.#receive(isChunked ? toChunk(bytes) : bytes))
        await new Promise<void>((resolve) => (this.#onRead = resolve));
    }
    if (this.destroyed) return;
    if (turn.isUpgrade) return void this.push(null);
    if (isChunked) this.#receive(toChunk(Buffer.alloc(0)));
    turn.isBodyOver = true;
    if (turn.isResponseOver) this.#endTurn(turn, turn.io.end());
  }

  /** Unless the call was aborted, one of the application's listeners has thrown, which ends any Node program. */
  #failFeeding(error: unknown): void {
    if (error instanceof DOMException) return void this.destroy();
    process.nextTick(() => {
      throw error;
    });
  }

  #abort({ isResponseOver }: Turn): void {
    this.#isKept = false;
    if (!isResponseOver) return void this.destroy();
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.destroy(), LAST_READ_MS).unref();
  }

  #endTurn(turn: Turn, outcome: Outcome): void {
    this.#turn = undefined;
    this.setTimeout(0);
    turn.resolve(outcome);
    // The server has yet to finish with the response, and would take a close now for an abort.
    if (!this.#isKept) setImmediate(() => this.#close());
  }

  /** An application that has answered may still be reading the body, so it gets some time for the rest. */
  #close(): void {
    if (this.destroyed || this.readableLength === 0) return void this.destroy();
    this.push(null);
    this.#timer ??= setTimeout(() => this.destroy(), STALLED_READER_MS).unref();
  }
}

/** The IO thread has answered `Expect` already, and it sends no early hints. */
function isInterim(chunk: Buffer | string, { isUpgrade }: Turn): boolean {
  const status = typeof chunk === 'string' && !isUpgrade ? readStatus(chunk) : 0;
  return status >= 100 && status < 200;
}

function toChunk(bytes: Buffer): Buffer {
  return Buffer.concat([Buffer.from(`${bytes.length.toString(16)}\r\n`), bytes, Buffer.from('\r\n')]);
}

function familyOf(address: string): string {
  return isIPv6(address) ? 'IPv6' : 'IPv4';
}
