import type { Call } from './call.ts';
import type { CallQueue } from './call-queue.ts';

/** A call with a later deadline, or none, is ordered as if it had this long, so that it cannot starve. */
const MAX_DEFERRAL_MS = 5000;
/** The time that a caller's scans have taken counts against its next ones, and fades by half in this long. */
const SCAN_HALF_LIFE_MS = 5000;
const MAX_SCANNERS = 10_000;

/**
 * Serves the earliest deadline first, and ties in order of arrival. It is a binary heap in which each call knows its
 * place.
 */
export class DeadlineQueue implements CallQueue {
  readonly #heap: Call[] = [];
  /** The caller that scanned least recently comes first. */
  readonly #scanners = new Map<string, { spentMs: number; at: number }>();

  get size(): number {
    return this.#heap.length;
  }

  noteRun(call: Call, now: number): void {
    if (call.callClass.access !== 'Scan') return;
    const spentMs = this.#scanTimeOf(call, now) + now - call.startedAt;
    this.#scanners.delete(scannerOf(call));
    this.#scanners.set(scannerOf(call), { spentMs, at: now });
    if (this.#scanners.size > MAX_SCANNERS) this.#scanners.delete(this.#scanners.keys().next().value!);
  }

  push(call: Call): void {
    const { submittedAt, deadline, callClass } = call;
    const demotionMs = callClass.access === 'Scan' ? this.#scanTimeOf(call, submittedAt) : 0;
    call.dueAt = Math.min(deadline, submittedAt + MAX_DEFERRAL_MS) + Math.min(demotionMs, MAX_DEFERRAL_MS);
    this.#place(call, this.#heap.length);
    this.#siftUp(call);
  }

  remove(call: Call): void {
    const last = this.#heap.pop();
    if (!last || last === call) return;
    this.#place(last, call.heapIndex);
    this.#siftUp(last);
    this.#siftDown(last);
  }

  take(): Call | undefined {
    const call = this.#heap[0];
    if (call) this.remove(call);
    return call;
  }

  #scanTimeOf(call: Call, now: number): number {
    const scanner = this.#scanners.get(scannerOf(call));
    return scanner ? scanner.spentMs * 0.5 ** (Math.max(0, now - scanner.at) / SCAN_HALF_LIFE_MS) : 0;
  }

  #siftUp(call: Call): void {
    while (call.heapIndex > 0) {
      const parent = this.#heap[(call.heapIndex - 1) >> 1]!;
      if (!runsBefore(call, parent)) return;
      this.#swap(call, parent);
    }
  }

  #siftDown(call: Call): void {
    for (;;) {
      const left = this.#heap[2 * call.heapIndex + 1];
      const right = this.#heap[2 * call.heapIndex + 2];
      const child = left && right && runsBefore(right, left) ? right : left;
      if (!child || !runsBefore(child, call)) return;
      this.#swap(call, child);
    }
  }

  #swap(a: Call, b: Call): void {
    const index = a.heapIndex;
    this.#place(a, b.heapIndex);
    this.#place(b, index);
  }

  #place(call: Call, index: number): void {
    this.#heap[index] = call;
    call.heapIndex = index;
  }
}

function runsBefore(a: Call, b: Call): boolean {
  return (a.dueAt - b.dueAt || a.sequence - b.sequence) < 0;
}

function scannerOf({ caller, flow }: Call): string {
  return `${caller} ${flow}`;
}
