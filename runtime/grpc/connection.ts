import { setMaxListeners } from 'node:events';
import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { BufferSweeper } from '../io/buffer-sweeper.ts';
import type { HeldBytes } from '../io/held-bytes.ts';
import { SlotTable } from '../io/slot-table.ts';
import type { RequestHeaders } from './http2/request-headers.ts';
import { Http2Session } from './http2/session.ts';
import type { Http2Stream } from './http2/stream.ts';
import { type GrpcLimits, SMALL_BYTES, SWEEP_MS } from './limits.ts';
import { Account, type RequestBudget } from './request-budget.ts';
import { GrpcStream } from './stream.ts';
import type { StreamHost } from './stream-host.ts';
import { TurnQueue } from './turn-queue.ts';

/** A client that has made no call for this long after its last answer is not about to make one. */
const QUIET_MS = 25;
/** After GOAWAY and its last call, a client gets this long to close its side. */
const LINGER_MS = 2000;
/** A client that has not shown within this time that it has read the first GOAWAY gets the second all the same. */
const MAX_WARNING_MS = 1000;

/** What the connections of one thread share. */
export interface ConnectionHost {
  readonly limits: GrpcLimits;
  readonly windowBytes: number;
  readonly responseHeaders: Buffer;
  readonly budget: RequestBudget;
  readonly held: Pick<HeldBytes, 'set'>;
  readonly sweeper: Pick<BufferSweeper, 'note'>;
}

/** One HTTP/2 connection of a gRPC server. */
export class GrpcConnection implements StreamHost {
  readonly limits: GrpcLimits;
  readonly windowBytes: number;
  readonly responseHeaders: Buffer;
  readonly budget: RequestBudget;
  readonly account = new Account();
  readonly turns = new TurnQueue();
  readonly #host: ConnectionHost;
  readonly #socket: Socket;
  readonly #session: Http2Session;
  /** The discarded tables of a Set would keep finished calls alive until a full collection. */
  readonly #streams = new SlotTable<GrpcStream>();
  readonly #leaving = new AbortController();
  #memoryBytes = 0;
  #reportedBytes = 0;
  /** Counts the streams that have opened, and those that have closed. */
  #changes = 0;
  #idleMs = 0;
  #hasSentGoAway = false;
  #lastPing: Promise<unknown> = Promise.resolve();
  #nextPing: Promise<boolean> | undefined;

  constructor(
    socket: Socket,
    host: ConnectionHost,
    onStream: (stream: GrpcStream, headers: RequestHeaders) => void,
  ) {
    ({
      limits: this.limits,
      windowBytes: this.windowBytes,
      responseHeaders: this.responseHeaders,
      budget: this.budget,
    } = host);
    this.#host = host;
    // Each long poll listens to it.
    setMaxListeners(0, this.leaving);
    this.#socket = socket.on('close', () => host.held.set(socket, 0));
    const { maxStreams, maxFramesInTurn } = host.limits;
    this.#session = new Http2Session(
      socket,
      { maxStreams, maxFramesInTurn, windowBytes: host.windowBytes },
      {
        onStream: (raw, headers) => onStream(this.#open(raw), headers),
        countMemory: (change) => this.countMemory(change),
      },
    );
  }

  /** Aborts when the connection begins to go away, which is before the client is told. */
  get leaving(): AbortSignal {
    return this.#leaving.signal;
  }

  /** Has the client make its next calls on a new connection. This one closes once its calls have ended. */
  goAway(): void {
    if (this.leaving.aborted) return;
    this.#leaving.abort();
    if (this.limits.maxGoAwayDelayMs === 0) return this.#sendGoAway();
    // A call that a client begins just as it reads a GOAWAY may fail there. With no answers, it soon begins none.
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
      return (this.#lastPing = this.#session.ping());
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

  forget(slot: number): void {
    this.#streams.take(slot);
    this.#changes++;
  }

  /** Ends whatever is overdue. */
  sweep(): void {
    for (const stream of this.#streams.values()) stream.sweep();
    if (this.#streams.size > 0) return;
    this.#idleMs += SWEEP_MS;
    const { prefaceMs, idleMs } = this.limits;
    const { isClosed, hasPreface } = this.#session;
    if (this.#idleMs > (isClosed ? LINGER_MS : hasPreface ? Infinity : prefaceMs)) this.#socket.destroy();
    else if (this.#idleMs > idleMs) this.goAway();
  }

  #open(raw: Http2Stream): GrpcStream {
    const stream = new GrpcStream(raw, this);
    stream.slot = this.#streams.add(stream);
    this.#changes++;
    this.#idleMs = 0;
    return stream;
  }

  async #awaitQuiet(): Promise<void> {
    for (let seen = -1; seen !== this.#changes && !this.#hasSentGoAway;) {
      seen = this.#changes;
      await sleep(QUIET_MS);
      await this.ping();
    }
  }

  /** The first GOAWAY lets in the calls that cross it. None can be on its way once a later ping has been answered. */
  #sendGoAway(): void {
    if (this.#hasSentGoAway || this.#session.isClosed) return;
    this.#hasSentGoAway = true;
    this.#session.warnOfGoAway();
    this.turns.resume();
    const replied = this.#session.ping();
    void Promise.race([replied, sleep(MAX_WARNING_MS, undefined, { ref: false })]).then(() => {
      this.#idleMs = 0;
      this.#session.goAway();
      for (const stream of this.#streams.values()) stream.onGoAway?.();
    });
  }
}
