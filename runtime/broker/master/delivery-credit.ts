import type { Clock } from '../model/clock.ts';
import { Refusal } from '../model/failure.ts';

/** A connection may hold this much while the pool has room. */
export const WINDOW_BYTES = 4 * 1024 * 1024;
/** A connection may always hold this much, whatever the others hold. */
export const GUARANTEED_BYTES = 128 * 1024;
/** A connection has this many reads, and as many scans, running or waiting for a handler. */
const MAX_READS = 4;
/** Once this many calls wait for credit in all, a connection may have only the guaranteed number waiting. */
const MAX_WAITING_CALLS = 10_000;
const GUARANTEED_WAITING_CALLS = 32;
/** Large messages wait this long for room in the pool that is held by connections which take nothing. */
export const STALL_MS = 500;

/** A read is short, and is mostly served from memory. A scan goes to the disk, or through many messages. */
export type ReadKind = 'Read' | 'Scan';

/** The call has done nothing, and the client may repeat it at once. */
export class BusyError extends Refusal {
  constructor(cause: string) {
    super('Unavailable', `[OVERLOAD] ${cause}`);
  }
}

interface LargeRead {
  readonly credit: DeliveryCredit;
  readonly bytes: number;
  readonly resume: (isGranted: boolean) => void;
}

/** The memory that all connections share for messages beyond what each is guaranteed. */
export class DeliveryPool {
  waitingCalls = 0;
  readonly #clock: Clock;
  readonly #maxBytes: number;
  readonly #holders = new Set<DeliveryCredit>();
  #largeReads: LargeRead[] = [];
  #usedBytes = 0;
  #servesNewest = false;
  #isWatching = false;

  constructor(maxBytes: number, clock: Clock) {
    this.#maxBytes = maxBytes;
    this.#clock = clock;
  }

  get usedBytes(): number {
    return this.#usedBytes;
  }

  get isFull(): boolean {
    return this.#usedBytes >= this.#maxBytes;
  }

  /** Notes that a connection's part of the pool has changed. */
  update(credit: DeliveryCredit, fromBytes: number, toBytes: number): void {
    this.#usedBytes += toBytes - fromBytes;
    if (fromBytes === 0) this.#holders.add(credit);
    if (toBytes === 0) this.#holders.delete(credit);
    if (toBytes < fromBytes) this.#serveLargeReads();
  }

  enqueue(read: LargeRead): void {
    this.#largeReads.push(read);
    this.#serveLargeReads();
    this.#watchForStalls();
  }

  withdraw(credit: DeliveryCredit): void {
    const withdrawn = this.#largeReads.filter((read) => read.credit === credit);
    if (withdrawn.length > 0) this.#largeReads = this.#largeReads.filter((read) => read.credit !== credit);
    for (const { resume } of withdrawn) resume(false);
  }

  /** The oldest and the newest take turns, so that none starves and none waits behind a crowd that does not read. */
  #serveLargeReads(): void {
    while (this.#largeReads.length > 0 && !this.isFull) {
      const { credit, bytes, resume } = this.#servesNewest
        ? this.#largeReads.pop()!
        : this.#largeReads.shift()!;
      const isGranted = credit.take(bytes);
      if (isGranted) this.#servesNewest = !this.#servesNewest;
      resume(isGranted);
    }
  }

  /**
   * Only time tells a connection that has stopped reading from one that is busy receiving. What a stalled one holds
   * is left to its IO thread, which closes connections when their unread answers take too much memory.
   */
  #watchForStalls(): void {
    if (this.#isWatching || this.#largeReads.length === 0) return;
    this.#isWatching = true;
    const watched = [...this.#holders].map((credit) => ({ credit, releases: credit.releases }));
    this.#clock.after(STALL_MS, () => {
      this.#isWatching = false;
      for (const { credit, releases } of watched)
        if (this.#largeReads.length > 0 && credit.releases === releases) credit.stall();
      this.#watchForStalls();
    });
  }
}

/**
 * Counts the messages that have been read for one connection and are not yet written to it. A connection that does
 * not read runs out of its own credit, so only its own calls wait.
 */
export class DeliveryCredit {
  readonly #pool: DeliveryPool;
  readonly #reads: Record<ReadKind, number> = { Read: 0, Scan: 0 };
  readonly #waiting: Record<ReadKind, (() => void)[]> = { Read: [], Scan: [] };
  #heldBytes = 0;
  #pooledBytes = 0;
  #releases = 0;
  /** No read begins until the connection has given something back. */
  #isExhausted = false;
  #isStalled = false;
  #isClosed = false;

  constructor(pool: DeliveryPool) {
    this.#pool = pool;
  }

  get heldBytes(): number {
    return this.#heldBytes;
  }

  /** How many times it has given bytes back. */
  get releases(): number {
    return this.#releases;
  }

  /** Returns a promise if the read must wait for its turn. Each read that begins must call `endRead`. */
  beginRead(kind: ReadKind): Promise<void> | undefined {
    const waiting = this.#waiting[kind];
    if (waiting.length === 0 && this.#mayBegin(kind)) {
      this.#reads[kind]++;
      return undefined;
    }
    if (waiting.length >= GUARANTEED_WAITING_CALLS && this.#pool.waitingCalls >= MAX_WAITING_CALLS)
      throw new BusyError('too many calls of this connection wait for it to read its answers');
    this.#pool.waitingCalls++;
    return new Promise((resume) => waiting.push(resume));
  }

  endRead(kind: ReadKind): void {
    this.#reads[kind]--;
    this.#resume(kind);
  }

  /** Counts the bytes if there is room for them, and tells whether there was. */
  take(bytes: number): boolean {
    const isGuaranteed = this.#heldBytes + bytes <= GUARANTEED_BYTES;
    const hasRoom =
      isGuaranteed || (this.#heldBytes < WINDOW_BYTES && !this.#pool.isFull && !this.#isStalled);
    if (hasRoom) this.add(bytes);
    else this.#isExhausted = this.#heldBytes > 0;
    return hasRoom;
  }

  /**
   * Waits for room in the pool for a message that `take` refused, and resolves to whether it is counted. It does not
   * wait if what is short is the connection's own credit.
   */
  takeLarge(bytes: number): Promise<boolean> {
    if (bytes <= GUARANTEED_BYTES || this.#heldBytes > 0 || this.#isClosed) return Promise.resolve(false);
    return new Promise((resume) => this.#pool.enqueue({ credit: this, bytes, resume }));
  }

  /** Counts bytes that are in memory already, whether or not there is room. */
  add(bytes: number): void {
    this.#heldBytes += bytes;
    this.#updatePool();
  }

  release(bytes: number): void {
    this.#heldBytes -= bytes;
    this.#releases++;
    this.#isExhausted = this.#isStalled = false;
    this.#updatePool();
    this.#resume('Read');
    this.#resume('Scan');
  }

  /** Stops counting against the pool, and takes no more from it, until the connection reads again. */
  stall(): void {
    this.#isStalled = true;
    this.#updatePool();
  }

  /** Gives everything back to the pool. Waiting reads go on, and find their connection closed. */
  close(): void {
    this.#isClosed = true;
    this.#pool.withdraw(this);
    this.release(0);
  }

  #mayBegin(kind: ReadKind): boolean {
    if (this.#isClosed) return true;
    return this.#reads[kind] < MAX_READS && !this.#isExhausted && this.#heldBytes < WINDOW_BYTES;
  }

  #resume(kind: ReadKind): void {
    const waiting = this.#waiting[kind];
    while (waiting.length > 0 && this.#mayBegin(kind)) {
      this.#reads[kind]++;
      this.#pool.waitingCalls--;
      waiting.shift()!();
    }
  }

  #updatePool(): void {
    const before = this.#pooledBytes;
    const isCounted = !this.#isClosed && !this.#isStalled;
    this.#pooledBytes = isCounted ? Math.max(0, this.#heldBytes - GUARANTEED_BYTES) : 0;
    if (this.#pooledBytes !== before) this.#pool.update(this, before, this.#pooledBytes);
  }
}
