import type { Socket } from 'node:net';
import { BudgetedReader } from '../../io/budgeted-reader.ts';
import { FrameReader } from './frame-reader.ts';
import { FrameWriter } from './frame-writer.ts';
import type { Field } from './hpack.ts';
import {
  ConnectionError,
  DEFAULT_WINDOW_BYTES,
  ErrorCode,
  Flag,
  FrameType,
  MAX_PAYLOAD_BYTES,
  MAX_U31,
  SETTING_BYTES,
  Setting,
  encodeNumbers,
} from './protocol.ts';
import { MAX_HEADERS_BYTES, type RequestHeaders, toRequestHeaders } from './request-headers.ts';
import { Http2Stream, type StreamOwner } from './stream.ts';
import { StreamTable } from './stream-table.ts';

/** It is opened again as data comes, whether or not that is read, since the streams' windows bound the memory. */
const CONNECTION_WINDOW_BYTES = 4 * 1024 * 1024;
/** Frames are counted by turn only from this many on, so that a turn with few costs nothing. */
const UNWATCHED_FRAMES = 1024;
const NO_DATA = Buffer.alloc(0);

export interface SessionLimits {
  readonly maxStreams: number;
  /** For each stream. It must be at least the default, which a client may use before it has read the settings. */
  readonly windowBytes: number;
  readonly maxFramesInTurn: number;
}

export interface SessionHost {
  /** The host must give the stream a listener before it returns. */
  onStream(stream: Http2Stream, headers: RequestHeaders): void;
  /** Counts the frames that are half read, and those that the socket has yet to write. */
  countMemory(change: number): void;
}

/** The server's end of one HTTP/2 connection. It has what gRPC needs, and so neither priorities nor push. */
export class Http2Session {
  readonly #socket: Socket;
  readonly #limits: SessionLimits;
  readonly #host: SessionHost;
  readonly #input: BudgetedReader;
  readonly #reader: FrameReader;
  readonly #writer: FrameWriter;
  readonly #streams = new StreamTable<Http2Stream>();
  readonly #owner: StreamOwner;
  /** By the number in each ping that is out. */
  readonly #pings = new Map<number, (hasReplied: boolean) => void>();
  #lastPing = 0;
  #activeStreams = 0;
  /** The highest id that the client has used, and the highest that a GOAWAY has promised to serve. */
  #lastId = 0;
  #lastServedId: number | undefined;
  #receivedBytes = 0;
  #frames = 0;
  #isClosed = false;

  constructor(socket: Socket, limits: SessionLimits, host: SessionHost) {
    this.#socket = socket.setNoDelay();
    this.#limits = limits;
    this.#host = host;
    this.#writer = new FrameWriter(socket, {
      countMemory: (change) => host.countMemory(change),
      onRoom: () => this.#proceed(),
    });
    this.#reader = new FrameReader({
      onFrame: () => this.#countFrame(),
      onHeaders: (id, fields, isLast) => this.#takeHeaders(id, fields, isLast),
      onData: (id, data, windowBytes, isLast) => this.#takeData(id, data, windowBytes, isLast),
      onControl: (type, flags, id, payload) => this.#takeControl(type, flags, id, payload),
    });
    this.#owner = {
      writer: this.#writer,
      windowBytes: limits.windowBytes,
      waiting: new Set(),
      onInactive: () => this.#activeStreams--,
      onClosed: () => (this.#streams.noteClosed(), this.#closeIfDone()),
    };
    this.#greet();
    socket.on('error', () => socket.destroy()).on('close', () => this.#close());
    socket.on('end', () => this.#close());
    this.#input = new BudgetedReader(socket);
    this.#input.start((chunk) => this.#read(chunk));
  }

  get hasPreface(): boolean {
    return this.#reader.hasPreface;
  }

  /** Whether this end has said all that it will. The socket stays open until the client closes its side. */
  get isClosed(): boolean {
    return this.#isClosed;
  }

  /** Resolves to whether the client replied, which shows that it has read all that was written before. */
  ping(): Promise<boolean> {
    if (this.#isClosed) return Promise.resolve(false);
    const number = (this.#lastPing = (this.#lastPing + 1) % MAX_U31);
    this.#writer.add(FrameType.ping, 0, 0, encodeNumbers(number, 0));
    return new Promise((resolve) => this.#pings.set(number, resolve));
  }

  /** Tells the client to open no more streams here, but still serves those that are on their way. */
  warnOfGoAway(): void {
    if (this.#lastServedId === undefined) this.#sendGoAway(MAX_U31, ErrorCode.none);
  }

  /** Serves no more streams, and closes once those that are open have ended. */
  goAway(): void {
    if (this.#lastServedId !== undefined) return;
    this.#sendGoAway((this.#lastServedId = this.#lastId), ErrorCode.none);
    this.#closeIfDone();
  }

  #greet(): void {
    const settings = [
      [Setting.maxConcurrentStreams, this.#limits.maxStreams],
      [Setting.initialWindowSize, this.#limits.windowBytes],
      [Setting.maxHeaderListSize, MAX_HEADERS_BYTES],
    ] as const;
    const payload = Buffer.concat(
      settings.flatMap(([id, value]) => [Buffer.of(0, id), encodeNumbers(value)]),
    );
    this.#writer.add(FrameType.settings, 0, 0, payload);
    this.#writer.add(
      FrameType.windowUpdate,
      0,
      0,
      encodeNumbers(CONNECTION_WINDOW_BYTES - DEFAULT_WINDOW_BYTES),
    );
  }

  #read(chunk: Buffer): void {
    if (this.#isClosed) return;
    const { heldBytes } = this.#reader;
    try {
      this.#reader.push(chunk);
    } catch (error) {
      if (!(error instanceof ConnectionError)) throw error;
      this.#sendGoAway(this.#lastServedId ?? this.#lastId, error.code, error.message);
      this.#close();
      return this.#socket.destroySoon();
    }
    this.#host.countMemory(this.#reader.heldBytes - heldBytes);
    this.#proceed();
  }

  /** Sends what there has come to be room for. A stream that has sent a frame goes to the back, and comes up again. */
  #proceed(): void {
    const { waiting } = this.#owner;
    for (const stream of waiting) {
      if (this.#writer.roomBytes <= 0) break;
      if (!stream.sendFrame()) continue;
      waiting.delete(stream);
      if (stream.hasUnsent) waiting.add(stream);
    }
    this.#input.setPaused(this.#writer.isFlooded);
  }

  #countFrame(): void {
    if (++this.#frames === UNWATCHED_FRAMES) setImmediate(() => (this.#frames = 0));
    else if (this.#frames > this.#limits.maxFramesInTurn)
      throw new ConnectionError(ErrorCode.enhanceYourCalm, 'too many frames came at once');
  }

  #takeHeaders(id: number, fields: readonly Field[], isLast: boolean): void {
    if (id % 2 === 0) throw new ConnectionError(ErrorCode.protocol, "a client's streams have odd ids");
    if (id <= this.#lastId) {
      // These are a request's trailers, for which gRPC has no use.
      const stream = this.#streams.get(id);
      return isLast ? stream?.receive(NO_DATA, 0, true) : stream?.reset(ErrorCode.protocol);
    }
    this.#lastId = id;
    if (this.#lastServedId !== undefined) return;
    const headers =
      this.#activeStreams < this.#limits.maxStreams ? toRequestHeaders(fields) : ErrorCode.refusedStream;
    if (typeof headers === 'number') return this.#writer.add(FrameType.reset, 0, id, encodeNumbers(headers));
    const stream = new Http2Stream(id, this.#owner);
    this.#streams.add(stream);
    this.#activeStreams++;
    this.#host.onStream(stream, headers);
    if (isLast) stream.receive(NO_DATA, 0, true);
  }

  #takeData(id: number, data: Buffer, windowBytes: number, isLast: boolean): void {
    if ((this.#receivedBytes += windowBytes) >= CONNECTION_WINDOW_BYTES / 4) {
      this.#writer.add(FrameType.windowUpdate, 0, 0, encodeNumbers(this.#receivedBytes));
      this.#receivedBytes = 0;
    }
    this.#find(id)?.receive(data, windowBytes, isLast);
  }

  /** A client that has sent GOAWAY closes the connection itself, so that frame needs nothing. */
  #takeControl(type: number, flags: number, id: number, payload: Buffer): void {
    const isAck = (flags & Flag.ack) !== 0;
    if (type === FrameType.reset) this.#find(id)?.cancel();
    else if (type === FrameType.windowUpdate) this.#widenWindow(id, payload.readInt32BE() & MAX_U31);
    else if (type === FrameType.settings && !isAck) this.#takeSettings(payload);
    else if (type === FrameType.ping && !isAck) this.#writer.add(FrameType.ping, Flag.ack, 0, payload);
    else if (type === FrameType.ping) {
      this.#pings.get(payload.readUInt32BE())?.(true);
      this.#pings.delete(payload.readUInt32BE());
    }
  }

  #widenWindow(id: number, bytes: number): void {
    if (id !== 0) return this.#find(id)?.widenWindow(bytes);
    if (bytes === 0) throw new ConnectionError(ErrorCode.protocol, 'a window cannot grow by 0');
    if ((this.#writer.windowBytes += bytes) > MAX_U31)
      throw new ConnectionError(ErrorCode.flowControl, "the connection's window is too large");
  }

  #takeSettings(payload: Buffer): void {
    for (let at = 0; at < payload.length; at += SETTING_BYTES) {
      const [id, value] = [payload.readUInt16BE(at), payload.readUInt32BE(at + 2)];
      checkSetting(id, value);
      if (id === Setting.headerTableSize) this.#writer.owesTableSize = true;
      else if (id === Setting.initialWindowSize) this.#writer.firstWindowBytes = value;
    }
    this.#writer.add(FrameType.settings, Flag.ack, 0, NO_DATA);
  }

  /** Frames for a stream that has closed are ignored, since they may have crossed its end. */
  #find(id: number): Http2Stream | undefined {
    if (id > this.#lastId) throw new ConnectionError(ErrorCode.protocol, `stream ${id} has not been opened`);
    return this.#streams.get(id);
  }

  #sendGoAway(lastId: number, code: number, why = ''): void {
    this.#writer.add(FrameType.goAway, 0, 0, Buffer.concat([encodeNumbers(lastId, code), Buffer.from(why)]));
  }

  #closeIfDone(): void {
    if (this.#lastServedId !== undefined && this.#streams.size === 0) this.#close();
  }

  #close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#lastServedId ??= this.#lastId;
    this.#writer.flush();
    this.#socket.end();
    for (const stream of this.#streams.values()) stream.close(false);
    for (const resolve of this.#pings.values()) resolve(false);
  }
}

function checkSetting(id: number, value: number): void {
  if (id === Setting.initialWindowSize && value > MAX_U31)
    throw new ConnectionError(ErrorCode.flowControl, "the streams' window is too large");
  const isBadFrameSize = id === Setting.maxFrameSize && (value < MAX_PAYLOAD_BYTES || value >= 2 ** 24);
  if (isBadFrameSize || (id === Setting.enablePush && value > 1))
    throw new ConnectionError(ErrorCode.protocol, `setting ${id} cannot be ${value}`);
}
