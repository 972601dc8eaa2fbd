const LOOK_EVERY_MS = 5;
/** This many looks in a row must find that the process has read nothing from a disk. */
const CALM_LOOKS = 4;
/** A read from the page cache is much quicker than this. */
const SLOW = { ms: 0.2, bytesPerMs: 1024 * 1024 };
/** A wait for the disk is followed by a pause this many times as long, which bounds the share of a thread's time that such waits take. */
const PAUSE_FACTOR = 50;
const MAX_PAUSE_MS = 60_000;

/**
 * Tells whether reads are likely to find their bytes in the page cache. Such a read costs a tenth as much on the calling
 * thread as in the thread pool, but any other would block that thread. Node has no call that asks the kernel.
 */
export class PageCacheWatch {
  readonly #countDiskReads: () => number;
  #diskReads: number;
  #calmLooks = CALM_LOOKS;
  #lookedAtMs = -Infinity;
  #pausedUntilMs = -Infinity;
  #wasSlow = false;

  constructor(countDiskReads = (): number => process.resourceUsage().fsRead) {
    this.#countDiskReads = countDiskReads;
    this.#diskReads = countDiskReads();
  }

  isLikelyCached(nowMs: number): boolean {
    if (nowMs - this.#lookedAtMs >= LOOK_EVERY_MS) this.#look(nowMs);
    return this.#calmLooks >= CALM_LOOKS && !this.isPaused(nowMs);
  }

  isPaused(nowMs: number): boolean {
    return nowMs < this.#pausedUntilMs;
  }

  /** One slow read may only have lost its CPU. Two in a row count anyway, since some file systems do not report their reads. */
  noteRead(bytes: number, startedMs: number, nowMs: number): void {
    const tookMs = nowMs - startedMs;
    const isSlow = tookMs > SLOW.ms + bytes / SLOW.bytesPerMs;
    if (isSlow && (this.#look(nowMs) || this.#wasSlow))
      this.#pausedUntilMs = nowMs + Math.min(MAX_PAUSE_MS, tookMs * PAUSE_FACTOR);
    this.#wasSlow = isSlow;
  }

  /** Tells whether the process has read from a disk since the last look. */
  #look(nowMs: number): boolean {
    const before = this.#diskReads;
    this.#diskReads = this.#countDiskReads();
    this.#lookedAtMs = nowMs;
    this.#calmLooks = this.#diskReads === before ? this.#calmLooks + 1 : 0;
    return this.#calmLooks === 0;
  }
}
