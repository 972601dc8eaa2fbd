import type { Clock } from '../model/clock.ts';
import type { Batch, Link, LinkListener } from '../model/peers.ts';
import { TICK_MS } from '../replication/protocol.ts';

/** A batch that has grown this large is written without waiting for the end of the turn. */
const FULL_BATCH_BYTES = 256 * 1024;
const HEARTBEAT_TICKS = 2;
/**
 * A peer that sends nothing for this long is taken for dead. It is longer than a send's default deadline, so giving
 * up on a peer that was only slow stores no such send twice. Time is counted in ticks, so that a member that was
 * frozen does not blame its peers.
 */
const SILENT_TICKS = 5000 / TICK_MS;
const OPENING_TICKS = 2000 / TICK_MS;
/** The estimate of the peer's clock sinks by this much with each tick, since the two clocks may drift apart. */
const DRIFT_MS = 5;

export interface LinkHandler<In> {
  /** The peer's first batch has come. */
  opened?(): void;
  receive(message: In): void;
  replaced?(endIds: readonly number[]): void;
  drained(): void;
  closed(): void;
}

/** One end of a link. It batches messages by turn, finds a dead peer by its silence, and reads the peer's clock. */
export class LinkEnd<Out, In> implements LinkListener<In> {
  readonly id: number;
  /** The `id` of the other end, once the link is open. */
  peerId: number | undefined;
  readonly #clock: Clock;
  readonly #link: Link<Out>;
  readonly #handler: LinkHandler<In>;
  #batch: Out[] = [];
  #batchBytes = 0;
  #ticks = 0;
  #silentTicks = 0;
  /** The peer's monotonic clock is at least this far ahead of this member's. */
  #peerAheadMs = -Infinity;
  #state: 'Opening' | 'Open' | 'Closed' = 'Opening';

  constructor(clock: Clock, connect: (listener: LinkListener<In>) => Link<Out>, handler: LinkHandler<In>) {
    this.#clock = clock;
    this.#handler = handler;
    this.id = clock.random();
    this.#link = connect(this);
    this.#write({ messages: [], endId: this.id });
  }

  get isOpen(): boolean {
    return this.#state === 'Open';
  }

  get isClosed(): boolean {
    return this.#state === 'Closed';
  }

  get isBackedUp(): boolean {
    return this.#link.isBackedUp;
  }

  /** Gives a moment in the peer's monotonic time. It errs on the early side, by the time that a batch takes to come. */
  toPeerTime(monotonicMs: number): number {
    return Math.floor(monotonicMs + this.#peerAheadMs);
  }

  send(message: Out, bytes = 0): void {
    const length = this.#batch.push(message);
    this.#batchBytes += bytes;
    if (this.#batchBytes >= FULL_BATCH_BYTES) this.#flush();
    else if (length === 1) this.#clock.soon(this.#flush);
  }

  /** Has the peer close these ends of earlier links, if they are its own. */
  replace(endIds: readonly number[]): void {
    this.#write({ messages: [], replaces: endIds });
  }

  tick(): void {
    this.#peerAheadMs -= DRIFT_MS;
    if (++this.#silentTicks > (this.isOpen ? SILENT_TICKS : OPENING_TICKS)) this.close();
    else if (++this.#ticks % HEARTBEAT_TICKS === 0) this.#write({ messages: [] });
  }

  /** What has not been written yet is dropped. */
  close(): void {
    if (this.isClosed) return;
    this.#state = 'Closed';
    this.#link.close();
    this.#handler.closed();
  }

  receive({ sentAtMs, messages, endId, replaces }: Batch<In>): void {
    if (this.isClosed) return;
    this.#silentTicks = 0;
    this.#peerAheadMs = Math.max(this.#peerAheadMs, sentAtMs - this.#clock.monotonicMs());
    if (this.#state === 'Opening') {
      this.#state = 'Open';
      this.peerId = endId;
      this.#handler.opened?.();
    }
    if (replaces) this.#handler.replaced?.(replaces);
    for (const message of messages) if (this.isOpen) this.#handler.receive(message);
  }

  drained(): void {
    if (this.isOpen) this.#handler.drained();
  }

  closed(): void {
    this.close();
  }

  readonly #flush = (): void => {
    const messages = this.#batch;
    if (messages.length === 0) return;
    this.#batch = [];
    this.#batchBytes = 0;
    this.#write({ messages });
  };

  #write(batch: Omit<Batch<Out>, 'sentAtMs'>): void {
    if (!this.isClosed) this.#link.send({ sentAtMs: this.#clock.monotonicMs(), ...batch });
  }
}
