import { getHeapStatistics } from 'node:v8';
import { exposeCollector } from './heap-growth.ts';

/** A container this large can afford the dead buffers that V8 lets pile up, which reach several times 64 MiB. */
const AMPLE_BYTES = 1024 * 1024 * 1024;
const SLACK_SHARE = 1 / 16;
const LOOK_EVERY_BYTES = 1024 * 1024;

/**
 * A young collection is forced this often. V8 would otherwise free dead buffers with a full one, which costs a hundred
 * times as much.
 */
const AMPLE_COLLECT_EVERY_BYTES = 8 * 1024 * 1024;

/** Collects a thread's dead buffers while that is cheap, and before they take a small container to its limit. */
export class BufferSweeper {
  readonly #slackBytes: number;
  readonly #isAmple: boolean;
  readonly #collect = exposeCollector();
  #unseenBytes = 0;
  #liveBytes = 0;

  constructor(memoryLimitBytes = Infinity) {
    this.#slackBytes = memoryLimitBytes * SLACK_SHARE;
    this.#isAmple = memoryLimitBytes > AMPLE_BYTES;
  }

  /** Notes that this many bytes have passed through buffers that will soon be dead. */
  note(bytes: number): void {
    if ((this.#unseenBytes += bytes) < (this.#isAmple ? AMPLE_COLLECT_EVERY_BYTES : LOOK_EVERY_BYTES)) return;
    this.#unseenBytes = 0;
    if (this.#isAmple) return this.#collect({ type: 'minor' });
    const heldBytes = measureHeld();
    this.#liveBytes = Math.min(this.#liveBytes, heldBytes);
    if (heldBytes < this.#liveBytes + this.#slackBytes) return;
    const isOld = heldBytes >= this.#liveBytes + 2 * this.#slackBytes;
    this.#collect({ type: isOld ? 'major' : 'minor' });
    // The buffers of one collection are freed by the next.
    if (isOld) this.#collect({ type: 'minor' });
    if (isOld) this.#liveBytes = measureHeld();
  }
}

function measureHeld(): number {
  const { external_memory: buffers, used_heap_size: objects } = getHeapStatistics();
  return buffers + objects;
}
