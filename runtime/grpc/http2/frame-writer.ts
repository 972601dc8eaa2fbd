import type { Socket } from 'node:net';
import { EMPTY_TABLE } from './hpack.ts';
import { DEFAULT_WINDOW_BYTES, Flag, FrameType, HEAD_BYTES, MAX_PAYLOAD_BYTES } from './protocol.ts';

/** Streams keep their data while this much waits for the socket, so a ping or a short answer is never far behind. */
const MAX_DATA_BACKLOG_BYTES = 256 * 1024;
/** Data alone never comes to this much. A client that does has been asking for replies without reading them. */
const MAX_BACKLOG_BYTES = 2 * MAX_DATA_BACKLOG_BYTES;

/** Bytes, or latin1 text. */
export type Payload = Buffer | string;

interface Frame {
  readonly type: number;
  readonly flags: number;
  readonly id: number;
  readonly payload: Payload;
}

export interface WriterHost {
  countMemory(change: number): void;
  /** The socket has taken a write, so there may be room for more. */
  onRoom(): void;
}

/** Writes a connection's frames. All that are added before the thread next waits go out in one write. */
export class FrameWriter {
  /** What the client's flow control allows the connection, and what it allows each stream at its start. */
  windowBytes = DEFAULT_WINDOW_BYTES;
  firstWindowBytes = DEFAULT_WINDOW_BYTES;
  /** A client that has set the size of its header table waits to hear how much of that will be used. */
  owesTableSize = false;
  readonly #socket: Socket;
  readonly #host: WriterHost;
  #frames: Frame[] = [];
  #callbacks: (() => void)[] = [];
  /** Of the frames that have been added, and of those that the socket has been given and has not written. */
  #addedBytes = 0;
  #unwrittenBytes = 0;

  constructor(socket: Socket, host: WriterHost) {
    this.#socket = socket;
    this.#host = host;
  }

  /** The most data that the next frame may carry. */
  get roomBytes(): number {
    const isFull = this.#addedBytes + this.#unwrittenBytes >= MAX_DATA_BACKLOG_BYTES;
    return isFull ? 0 : Math.min(this.windowBytes, MAX_PAYLOAD_BYTES);
  }

  get isFlooded(): boolean {
    return this.#addedBytes + this.#unwrittenBytes > MAX_BACKLOG_BYTES;
  }

  add(type: number, flags: number, id: number, payload: Payload): void {
    if (this.#frames.push({ type, flags, id, payload }) === 1) process.nextTick(this.flush);
    this.#addedBytes += HEAD_BYTES + payload.length;
    if (type === FrameType.data) this.windowBytes -= payload.length;
  }

  addHeaders(id: number, headers: Buffer, isLast: boolean): void {
    let block = this.owesTableSize ? Buffer.concat([EMPTY_TABLE, headers]) : headers;
    let type: number = FrameType.headers;
    let flags: number = isLast ? Flag.endStream : 0;
    this.owesTableSize = false;
    while (block.length > MAX_PAYLOAD_BYTES) {
      this.add(type, flags, id, block.subarray(0, MAX_PAYLOAD_BYTES));
      [type, flags, block] = [FrameType.continuation, 0, block.subarray(MAX_PAYLOAD_BYTES)];
    }
    this.add(type, flags | Flag.endHeaders, id, block);
  }

  /** Calls back once the frame that has just been added is written. If the socket fails first, it never does. */
  afterWrite(callback: () => void): void {
    this.#callbacks.push(callback);
  }

  readonly flush = (): void => {
    if (this.#frames.length === 0) return;
    const bytes = encode(this.#frames, this.#addedBytes);
    const callbacks = this.#callbacks;
    [this.#frames, this.#callbacks, this.#addedBytes] = [[], [], 0];
    if (!this.#socket.writable) return;
    this.#unwrittenBytes += bytes.length;
    this.#socket.write(bytes, (error) => {
      this.#unwrittenBytes -= bytes.length;
      this.#host.countMemory(-heldBytes);
      // Node reports no error for a write that it has dropped with its socket.
      if (error || this.#socket.destroyed) return;
      for (const callback of callbacks) callback();
      this.#host.onRoom();
    });
    const heldBytes = this.#socket.writableLength > 0 ? bytes.length : 0;
    this.#host.countMemory(heldBytes);
  };
}

function encode(frames: readonly Frame[], length: number): Buffer {
  const bytes = Buffer.allocUnsafe(length);
  let at = 0;
  for (const { type, flags, id, payload } of frames) {
    bytes.writeInt32BE((payload.length << 8) | type, at);
    bytes[at + 4] = flags;
    at = bytes.writeInt32BE(id, at + 5);
    if (typeof payload === 'string') bytes.write(payload, at, 'latin1');
    else bytes.set(payload, at);
    at += payload.length;
  }
  return bytes;
}
