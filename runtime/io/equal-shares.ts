import { LRUCache } from 'lru-cache';

/** This is more than a broker has users. A share that is forgotten only gets a second part for a while. */
const MAX_SHARES = 4096;

/** Divides a thread's room equally among the shares that use any of it now, so that none waits for another. */
export class EqualShares<Part extends object> {
  /** Each part adds itself while it holds something. */
  readonly inUse = new Set<Part>();
  readonly totalBytes: number;
  readonly #parts: LRUCache<string, Part>;

  constructor(totalBytes: number, create: (share: string) => Part) {
    this.totalBytes = totalBytes;
    this.#parts = new LRUCache({ max: MAX_SHARES, memoMethod: create });
  }

  get bytesOfEach(): number {
    return this.totalBytes / Math.max(1, this.inUse.size);
  }

  of(share: string): Part {
    return this.#parts.memo(share);
  }

  noteUse(part: Part, isInUse: boolean): void {
    if (isInUse) this.inUse.add(part);
    else this.inUse.delete(part);
  }
}
