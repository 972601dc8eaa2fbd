/** What a read counts as until its size is known. */
const READING_BYTES = 1024 * 1024;

/**
 * Bounds the messages that have been read for consumers and not yet written to them. One large message can wake
 * thousands of pulls, which would otherwise all be copied in one turn, while the replicas hear nothing.
 */
export class DeliveryBudget {
  readonly #waiting: (() => void)[] = [];
  readonly #unsentByThread = new Map<number, number>();
  readonly #maxBytes: number;
  #usedBytes = 0;

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  get waitingCount(): number {
    return this.#waiting.length;
  }

  /** Reads once there is room. The records count until the thread says that they are `sent`. */
  async deliver<Delivery extends { readonly records: Uint8Array }>(
    threadId: number,
    read: () => Promise<Delivery>,
  ): Promise<Delivery> {
    this.#unsentByThread.set(threadId, this.#unsentByThread.get(threadId) ?? 0);
    if (this.#usedBytes < this.#maxBytes) this.#usedBytes += READING_BYTES;
    else await new Promise<void>((resolve) => this.#waiting.push(resolve));
    try {
      const delivery = await read();
      this.#count(threadId, delivery.records.length);
      return delivery;
    } finally {
      this.#usedBytes -= READING_BYTES;
      this.#admit();
    }
  }

  /** Records that another member has read. */
  add(threadId: number, bytes: number): void {
    this.#unsentByThread.set(threadId, this.#unsentByThread.get(threadId) ?? 0);
    this.#count(threadId, bytes);
  }

  sent(threadId: number, bytes: number): void {
    this.#count(threadId, -bytes);
    this.#admit();
  }

  threadGone(threadId: number): void {
    this.sent(threadId, this.#unsentByThread.get(threadId) ?? 0);
    this.#unsentByThread.delete(threadId);
  }

  #count(threadId: number, bytes: number): void {
    const unsent = this.#unsentByThread.get(threadId);
    if (unsent === undefined) return;
    this.#unsentByThread.set(threadId, unsent + bytes);
    this.#usedBytes += bytes;
  }

  #admit(): void {
    while (this.#waiting.length > 0 && this.#usedBytes < this.#maxBytes) {
      this.#usedBytes += READING_BYTES;
      this.#waiting.shift()!();
    }
  }
}
