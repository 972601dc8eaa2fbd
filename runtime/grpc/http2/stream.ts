import type { FrameWriter, Payload } from './frame-writer.ts';
import { ErrorCode, FrameType, MAX_U31, encodeNumbers } from './protocol.ts';

/** Hears of a stream's request, and of its end. */
export interface StreamListener {
  onData(chunk: Buffer): void;
  /** The data that the stream keeps while it is paused has come to take more or less memory. */
  onUnread(): void;
  onEnd(): void;
  /** `isAnswered` tells whether the whole response was written to the socket. */
  onClosed(isAnswered: boolean): void;
}

/** What a stream needs of its connection. */
export interface StreamOwner {
  readonly writer: FrameWriter;
  /** The window that this server gives each stream. */
  readonly windowBytes: number;
  /** The streams whose data waits for a window or for the socket, in the order of their turns. */
  readonly waiting: Set<Http2Stream>;
  /** The stream has stopped counting toward the client's limit, though its last frames may be unwritten. */
  onInactive(): void;
  onClosed(): void;
}

interface Write {
  data: Payload;
  readonly onWritten: () => void;
  next: Write | undefined;
}

/** One request and its response, with the flow control of each. */
export class Http2Stream {
  readonly id: number;
  listener: StreamListener | undefined;
  isClosed = false;
  readonly #owner: StreamOwner;
  /** What the client may still send. */
  #receiveBytes: number;
  /** What may be sent beyond the client's first window, which the client can change at any time. */
  #creditBytes = 0;
  #request: 'Open' | 'Ended' | 'Read' = 'Open';
  #isPaused = false;
  /** What has come while it was paused. It is copied into one buffer, since a window can hold very many frames. */
  #unread: Buffer | undefined;
  #unreadLength = 0;
  #firstWrite: Write | undefined;
  #lastWrite: Write | undefined;
  #trailers: Buffer | undefined;
  /** Whether the writer has been given the response's last frame. */
  #hasResponded = false;

  constructor(id: number, owner: StreamOwner) {
    this.id = id;
    this.#owner = owner;
    this.#receiveBytes = owner.windowBytes;
  }

  get isPaused(): boolean {
    return this.#isPaused;
  }

  /** The memory that it takes for what has come while it was paused. */
  get unreadBytes(): number {
    return this.#unread?.length ?? 0;
  }

  /** The client then has to wait once it has filled its window. */
  pause(): void {
    this.#isPaused = true;
  }

  /** The listener hears of what has come meanwhile only after this has returned. */
  resume(): void {
    if (!this.#isPaused) return;
    this.#isPaused = false;
    process.nextTick(() => this.#catchUp());
  }

  writeHeaders(block: Buffer): void {
    this.#owner.writer.addHeaders(this.id, block, false);
  }

  /** `onWritten` is not called if the data never reaches the socket. */
  write(data: Payload, onWritten: () => void): void {
    const write = { data, onWritten, next: undefined };
    if (this.#lastWrite) return void (this.#lastWrite = this.#lastWrite.next = write);
    this.#firstWrite = this.#lastWrite = write;
    while (this.sendFrame());
    if (this.hasUnsent) this.#owner.waiting.add(this);
  }

  /** Ends the response with these headers, after its data. The rest of the request is dropped as it comes. */
  end(trailers: Buffer): void {
    this.#trailers = trailers;
    this.#unread = undefined;
    this.resume();
    if (!this.hasUnsent) this.#sendTrailers(trailers);
  }

  reset(code: number): void {
    if (this.isClosed) return;
    this.#owner.writer.add(FrameType.reset, 0, this.id, encodeNumbers(code));
    this.close(false);
  }

  // The rest is for the connection.

  get hasUnsent(): boolean {
    return this.#firstWrite !== undefined;
  }

  /** Sends one frame of its data, and returns whether it could. */
  sendFrame(): boolean {
    const { writer } = this.#owner;
    const write = this.#firstWrite;
    const roomBytes = Math.min(writer.roomBytes, writer.firstWindowBytes + this.#creditBytes);
    if (!write || roomBytes <= 0) return false;
    const { data } = write;
    this.#creditBytes -= Math.min(data.length, roomBytes);
    if (data.length > roomBytes) {
      writer.add(FrameType.data, 0, this.id, cut(data, 0, roomBytes));
      write.data = cut(data, roomBytes, data.length);
      return true;
    }
    writer.add(FrameType.data, 0, this.id, data);
    writer.afterWrite(write.onWritten);
    this.#firstWrite = write.next;
    if (write.next) return true;
    this.#lastWrite = undefined;
    if (this.#trailers) this.#sendTrailers(this.#trailers);
    return true;
  }

  receive(data: Buffer, windowBytes: number, isLast: boolean): void {
    if (this.#request !== 'Open') return this.reset(ErrorCode.streamClosed);
    if ((this.#receiveBytes -= windowBytes) < 0) return this.reset(ErrorCode.flowControl);
    if (isLast) this.#request = 'Ended';
    if (data.length > 0 && !this.#trailers) {
      if (this.#isPaused || this.#unread) this.#keep(data);
      else this.listener?.onData(data);
    }
    this.#catchUp();
  }

  widenWindow(bytes: number): void {
    this.#creditBytes += bytes;
    if (bytes === 0) this.reset(ErrorCode.protocol);
    else if (this.#owner.writer.firstWindowBytes + this.#creditBytes > MAX_U31)
      this.reset(ErrorCode.flowControl);
  }

  /** Some clients reset a stream once they have its whole response, which may be before the socket reports the write. */
  cancel(): void {
    if (this.#hasResponded) this.#request = 'Read';
    else this.close(false);
  }

  close(isAnswered: boolean): void {
    if (this.isClosed) return;
    const { listener } = this;
    this.isClosed = true;
    if (this.hasUnsent) this.#owner.waiting.delete(this);
    this.listener = this.#unread = this.#firstWrite = this.#lastWrite = undefined;
    if (!this.#hasResponded) this.#owner.onInactive();
    listener?.onClosed(isAnswered);
    this.#owner.onClosed();
  }

  #keep(data: Buffer): void {
    const known = this.#unread;
    const length = known ? this.#unreadLength : 0;
    this.#unreadLength = length + data.length;
    if (known && this.#unreadLength <= known.length) return known.set(data, length);
    this.#unread = Buffer.allocUnsafeSlow(Math.min(2 * this.#unreadLength, this.#owner.windowBytes));
    known?.copy(this.#unread, 0, 0, length);
    this.#unread.set(data, length);
    this.listener?.onUnread();
  }

  /** Unless it is paused, gives the listener all that it has yet to hear. Then the client may send more. */
  #catchUp(): void {
    const unread = this.#unread;
    if (unread && !this.#isPaused) {
      this.#unread = undefined;
      this.listener?.onData(unread.subarray(0, this.#unreadLength));
    }
    if (this.#unread || this.isClosed) return;
    const { writer, windowBytes } = this.#owner;
    if (this.#request === 'Ended' && !this.#isPaused) {
      this.#request = 'Read';
      this.listener?.onEnd();
    } else if (this.#request === 'Open' && this.#receiveBytes <= windowBytes / 2) {
      writer.add(FrameType.windowUpdate, 0, this.id, encodeNumbers(windowBytes - this.#receiveBytes));
      this.#receiveBytes = windowBytes;
    }
  }

  #sendTrailers(trailers: Buffer): void {
    const { writer } = this.#owner;
    this.#hasResponded = true;
    this.#owner.onInactive();
    writer.addHeaders(this.id, trailers, true);
    writer.afterWrite(() => {
      // The client would otherwise keep its half open, and with it a connection that is closing.
      if (this.#request === 'Open' && !this.isClosed)
        writer.add(FrameType.reset, 0, this.id, encodeNumbers(ErrorCode.none));
      this.close(true);
    });
  }
}

function cut(data: Payload, start: number, end: number): Payload {
  return typeof data === 'string' ? data.slice(start, end) : data.subarray(start, end);
}
