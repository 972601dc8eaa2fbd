import { setMaxListeners } from 'node:events';
import {
  constants,
  type IncomingHttpHeaders,
  performServerHandshake,
  type ServerHttp2Session,
  type ServerHttp2Stream,
} from 'node:http2';
import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { BufferSweeper } from '../io/buffer-sweeper.ts';
import type { EqualShares } from '../io/equal-shares.ts';
import type { HeldBytes } from '../io/held-bytes.ts';
import { SlotTable } from '../io/slot-table.ts';
import { type GrpcLimits, SMALL_BYTES, SWEEP_MS } from './limits.ts';
import { Account, type RequestBudget } from './request-budget.ts';
import { GrpcStream } from './stream.ts';
import type { CommonHeaders, StreamHost } from './stream-host.ts';
import { TurnQueue } from './turn-queue.ts';

const CONNECTION_WINDOW_BYTES = 4 * 1024 * 1024;
/** Frames are counted by turn only from this many on, so that a turn with few costs nothing. */
const UNWATCHED_FRAMES = 1024;
/** A client that has made no call for this long after its last answer is not about to make one. */
const QUIET_MS = 25;
/** After GOAWAY and its last call, a client gets this long to close its side. */
const LINGER_MS = 2000;
const SESSION_OPTIONS = {
  // In MB. The thread's own account of memory is the bound that counts.
  maxSessionMemory: 1024,
  // A client resets a stream for every call that times out, and overload must not cost it the connection too.
  streamResetBurst: 100_000,
  streamResetRate: 100_000,
  // Node counts reset streams as open until its turn ends, and rejects those that follow in the same read.
  maxSessionRejectedStreams: 100_000,
};
/** Removing all of a stream's listeners at once takes several times as long as removing these. */
const EVENTS_OF_A_CALL = ['data', 'end', 'wantTrailers', 'close'];

const ignore = (): void => undefined;

/** What the connections of one thread share. */
export interface ConnectionHost {
  readonly limits: GrpcLimits;
  readonly windowBytes: number;
  readonly responseHeaders: CommonHeaders;
  readonly budgets: EqualShares<RequestBudget>;
  readonly held: Pick<HeldBytes, 'set'>;
  readonly sweeper: Pick<BufferSweeper, 'note'>;
}

/** One HTTP/2 connection of a gRPC server. */
export class GrpcConnection implements StreamHost {
  readonly limits: GrpcLimits;
  readonly windowBytes: number;
  readonly responseHeaders: CommonHeaders;
  budget: RequestBudget;
  readonly account = new Account();
  readonly turns = new TurnQueue();
  readonly #host: ConnectionHost;
  readonly #socket: Socket;
  readonly #session: ServerHttp2Session;
  /** The discarded tables of a Set would keep finished calls alive until a full collection. */
  readonly #streams = new SlotTable<GrpcStream>();
  readonly #leaving = new AbortController();
  #share = '';
  #memoryBytes = 0;
  #reportedBytes = 0;
  #frames = 0;
  /** Counts the streams that have opened, and those that have closed. */
  #changes = 0;
  #idleMs = 0;
  #hasPreface = false;
  #hasSentGoAway = false;
  #lastPing: Promise<unknown> = Promise.resolve();
  #nextPing: Promise<boolean> | undefined;

  constructor(
    socket: Socket,
    host: ConnectionHost,
    onStream: (stream: GrpcStream, headers: IncomingHttpHeaders) => void,
  ) {
    ({ limits: this.limits, windowBytes: this.windowBytes } = host);
    this.budget = host.budgets.of(this.#share);
    this.responseHeaders = host.responseHeaders;
    this.#host = host;
    // Each long poll listens to it.
    setMaxListeners(0, this.leaving);
    this.#socket = socket.on('close', () => host.held.set(socket, 0));
    const settings = { maxConcurrentStreams: host.limits.maxStreams, initialWindowSize: host.windowBytes };
    this.#session = performServerHandshake(socket, { ...SESSION_OPTIONS, settings });
    this.#session.once('remoteSettings', () => {
      this.#hasPreface = true;
      if (!this.#session.destroyed) this.#session.setLocalWindowSize(CONNECTION_WINDOW_BYTES);
    });
    this.#session.on('error', () => socket.destroy());
    this.#session.on('stream', (raw, headers) => {
      raw.on('error', ignore);
      this.countFrame();
      if (!raw.destroyed && !raw.closed) onStream(this.#open(raw), headers);
    });
  }

  /** Aborts when the connection begins to go away, which is before the client is told. */
  get leaving(): AbortSignal {
    return this.#leaving.signal;
  }

  /** Takes the room for its large requests from this share's budget, unless some have room in another just now. */
  countAgainst(share: string): void {
    if (share === this.#share || this.account.bytes > 0 || this.account.waiting.size > 0) return;
    this.#share = share;
    this.budget = this.#host.budgets.of(share);
  }

  /** Has the client make its next calls on a new connection. This one closes once its calls have ended. */
  goAway(): void {
    if (this.leaving.aborted) return;
    this.#leaving.abort();
    if (this.limits.maxGoAwayDelayMs === 0) return this.#sendGoAway();
    // Node cannot send the warning GOAWAY that would let crossing calls in. With no answers, a client soon falls quiet.
    this.turns.pause();
    const limit = setTimeout(() => this.#sendGoAway(), this.limits.maxGoAwayDelayMs);
    void this.#awaitQuiet().then(() => (clearTimeout(limit), this.#sendGoAway()));
  }

  /**
   * Resolves to whether the client replied, which shows that it has read all that was written before. One ping is out
   * at a time, and all who ask meanwhile share the next.
   */
  ping(): Promise<boolean> {
    return (this.#nextPing ??= this.#lastPing.then(() => {
      this.#nextPing = undefined;
      const { promise, resolve } = Promise.withResolvers<boolean>();
      if (this.#session.destroyed) resolve(false);
      else this.#session.ping((error) => resolve(!error));
      return (this.#lastPing = promise);
    }));
  }

  countMemory(change: number): void {
    this.#memoryBytes += change;
    // Most calls change it by too little to be worth reporting.
    if (Math.abs(this.#memoryBytes - this.#reportedBytes) < SMALL_BYTES || this.#socket.destroyed) return;
    this.#host.held.set(this.#socket, (this.#reportedBytes = this.#memoryBytes));
  }

  countTraffic(bytes: number): void {
    this.#host.sweeper.note(bytes);
  }

  readonly countFrame = (): void => {
    if (++this.#frames === UNWATCHED_FRAMES) setImmediate(() => (this.#frames = 0));
    else if (this.#frames > this.limits.maxFramesInTurn)
      this.#session.destroy(undefined, constants.NGHTTP2_ENHANCE_YOUR_CALM);
  };

  /** Ends whatever is overdue. */
  sweep(): void {
    for (const stream of this.#streams.values()) stream.sweep();
    if (this.#streams.size > 0) return;
    this.#idleMs += SWEEP_MS;
    const { prefaceMs, idleMs } = this.limits;
    const isClosing = this.#session.closed || this.#session.destroyed;
    if (this.#idleMs > (isClosing ? LINGER_MS : this.#hasPreface ? Infinity : prefaceMs))
      this.#socket.destroy();
    else if (this.#idleMs > idleMs) this.goAway();
  }

  #open(raw: ServerHttp2Stream): GrpcStream {
    const stream = new GrpcStream(raw, this);
    const slot = this.#streams.add(stream);
    this.#changes++;
    this.#idleMs = 0;
    raw.on('close', () => {
      // Node keeps a closed stream until a full collection, and its listeners would keep the whole call with it.
      for (const event of EVENTS_OF_A_CALL) raw.removeAllListeners(event);
      this.#streams.take(slot);
      this.#changes++;
      stream.closed();
      if (this.#hasSentGoAway && this.#streams.size === 0) this.#session.close();
    });
    return stream;
  }

  async #awaitQuiet(): Promise<void> {
    for (let seen = -1; seen !== this.#changes && !this.#hasSentGoAway;) {
      seen = this.#changes;
      await sleep(QUIET_MS);
      await this.ping();
    }
  }

  #sendGoAway(): void {
    if (this.#hasSentGoAway || this.#session.destroyed) return;
    this.#hasSentGoAway = true;
    this.#idleMs = 0;
    // A closed session would send no ping, which the calls that are still open may need.
    if (this.#streams.size > 0) this.#session.goaway();
    else this.#session.close();
    this.turns.resume();
    for (const stream of this.#streams.values()) stream.onGoAway?.();
  }
}
