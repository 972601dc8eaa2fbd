import { getOrInsert } from '../../control/maps.ts';

/** A connection with less than this open is always read, so that consumers and route lookups go on. */
const SMALL_BYTES = 16 * 1024;
/** No one connection has more than this open, so that it leaves room for the others. */
const MAX_SENDER_BYTES = 16 * 1024 * 1024;
const MAX_SENDER_CALLS = 32_768;
/** A frame that stops arriving gives up the room that it has not filled after one sweep, and its connection later. */
const SWEEP_MS = 250;
const LAST_SWEEP = 20;

export interface Sender {
  /** This counts the requests that are not yet answered. */
  readonly openCalls: number;
  readonly openBytes: number;
  /** These are the whole size of the frame that is arriving, and how much of it has come. */
  readonly arrivingBytes: number;
  readonly partialBytes: number;
  /** Makes the sender ask `mayRead` again. */
  regulate(): void;
  reset(): void;
}

interface Claim {
  readonly bytes: number;
  /** This is the number of the frame that was admitted and is still arriving. */
  readonly frame: number | undefined;
  readonly quietSweeps: number;
}

/** Divides an IO thread's room for requests equally among the tenants that have any open, so that none waits for another. */
export class Intakes {
  readonly #maxBytes: number;
  readonly #byShare = new Map<string, Intake>();
  readonly #inUse = new Set<Intake>();

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
    setInterval(() => this.#inUse.forEach((intake) => intake.sweep()), SWEEP_MS).unref();
  }

  of(share: string): Intake {
    return getOrInsert(this.#byShare, share, () => new Intake(this.#maxBytes, this.#inUse));
  }

  /** Connections keep the intakes that they have, so those that are in use stay. */
  keepOnly(shares: ReadonlySet<string>): void {
    for (const [share, intake] of this.#byShare)
      if (!shares.has(share) && !this.#inUse.has(intake)) this.#byShare.delete(share);
  }
}

/** Bounds the requests that one IO thread keeps for one tenant. Past the bound, senders take turns to be read. */
export class Intake {
  readonly #threadBytes: number;
  /** These intakes of the thread have claims. */
  readonly #inUse: Set<Intake>;
  readonly #claims = new Map<Sender, Claim>();
  readonly #waiting = new Set<Sender>();
  #bytes = 0;
  #isWaking = false;

  constructor(threadBytes: number, inUse: Set<Intake>) {
    this.#threadBytes = threadBytes;
    this.#inUse = inUse;
  }

  get #maxBytes(): number {
    return this.#threadBytes / Math.max(1, this.#inUse.size);
  }

  /**
   * `frame` is how many whole frames the sender has sent. A frame that was let in is always read to its end, since
   * partial frames could otherwise fill all the room.
   */
  mayRead(sender: Sender, frame: number): boolean {
    const { openBytes, arrivingBytes } = sender;
    if (openBytes + arrivingBytes < SMALL_BYTES) {
      this.release(sender);
      return true;
    }
    const claim = this.#claims.get(sender);
    const isFirst = this.#waiting.size === 0 || this.#waiting.values().next().value === sender;
    const hasRoom = this.#bytes - (claim?.bytes ?? 0) + openBytes < this.#maxBytes;
    const isLetIn = claim?.frame === frame || (isFirst && hasRoom);
    if (isLetIn) this.#waiting.delete(sender);
    else this.#waiting.add(sender);
    const isArriving = isLetIn && arrivingBytes > 0;
    this.#set(sender, {
      bytes: openBytes + (isArriving ? arrivingBytes : 0),
      frame: isArriving ? frame : undefined,
      quietSweeps: 0,
    });
    return isLetIn && openBytes <= MAX_SENDER_BYTES && sender.openCalls <= MAX_SENDER_CALLS;
  }

  release(sender: Sender): void {
    if (!this.#claims.has(sender)) return;
    this.#waiting.delete(sender);
    this.#set(sender, undefined);
  }

  #set(sender: Sender, claim: Claim | undefined): void {
    this.#bytes += (claim?.bytes ?? 0) - (this.#claims.get(sender)?.bytes ?? 0);
    if (claim) this.#claims.set(sender, claim);
    else this.#claims.delete(sender);
    if (this.#claims.size > 0) this.#inUse.add(this);
    else this.#inUse.delete(this);
    this.#wakeIfRoom();
  }

  sweep(): void {
    if (this.#waiting.size === 0) return;
    // Its share may have grown since its last claim changed.
    this.#wakeIfRoom();
    for (const [sender, { bytes, frame, quietSweeps }] of this.#claims) {
      if (frame === undefined) continue;
      if (quietSweeps === LAST_SWEEP) sender.reset();
      const filled = quietSweeps > 0 ? sender.openBytes + sender.partialBytes : bytes;
      this.#set(sender, { bytes: filled, frame, quietSweeps: quietSweeps + 1 });
    }
  }

  #wakeIfRoom(): void {
    if (this.#waiting.size === 0 || this.#bytes >= this.#maxBytes || this.#isWaking) return;
    this.#isWaking = true;
    setImmediate(() => {
      for (const sender of this.#waiting) {
        sender.regulate();
        if (this.#waiting.has(sender)) break;
      }
      this.#isWaking = false;
    });
  }
}
