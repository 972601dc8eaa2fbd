import { Refusal } from '../model/failure.ts';
import type { AppendedState } from '../model/shard-state.ts';
import { encodeState } from '../state/snapshot.ts';

const MEASURE_INTERVAL_MS = 1000;
const SPARE_MEASURE_INTERVAL_MS = 10_000;

/** Bounds the state, which every replica has to hold in memory. */
export class StateBudget {
  readonly #state: AppendedState;
  readonly #maxBytes: number;
  #measuredBytes: number;
  #addedBytes = 0;
  #measuredAtMs = 0;
  #refusedBytes = 0;

  constructor(state: AppendedState, measuredBytes: number, maxBytes: number) {
    this.#state = state;
    this.#measuredBytes = measuredBytes;
    this.#maxBytes = maxBytes;
  }

  /** About what a snapshot of the state would take in the log. */
  get snapshotBytes(): number {
    return this.#measuredBytes + Math.min(this.#addedBytes, this.#measuredBytes);
  }

  hasRoomToSpare(nowMs: number): boolean {
    const isSmall = (): boolean => this.#measuredBytes + this.#addedBytes < this.#maxBytes / 2;
    // Only a measurement notices that the state has shrunk.
    if (!isSmall() && nowMs - this.#measuredAtMs > SPARE_MEASURE_INTERVAL_MS) this.#measure(nowMs);
    return isSmall();
  }

  take(bytes: number, nowMs: number): void {
    const cause = this.#findNoRoom(bytes, nowMs);
    if (cause) {
      this.#refusedBytes = bytes;
      throw new Refusal('Unavailable', cause);
    }
    this.#addedBytes += bytes;
  }

  /** The state counts as full from the first refused growth until that would fit. */
  describeShortage(nowMs: number): string | undefined {
    const cause = this.#refusedBytes > 0 && this.#findNoRoom(this.#refusedBytes, nowMs);
    if (cause) return `new topics, groups, pops and transactions are refused: ${cause}`;
    this.#refusedBytes = 0;
    return undefined;
  }

  #findNoRoom(bytes: number, nowMs: number): string | undefined {
    const limit = this.#maxBytes;
    const isNear = (): boolean => this.#measuredBytes + this.#addedBytes + bytes > limit;
    const isStale = this.#addedBytes > Math.max(this.#measuredBytes, limit / 4);
    if (isStale || (isNear() && nowMs - this.#measuredAtMs > MEASURE_INTERVAL_MS)) this.#measure(nowMs);
    if (!isNear()) return undefined;
    const what = `topics, groups, offsets, locks and open transactions take up the ${limit} bytes that a shard has for them`;
    return `${what}; delete some, or raise spec.resources.limits.memory to as much as 1Gi`;
  }

  #measure(nowMs: number): void {
    this.#measuredBytes = encodeState(this.#state).length;
    this.#addedBytes = 0;
    this.#measuredAtMs = nowMs;
  }
}
