import { EqualShares } from '../../io/equal-shares.ts';
import { UNSIGNED_USER } from '../model/messages.ts';
import { HoldBack } from './hold-back.ts';

/** A connection with less than this open is always read, so that consumers and route lookups go on. */
const SMALL_BYTES = 16 * 1024;
/** No one connection has more than this open, so that it leaves room for the others. */
const MAX_SENDER_BYTES = 16 * 1024 * 1024;
const MAX_SENDER_CALLS = 32_768;
/** A frame that stops arriving gives up the room that it has not filled after one sweep, and its connection later. */
const SWEEP_MS = 250;
const LAST_SWEEP = 20;
/** A tenant that the master holds back has its large senders read for about this much in each turn. */
const HELD_TURN_BYTES = 32 * 1024;
/** It has at most this much open. More would only wait, and outlive the young generation of the heap. */
const HELD_BYTES = 1024 * 1024;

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

/** An IO thread has an intake for each tenant. */
export function createIntakes(maxBytes: number): EqualShares<Intake> {
  const intakes: EqualShares<Intake> = new EqualShares(
    maxBytes,
    (share) => new Intake(intakes, share === UNSIGNED_USER),
  );
  setInterval(() => intakes.inUse.forEach((intake) => intake.sweep()), SWEEP_MS).unref();
  return intakes;
}

/** Bounds the requests that one IO thread keeps for one tenant. Past the bound, senders take turns to be read. */
export class Intake {
  readonly holdBack = new HoldBack();
  readonly #thread: EqualShares<Intake>;
  readonly #isUnsigned: boolean;
  readonly #claims = new Map<Sender, Claim>();
  readonly #waiting = new Set<Sender>();
  #bytes = 0;
  #turnBytes = 0;
  #isWaking = false;

  constructor(thread: EqualShares<Intake>, isUnsigned: boolean) {
    this.#isUnsigned = isUnsigned;
    this.#thread = thread;
  }

  /** Node reads up to 2 MiB of each socket at a time, and another tenant's request would wait for all of that. */
  noteRead(bytes: number): void {
    if (!this.holdBack.cause) return;
    if (this.#turnBytes === 0) setImmediate(this.#endTurn);
    this.#turnBytes += bytes;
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
    const isLetIn = claim?.frame === frame || (isFirst && this.#hasRoom(openBytes - (claim?.bytes ?? 0)));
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

  #hasRoom(moreBytes: number): boolean {
    // Every connection's first frame is read here, and may then take its tenant past its part. So these need room in the whole.
    if (this.#isUnsigned && this.#threadBytes() + moreBytes >= this.#thread.totalBytes) return false;
    // What is sent beyond a quota has to be read, so that it can be refused.
    const heldBytes = this.holdBack.cause === 'Share' ? HELD_BYTES : Infinity;
    return (
      this.#turnBytes < HELD_TURN_BYTES &&
      this.#bytes + moreBytes < Math.min(this.#thread.bytesOfEach, heldBytes)
    );
  }

  #threadBytes(): number {
    return this.#thread.inUse.values().reduce((sum, intake) => sum + intake.#bytes, 0);
  }

  #set(sender: Sender, claim: Claim | undefined): void {
    this.#bytes += (claim?.bytes ?? 0) - (this.#claims.get(sender)?.bytes ?? 0);
    if (claim) this.#claims.set(sender, claim);
    else this.#claims.delete(sender);
    this.#thread.noteUse(this, this.#claims.size > 0);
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
    if (this.#waiting.size === 0 || this.#bytes >= this.#thread.bytesOfEach || this.#isWaking) return;
    this.#isWaking = true;
    setImmediate(() => {
      this.#wake();
      this.#isWaking = false;
    });
  }

  #wake(): void {
    for (const sender of this.#waiting) {
      sender.regulate();
      if (this.#waiting.has(sender)) break;
    }
  }

  readonly #endTurn = (): void => {
    this.#turnBytes = 0;
    this.#wake();
  };
}
