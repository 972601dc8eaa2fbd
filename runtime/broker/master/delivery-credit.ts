import type { Clock } from '../model/clock.ts';
import { Overload } from '../model/failure.ts';

/** A connection may hold this much while the pool has room. */
export const WINDOW_BYTES = 4 * 1024 * 1024;
/** A connection may always hold this much, whatever the others hold. */
export const GUARANTEED_BYTES = 128 * 1024;
/** From each of its read queues, a connection has this many reads running or waiting for a handler. */
const MAX_READS = 4;
/** Once this many calls wait for credit in all, a connection may have only the guaranteed number waiting. */
const MAX_WAITING_CALLS = 10_000;
const GUARANTEED_WAITING_CALLS = 32;
/** Large messages wait this long for room in the pool that is held by connections which take nothing. */
export const STALL_MS = 500;
/** One message can wake thousands of pulls. The replicas would hear nothing while one turn copied it for them all. */
const TURN_BYTES = 8 * 1024 * 1024;

/** A read is short, and is mostly served from memory. A scan goes to the disk, or through many messages. */
export type ReadKind = 'Read' | 'Scan';

/** A connection's reads wait in queues of their own. A lookup puts no message in its answer, so it needs no credit. */
type ReadQueue = ReadKind | 'Lookup';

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
  #turnBytes = 0;
  #nextTurn: Promise<void> | undefined;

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

  /** Returns a promise if this turn of the event loop has read enough for all connections together. */
  nextTurnIfSpent(): Promise<void> | undefined {
    return this.#turnBytes < TURN_BYTES ? undefined : this.#nextTurn;
  }

  noteRead(bytes: number): void {
    this.#turnBytes += bytes;
    this.#nextTurn ??= new Promise((resume) =>
      this.#clock.soon(() => {
        this.#turnBytes = 0;
        this.#nextTurn = undefined;
        resume();
      }),
    );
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
  readonly pool: DeliveryPool;
  readonly #reads: Record<ReadQueue, number> = { Read: 0, Scan: 0, Lookup: 0 };
  readonly #waiting: Record<ReadQueue, (() => void)[]> = { Read: [], Scan: [], Lookup: [] };
  #heldBytes = 0;
  #pooledBytes = 0;
  #releases = 0;
  /** No read begins until the connection has given something back. */
  #isExhausted = false;
  #isStalled = false;
  #isClosed = false;

  constructor(pool: DeliveryPool) {
    this.pool = pool;
  }

  get heldBytes(): number {
    return this.#heldBytes;
  }

  /** How many times it has given bytes back. */
  get releases(): number {
    return this.#releases;
  }

  /** Returns a promise if the read must wait for its turn. Each read that begins must call `endRead`. */
  beginRead(queue: ReadQueue): Promise<void> | undefined {
    const waiting = this.#waiting[queue];
    if (waiting.length === 0 && this.#mayBegin(queue)) {
      this.#reads[queue]++;
      return undefined;
    }
    if (waiting.length >= GUARANTEED_WAITING_CALLS && this.pool.waitingCalls >= MAX_WAITING_CALLS)
      throw new Overload('too many calls of this connection are waiting to read');
    this.pool.waitingCalls++;
    return new Promise((resume) => waiting.push(resume));
  }

  endRead(queue: ReadQueue): void {
    this.#reads[queue]--;
    this.#resume(queue);
  }

  /** Counts the bytes if there is room for them, and tells whether there was. */
  take(bytes: number): boolean {
    const isGuaranteed = this.#heldBytes + bytes <= GUARANTEED_BYTES;
    const hasRoom = isGuaranteed || (this.#heldBytes < WINDOW_BYTES && !this.pool.isFull && !this.#isStalled);
    if (!hasRoom) {
      this.#isExhausted = this.#heldBytes > 0;
      return false;
    }
    this.add(bytes);
    this.pool.noteRead(bytes);
    return true;
  }

  /**
   * Waits for room in the pool for a message that `take` refused, and resolves to whether it is counted. It does not
   * wait if what is short is the connection's own credit.
   */
  takeLarge(bytes: number): Promise<boolean> {
    if (bytes <= GUARANTEED_BYTES || this.#heldBytes > 0 || this.#isClosed) return Promise.resolve(false);
    return new Promise((resume) => this.pool.enqueue({ credit: this, bytes, resume }));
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
    this.pool.withdraw(this);
    this.release(0);
  }

  #mayBegin(queue: ReadQueue): boolean {
    const hasCredit = this.#isClosed || (!this.#isExhausted && this.#heldBytes < WINDOW_BYTES);
    return this.#reads[queue] < MAX_READS && (hasCredit || queue === 'Lookup');
  }

  #resume(queue: ReadQueue): void {
    const waiting = this.#waiting[queue];
    while (waiting.length > 0 && this.#mayBegin(queue)) {
      this.#reads[queue]++;
      this.pool.waitingCalls--;
      waiting.shift()!();
    }
  }

  #updatePool(): void {
    const before = this.#pooledBytes;
    const isCounted = !this.#isClosed && !this.#isStalled;
    this.#pooledBytes = isCounted ? Math.max(0, this.#heldBytes - GUARANTEED_BYTES) : 0;
    if (this.#pooledBytes !== before) this.pool.update(this, before, this.#pooledBytes);
  }
}
