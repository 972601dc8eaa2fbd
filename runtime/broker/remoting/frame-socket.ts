import type { Socket } from 'node:net';
import { BudgetedReader } from '../../io/budgeted-reader.ts';
import { bufferPool } from '../../io/buffer-pool.ts';
import type { BufferPool } from '../../io/buffer-pool.ts';
import { TurnBatch } from '../../io/turn-batch.ts';
import type { StageTimes } from '../../metrics/stages.ts';
import { FrameSplitter } from '../../io/frame-splitter.ts';
import { MAX_FRAME_BYTES } from './frame.ts';

/** Pieces smaller than this are quicker to copy together than to hand over one by one. */
const MAX_JOINED_BYTES = 2048;

/** The frames of the chunk that is being split. One list serves all of a thread's sockets. */
const split: Buffer[] = [];

export interface FrameListener<Decoded> {
  /** If this throws, the socket is closed. */
  decode(frame: Buffer): Decoded;
  /** This is called for the frames of a chunk once all of them are decoded. */
  take(decoded: Decoded, frame: Buffer): void;
  /** This is called after the last whole frame of a chunk. */
  taken?(): void;
  /** A chunk has been read or a write has finished, so what the socket holds has changed. */
  flowed(bytes: number): void;
  closed(error: Error | undefined): void;
}

/** Carries remoting frames on a socket, with one write for each turn of the event loop. */
export class FrameSocket<Decoded = unknown> {
  readonly socket: Socket;
  readonly #reader: BudgetedReader;
  readonly #splitter = new FrameSplitter(MAX_FRAME_BYTES, collect);
  readonly #output = new TurnBatch<Buffer>((pieces) => this.#writeOut(pieces));
  readonly #listener: FrameListener<Decoded>;
  readonly #stages: StageTimes;
  #batchedBytes = 0;
  #batchedFrames = 0;

  /** Large frames are read into buffers of `pool`, if one is given. */
  constructor(socket: Socket, listener: FrameListener<Decoded>, stages: StageTimes, pool?: BufferPool) {
    this.#splitter.pool = pool;
    this.socket = socket;
    this.#listener = listener;
    this.#stages = stages;
    socket.setNoDelay();
    this.#reader = new BudgetedReader(socket);
    this.#reader.start((chunk, startedMs) => this.#read(chunk, startedMs));
    socket.on('error', ignore).on('end', destroy);
    socket.on('close', () => listener.closed(socket.errored ?? undefined));
  }

  get partialBytes(): number {
    return this.#splitter.heldBytes;
  }

  get arrivingBytes(): number {
    return this.#splitter.arrivingBytes;
  }

  get unsentBytes(): number {
    return this.#batchedBytes + this.socket.writableLength;
  }

  /** A buffer of the pool goes back to it once it is written. */
  write(frame: Buffer, rest?: Buffer): void {
    this.#batchedFrames++;
    this.#batchedBytes += frame.length + (rest?.length ?? 0);
    this.#output.add(frame);
    if (rest?.length) this.#output.add(rest);
  }

  /** Writes this many frames, which lie back to back. */
  writeMany(frames: Buffer, count: number): void {
    this.#batchedFrames += count - 1;
    this.write(frames);
  }

  setPaused(isPaused: boolean): void {
    this.#reader.setPaused(isPaused);
  }

  #read(chunk: Buffer, startedMs: number): void {
    const listener = this.#listener;
    let fault: Error | undefined;
    try {
      this.#splitter.push(chunk);
    } catch (error) {
      fault = error as Error;
    }
    const frames = split.splice(0);
    const decoded: Decoded[] = [];
    try {
      for (const frame of frames) decoded.push(listener.decode(frame));
    } catch (error) {
      fault = error as Error;
    }
    // The frames before a malformed one count, just as if they had come in a chunk of their own.
    this.#stages.read.record(performance.now() - startedMs, decoded.length);
    for (let at = 0; at < decoded.length; at++) listener.take(decoded[at]!, frames[at]!);
    listener.taken?.();
    if (fault) this.socket.destroy(fault);
    else listener.flowed(chunk.length);
  }

  #writeOut(pieces: readonly Buffer[]): void {
    const { socket } = this;
    const [startedMs, bytes, count] = [performance.now(), this.#batchedBytes, this.#batchedFrames];
    this.#batchedBytes = this.#batchedFrames = 0;
    if (!socket.writable) return;
    const written = (): void => {
      this.#stages.write.record(performance.now() - startedMs, count);
      for (const piece of pieces) bufferPool.recycle(piece);
      this.#listener.flowed(bytes);
    };
    const isJoined = bytes / pieces.length < MAX_JOINED_BYTES && pieces.length > 1;
    const parts = isJoined ? [Buffer.concat(pieces, bytes)] : pieces;
    if (parts.length === 1) return void socket.write(parts[0]!, written);
    socket.cork();
    parts.forEach((part, at) => socket.write(part, at === parts.length - 1 ? written : undefined));
    socket.uncork();
  }
}

// These are shared, since a closure for each of thousands of sockets takes much memory.
function collect(frame: Buffer): void {
  split.push(frame);
}

function ignore(): void {}

function destroy(this: Socket): void {
  this.destroy();
}
