import type { TLSSocket } from 'node:tls';
import { bufferPool } from '../../io/buffer-pool.ts';
import { FrameSplitter } from '../../io/frame-splitter.ts';
import type { Store } from '../store/store.ts';
import { LinkCopies } from './link-copies.ts';
import type { Originals } from './link-copies.ts';
import type { Shipment, Signal } from './protocol.ts';
import { MAX_FRAME_BYTES, decodeFrame, encodeHeader, encodeSignalFor } from './wire.ts';
import type { PageFrame, RepairFrame } from './wire.ts';

/** This clears away peers that never said hello. From the welcome on, the replica itself ends a silent link. */
const IDLE_TIMEOUT_MS = 10_000;
/** A follower copies each shipment at once, so it needs no new buffer for one that is at most a slab. */
const SHIPMENT_ROOM_BYTES = 1025 * 1024;
const NO_BYTES = Buffer.alloc(0);
const COPY_FRAMES = new Set(['want', 'copy', 'wantPage', 'page']);

/** This is one connection between two replicas. The master's window bounds what is queued on it. */
export class PeerLink {
  /** From the welcome on, the follower's log is a prefix of the master's. */
  sharesLog = false;
  readonly copies: LinkCopies;
  readonly #socket: TLSSocket;
  readonly #store: Store;
  /** This resolves when the shipments that wait for the disk have been written. Later shipments go behind them. */
  #backlog: Promise<void> | undefined;
  /** Only whole records are shipped, so this offset can be past the one that was asked for. */
  #shippedOffset = 0;

  constructor(
    socket: TLSSocket,
    store: Store,
    originals: Originals,
    onMessage: (message: Signal | Shipment<Buffer>) => void,
    onClose: (error: Error | null) => void,
  ) {
    this.#socket = socket;
    this.#store = store;
    this.copies = new LinkCopies(socket, originals);
    const splitter = new FrameSplitter(MAX_FRAME_BYTES, (frame) => {
      if (socket.destroyed) return;
      const message = decodeFrame(frame);
      if (message.type === 'welcome') {
        this.#noteWelcome();
        splitter.room = Buffer.allocUnsafeSlow(SHIPMENT_ROOM_BYTES);
        splitter.pool = bufferPool;
      }
      if (isForCopies(message)) this.copies.receive(message);
      else onMessage(message);
      if (message.type === 'records' && frame.length > SHIPMENT_ROOM_BYTES) bufferPool.recycle(frame);
    });
    socket.setNoDelay(true).setTimeout(IDLE_TIMEOUT_MS, () => socket.destroy());
    socket.on('data', (chunk: Buffer) => {
      try {
        splitter.push(chunk);
      } catch (error) {
        socket.destroy(error as Error);
      }
    });
    socket.on('end', () => socket.destroy());
    socket
      .on('error', () => undefined)
      .on('close', () => {
        this.sharesLog = false;
        onClose(socket.errored);
      });
  }

  send(signal: Signal): void {
    if (signal.type === 'welcome') {
      this.#noteWelcome();
      this.#shippedOffset = signal.from;
    }
    this.#socket.write(encodeSignalFor(this.#socket.alpnProtocol, signal));
  }

  ship(to: number, commit: number): void {
    const from = this.#shippedOffset;
    const cached = to <= from ? [] : this.#store.log.cachedWhole(from, to);
    // A heartbeat does not wait for the disk.
    if (cached && (!this.#backlog || cached.length === 0)) return this.#write(cached, commit);
    const backlog = this.#shipFromDisk(this.#backlog, to, commit)
      .catch((error: unknown) => void this.#socket.destroy(error as Error))
      .finally(() => {
        if (this.#backlog === backlog) this.#backlog = undefined;
      });
    this.#backlog = backlog;
  }

  close(): void {
    this.#socket.destroy();
  }

  #noteWelcome(): void {
    this.sharesLog = true;
    this.#socket.setTimeout(0);
  }

  async #shipFromDisk(earlier: Promise<void> | undefined, to: number, commit: number): Promise<void> {
    const { log, repairs } = this.#store;
    await earlier;
    while (this.#shippedOffset < to && !this.#socket.destroyed)
      this.#write([await repairs.readRecords(this.#shippedOffset, log.end)], commit);
  }

  #write(pieces: readonly Buffer[], commit: number): void {
    const release = this.#store.log.pin(this.#shippedOffset);
    const all = pieces.length > 0 ? pieces : [NO_BYTES];
    this.#socket.cork();
    for (const piece of all) {
      this.#socket.write(encodeHeader('records', piece.length, commit));
      this.#socket.write(piece, piece === all.at(-1) ? release : undefined);
      this.#shippedOffset += piece.length;
    }
    this.#socket.uncork();
  }
}

function isForCopies(message: { type: string }): message is RepairFrame | PageFrame {
  return COPY_FRAMES.has(message.type);
}
