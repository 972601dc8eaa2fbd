import type { Socket } from 'node:net';
import { BudgetedReader } from '../../io/budgeted-reader.ts';
import { TurnBatch } from '../../io/turn-batch.ts';
import type { StageTimes } from '../../metrics/stages.ts';
import { FrameSplitter } from '../../io/frame-splitter.ts';
import { MAX_FRAME_BYTES, decodeCommand } from './frame.ts';
import type { Command } from './frame.ts';

/** Pieces smaller than this are quicker to copy together than to hand over one by one. */
const MAX_JOINED_BYTES = 2048;

export interface FrameListener {
  command(command: Command, frame: Buffer): void;
  /** A chunk has been read or a write has finished, so what the socket holds has changed. */
  flowed(bytes: number): void;
  closed(error: Error | undefined): void;
}

/** Carries remoting frames on a socket, with one write for each turn of the event loop. */
export class FrameSocket {
  readonly socket: Socket;
  readonly #reader: BudgetedReader;
  readonly #splitter: FrameSplitter;
  readonly #output: TurnBatch<Buffer>;
  #batchedBytes = 0;
  #batchedFrames = 0;

  constructor(socket: Socket, listener: FrameListener, stages: StageTimes, maxHeaderBytes?: number) {
    let commands: [Command, Buffer][] = [];
    this.socket = socket;
    this.#splitter = new FrameSplitter(MAX_FRAME_BYTES, (frame) =>
      commands.push([decodeCommand(frame, maxHeaderBytes), frame]),
    );
    this.#output = new TurnBatch((pieces) => {
      const [startedMs, bytes, frames] = [performance.now(), this.#batchedBytes, this.#batchedFrames];
      this.#batchedBytes = this.#batchedFrames = 0;
      if (!socket.writable) return;
      const written = (): void => {
        stages.write.record(performance.now() - startedMs, frames);
        listener.flowed(bytes);
      };
      const parts =
        bytes / pieces.length < MAX_JOINED_BYTES && pieces.length > 1
          ? [Buffer.concat(pieces, bytes)]
          : pieces;
      socket.cork();
      parts.forEach((part, at) => socket.write(part, at === parts.length - 1 ? written : undefined));
      socket.uncork();
    });
    socket.setNoDelay();
    this.#reader = new BudgetedReader(socket);
    this.#reader.start((chunk, startedMs) => {
      commands = [];
      try {
        this.#splitter.push(chunk);
      } catch (error) {
        return void socket.destroy(error as Error);
      }
      stages.read.record(performance.now() - startedMs, commands.length);
      for (const [command, frame] of commands.splice(0)) listener.command(command, frame);
      listener.flowed(chunk.length);
    });
    socket.on('error', () => undefined);
    socket.on('end', () => socket.destroy());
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

  write(frame: Buffer, rest?: Buffer): void {
    this.#batchedFrames++;
    this.#batchedBytes += frame.length + (rest?.length ?? 0);
    this.#output.add(frame);
    if (rest?.length) this.#output.add(rest);
  }

  setPaused(isPaused: boolean): void {
    this.#reader.setPaused(isPaused);
  }
}
