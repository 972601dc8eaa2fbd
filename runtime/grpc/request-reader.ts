import type { ServerHttp2Stream } from 'node:http2';
import type { FrameSplitter } from '../io/frame-splitter.ts';
import { createSplitter } from './framing.ts';
import { DEFAULT_WINDOW_BYTES, PATIENCE_MS, SMALL_BYTES, SWEEP_MS } from './limits.ts';
import type { Reservation } from './request-budget.ts';
import { GrpcStatus } from './status.ts';
import type { StreamHost } from './stream-host.ts';
import { joinChunksWhilePaused } from './unread.ts';

/** About what a stream's objects take, here and in nghttp2. */
const STREAM_BYTES = 4096;
/** A large request that has all but stopped arriving for this many sweeps loses its room to a connection that has none. */
const MAX_SLOW_SWEEPS = 3;

/** The call that the request belongs to. */
export interface ReadingCall {
  readonly isOver: boolean;
  fail(status: number, message: string): void;
}

/** Reads one call's request, and accounts for the memory that it takes. */
export class RequestReader {
  readonly #stream: ServerHttp2Stream;
  readonly #host: StreamHost;
  readonly #call: ReadingCall;
  readonly #mayCompress: boolean;
  readonly #splitter: FrameSplitter;
  #frames: Buffer[] = [];
  /** Of the frames that are whole, and that this thread still has. */
  #frameBytes = 0;
  #countedBytes = 0;
  #reservation: Reservation | undefined;
  #isWaitingForRoom = false;
  #isStreamed = false;
  #isPaused = false;
  #hasJoined = false;
  #isWaitingForTurn = false;
  #hasEnded = false;
  #isReleased = false;
  #arrivingSweeps = 0;
  #slowSweeps = 0;
  #lastProgressBytes = 0;
  /** A method has the whole request, and this thread keeps it until that method answers. */
  isBeingServed = false;

  constructor(stream: ServerHttp2Stream, host: StreamHost, call: ReadingCall, mayCompress: boolean) {
    this.#stream = stream;
    this.#host = host;
    this.#call = call;
    this.#mayCompress = mayCompress;
    this.#splitter = createSplitter(host.limits.maxMessageBytes, (frame) => {
      this.#frames.push(frame);
      this.#frameBytes += frame.length;
    });
  }

  /** Gives the request's only frame, once the request has ended and the turn has time for it. */
  readOne(onFrame: (frame: Buffer) => void): void {
    const { turns } = this.#host;
    this.#recount();
    this.#stream.on('data', (chunk: Buffer) => {
      this.#host.countFrame();
      if (!this.#take(chunk)) return;
      const { arrivingBytes } = this.#splitter;
      if (this.#frames.length + Math.sign(arrivingBytes) > 1) return this.#refuseCount();
      if (arrivingBytes > SMALL_BYTES && !this.#reservation) this.#reserve(arrivingBytes);
      this.#recount();
    });
    this.#stream.on('end', () => {
      if (!this.#end()) return;
      if (this.#frames.length === 0) return this.#refuseCount();
      if (turns.isClear) this.#deliverOne(onFrame);
      else turns.add(() => this.#deliverOne(onFrame));
    });
  }

  /** Gives the frames of each chunk that completes any, and then none with `isLast`. */
  readMany(onFrames: (frames: Buffer[], isLast: boolean) => void): void {
    const { turns, countFrame } = this.#host;
    const split = (chunk: Buffer): void => {
      if (!this.#take(chunk)) return;
      const frames = this.#frames;
      [this.#frames, this.#frameBytes] = [[], 0];
      this.#recount();
      if (frames.length === 0) return;
      this.#arrivingSweeps = 0;
      onFrames(frames, false);
    };
    const end = (): void => {
      if (this.#end()) onFrames([], true);
    };
    this.#isStreamed = true;
    this.#recount();
    joinChunksWhilePaused(this.#stream, () => {
      this.#hasJoined = true;
      countFrame();
      this.#recount();
    });
    this.#stream.on('data', (chunk: Buffer) => {
      countFrame();
      if (this.#call.isOver) return;
      if (turns.isClear) return split(chunk);
      this.#isWaitingForTurn = true;
      this.#regulate();
      turns.add(() => {
        this.#isWaitingForTurn = false;
        split(chunk);
        this.#regulate();
      });
    });
    this.#stream.on('end', () => (turns.isClear ? end() : turns.add(end)));
  }

  /** For a streamed request, whose client then has to wait once it has filled its window. */
  setPaused(isPaused: boolean): void {
    this.#isPaused = isPaused;
    this.#regulate();
  }

  /** Counts what the request has grown by, as by decompression. Returns false if the thread has no room for that. */
  enlarge(bytes: number): boolean {
    if (this.#isReleased) return false;
    if (!this.#reservation && this.#frameBytes + bytes <= SMALL_BYTES) {
      this.#frameBytes += bytes;
      this.#recount();
      return true;
    }
    this.#reservation ??= { bytes: 0, onGranted: () => undefined };
    return this.#host.budget.enlarge(this.#host.account, this.#reservation, bytes);
  }

  release(): void {
    if (this.#isReleased) return;
    this.#isReleased = true;
    this.#frames = [];
    this.#splitter.discard();
    this.#recount();
    if (this.#reservation) this.#host.budget.release(this.#host.account, this.#reservation);
  }

  /** Fails a request that is taking too long. A streamed one has that long for each message, while it is read. */
  sweep(): void {
    if (this.#hasEnded || this.#isReleased) return;
    const { heldBytes } = this.#splitter;
    if (this.#isStreamed && (heldBytes === 0 || this.#stream.isPaused())) return;
    if (++this.#arrivingSweeps * SWEEP_MS > PATIENCE_MS)
      return this.#call.fail(
        GrpcStatus.deadlineExceeded,
        `the request took over ${PATIENCE_MS / 1000} s to arrive`,
      );
    if (!this.#reservation || this.#isWaitingForRoom) return;
    if (heldBytes + this.#frameBytes >= this.#lastProgressBytes + SMALL_BYTES)
      [this.#lastProgressBytes, this.#slowSweeps] = [heldBytes + this.#frameBytes, 0];
    else if (++this.#slowSweeps >= MAX_SLOW_SWEEPS && this.#host.budget.isAnyShutOut)
      this.#call.fail(
        GrpcStatus.unavailable,
        'the request stopped arriving while others waited for its memory',
      );
  }

  /** Returns whether the call goes on. */
  #take(chunk: Buffer): boolean {
    if (this.#call.isOver) return false;
    this.#host.countTraffic(chunk.length);
    const known = this.#frames.length;
    try {
      this.#splitter.push(chunk);
    } catch {
      const { maxMessageBytes } = this.#host.limits;
      this.#call.fail(GrpcStatus.resourceExhausted, `a message may have at most ${maxMessageBytes} bytes`);
      return false;
    }
    for (let at = known; at < this.#frames.length; at++) {
      const fault = findFlagFault(this.#frames[at]![0]!, this.#mayCompress);
      if (fault) this.#call.fail(GrpcStatus.internal, fault);
    }
    return !this.#call.isOver;
  }

  /** Returns whether the call goes on. */
  #end(): boolean {
    this.#hasEnded = true;
    if (this.#splitter.heldBytes > 0)
      this.#call.fail(GrpcStatus.internal, 'the request ends inside a message');
    return !this.#call.isOver;
  }

  #regulate(): void {
    if ((this.#isPaused || this.#isWaitingForTurn) && !this.#call.isOver) this.#stream.pause();
    else this.#stream.resume();
  }

  #refuseCount(): void {
    this.#call.fail(GrpcStatus.unimplemented, 'this rpc takes exactly one message');
  }

  #deliverOne(onFrame: (frame: Buffer) => void): void {
    if (this.#call.isOver) return;
    const frame = this.#frames.pop()!;
    if (this.#host.limits.keepsRequests) this.isBeingServed = true;
    else this.release();
    onFrame(frame);
  }

  #reserve(bytes: number): void {
    this.#reservation = {
      bytes,
      onGranted: () => {
        this.#isWaitingForRoom = false;
        this.#recount();
        this.#stream.resume();
      },
    };
    if (this.#host.budget.reserve(this.#host.account, this.#reservation)) return;
    this.#isWaitingForRoom = true;
    joinChunksWhilePaused(this.#stream.pause(), this.#host.countFrame);
  }

  #recount(): void {
    const bytes = this.#isReleased ? 0 : this.#measure();
    const change = bytes - this.#countedBytes;
    this.#countedBytes = bytes;
    if (change !== 0) this.#host.countMemory(change);
  }

  /** What the request takes that its reservation does not cover. One that waits for room may fill its window. */
  #measure(): number {
    const { heldBytes, arrivingBytes } = this.#splitter;
    const { limits, windowBytes } = this.#host;
    if (this.#isStreamed)
      return heldBytes + (limits.keepsRequests ? STREAM_BYTES + this.#measureUnread() : 0);
    if (this.#isWaitingForRoom) return STREAM_BYTES + Math.min(arrivingBytes, windowBytes);
    return STREAM_BYTES + (this.#reservation ? 0 : arrivingBytes + this.#frameBytes);
  }

  /** A stream that was sent frames while it was paused keeps one more buffer, in which they were joined. */
  #measureUnread(): number {
    return this.#stream.readableLength + (this.#hasJoined ? DEFAULT_WINDOW_BYTES : 0);
  }
}

function findFlagFault(flag: number, mayCompress: boolean): string | undefined {
  if (flag > 1) return `a message's compressed flag is ${flag}, and must be 0 or 1`;
  if (flag === 1 && !mayCompress) return 'a message is compressed, but grpc-encoding names no compression';
  return undefined;
}
