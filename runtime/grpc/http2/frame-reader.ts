import { type Field, HeaderDecoder } from './hpack.ts';
import {
  ConnectionError,
  ErrorCode,
  Flag,
  FrameType,
  HEAD_BYTES,
  MAX_PAYLOAD_BYTES,
  MAX_U31,
  PREFACE,
  SETTING_BYTES,
} from './protocol.ts';
import { MAX_HEADERS_BYTES } from './request-headers.ts';

/** A priority has the id of another stream and a weight. This server gives all streams the same. */
const PRIORITY_BYTES = 5;

interface Shape {
  /** Whether it names a stream. If this is left out, it may or may not. */
  readonly hasStream?: boolean;
  fits(bytes: number, flags: number): boolean;
}

const OF_A_STREAM: Shape = { hasStream: true, fits: () => true };
/** By a frame's type. Frames of other types are extensions, which are ignored. */
const SHAPES: Readonly<Record<number, Shape | undefined>> = {
  [FrameType.data]: OF_A_STREAM,
  [FrameType.headers]: OF_A_STREAM,
  [FrameType.priority]: { hasStream: true, fits: (bytes) => bytes === PRIORITY_BYTES },
  [FrameType.reset]: { hasStream: true, fits: (bytes) => bytes === 4 },
  [FrameType.settings]: {
    hasStream: false,
    fits: (bytes, flags) => (flags & Flag.ack ? bytes === 0 : bytes % SETTING_BYTES === 0),
  },
  [FrameType.ping]: { hasStream: false, fits: (bytes) => bytes === 8 },
  [FrameType.goAway]: { hasStream: false, fits: (bytes) => bytes >= 8 },
  [FrameType.windowUpdate]: { fits: (bytes) => bytes === 4 },
};

export interface FrameListener {
  /** This comes first for every frame. */
  onFrame(): void;
  onHeaders(id: number, fields: Field[], isLast: boolean): void;
  /** `windowBytes` is what the frame takes of the windows, its padding included. */
  onData(id: number, data: Buffer, windowBytes: number, isLast: boolean): void;
  /** Takes every other frame, once its size is known to suit its type. */
  onControl(type: number, flags: number, id: number, payload: Buffer): void;
}

/** Cuts what a client sends into frames, and checks each by itself. It throws a ConnectionError for a bad one. */
export class FrameReader {
  readonly #listener: FrameListener;
  readonly #decoder = new HeaderDecoder();
  /** The start of a frame that spans chunks, and how long it must become before it is looked at again. */
  #partial: Buffer | undefined;
  #wantedBytes = PREFACE.length;
  #awaited: 'Preface' | 'Settings' | undefined = 'Preface';
  /** A header block that goes on in the next frame. */
  #block: { readonly id: number; readonly isLast: boolean; bytes: Buffer; sentBytes: number } | undefined;

  constructor(listener: FrameListener) {
    this.#listener = listener;
  }

  get hasPreface(): boolean {
    return this.#awaited === undefined;
  }

  get heldBytes(): number {
    return (this.#partial?.length ?? 0) + (this.#block?.bytes.length ?? 0);
  }

  push(chunk: Buffer): void {
    let at = 0;
    while (this.#partial && at < chunk.length) {
      const more = chunk.subarray(at, (at += this.#wantedBytes - this.#partial.length));
      this.#split(Buffer.concat([this.#partial, more]), 0);
    }
    if (at < chunk.length) this.#split(chunk, at);
  }

  #split(bytes: Buffer, start: number): void {
    let at = this.#awaited === 'Preface' ? this.#readPreface(bytes) : start;
    while (this.#awaited !== 'Preface') {
      const payloadBytes = bytes.length - at < HEAD_BYTES ? 0 : bytes.readUIntBE(at, 3);
      if (payloadBytes > MAX_PAYLOAD_BYTES)
        throw new ConnectionError(
          ErrorCode.frameSize,
          `a frame may carry at most ${MAX_PAYLOAD_BYTES} bytes`,
        );
      this.#wantedBytes = HEAD_BYTES + payloadBytes;
      if (at + this.#wantedBytes > bytes.length) break;
      this.#read(bytes, at, (at += this.#wantedBytes));
    }
    // A view would keep the whole chunk.
    this.#partial = at < bytes.length ? Buffer.from(bytes.subarray(at)) : undefined;
  }

  /** Returns where the frames begin, or 0 if the preface is not whole yet. */
  #readPreface(bytes: Buffer): number {
    const length = Math.min(bytes.length, PREFACE.length);
    if (PREFACE.compare(bytes, 0, length, 0, length) !== 0) refuse('this port serves gRPC over HTTP/2');
    if (length < PREFACE.length) return 0;
    this.#awaited = 'Settings';
    return length;
  }

  #read(bytes: Buffer, at: number, end: number): void {
    const type = bytes[at + 3]!;
    const flags = bytes[at + 4]!;
    const id = bytes.readInt32BE(at + 5) & MAX_U31;
    let start = at + HEAD_BYTES;
    const payloadBytes = end - start;
    this.#listener.onFrame();
    this.#checkOrder(type, id);
    checkShape(type, flags, id, payloadBytes);
    if (type === FrameType.continuation) return this.#continueBlock(flags, bytes.subarray(start, end));
    if (type > FrameType.headers)
      return this.#listener.onControl(type, flags, id, bytes.subarray(start, end));
    const isLast = (flags & Flag.endStream) !== 0;
    if (flags & Flag.padded) end -= bytes[start++] ?? 0;
    if (type === FrameType.headers && flags & Flag.priority) start += PRIORITY_BYTES;
    if (start > end) refuse('a frame is shorter than its padding');
    if (type === FrameType.data) this.#listener.onData(id, bytes.subarray(start, end), payloadBytes, isLast);
    else if (flags & Flag.endHeaders)
      this.#listener.onHeaders(id, this.#decoder.decode(bytes, start, end), isLast);
    else
      this.#block = { id, isLast, bytes: Buffer.from(bytes.subarray(start, end)), sentBytes: payloadBytes };
  }

  #checkOrder(type: number, id: number): void {
    if (this.#awaited && type !== FrameType.settings) refuse('a connection must begin with SETTINGS');
    this.#awaited = undefined;
    if (type === FrameType.continuation ? this.#block?.id !== id : this.#block)
      refuse('the frames of a header block must follow one another');
  }

  #continueBlock(flags: number, payload: Buffer): void {
    const block = this.#block!;
    // A short frame counts for more, so that a block cannot go on for ever in empty ones.
    if ((block.sentBytes += Math.max(payload.length, MAX_HEADERS_BYTES / 64)) > MAX_HEADERS_BYTES)
      throw new ConnectionError(
        ErrorCode.enhanceYourCalm,
        `headers may have at most ${MAX_HEADERS_BYTES} bytes`,
      );
    block.bytes = Buffer.concat([block.bytes, payload]);
    if (!(flags & Flag.endHeaders)) return;
    this.#block = undefined;
    this.#listener.onHeaders(
      block.id,
      this.#decoder.decode(block.bytes, 0, block.bytes.length),
      block.isLast,
    );
  }
}

function checkShape(type: number, flags: number, id: number, payloadBytes: number): void {
  if (type === FrameType.pushPromise) refuse('a client cannot push');
  const shape = SHAPES[type];
  if (shape?.hasStream === (id === 0)) refuse(`a frame of type ${type} cannot be for stream ${id}`);
  if (shape && !shape.fits(payloadBytes, flags))
    throw new ConnectionError(
      ErrorCode.frameSize,
      `a frame of type ${type} cannot carry ${payloadBytes} bytes`,
    );
}

function refuse(why: string): never {
  throw new ConnectionError(ErrorCode.protocol, why);
}
