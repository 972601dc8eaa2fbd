import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

/** V8 lets dead buffers pile up to several times 64 MiB, which only a container this large can afford. */
const AMPLE_BYTES = 1024 * 1024 * 1024;
const SLACK_SHARE = 1 / 16;
const LOOK_EVERY_BYTES = 1024 * 1024;

/** V8 answers dead buffers with full collections, where a young one would do and costs a hundredth. */
const AMPLE_COLLECT_EVERY_BYTES = 8 * 1024 * 1024;

/** Collects a thread's dead buffers while that is cheap, and before they take a small container to its limit. */
export class BufferSweeper {
  readonly #slackBytes: number;
  readonly #isAmple: boolean;
  readonly #collect: NodeJS.GCFunction;
  #unseenBytes = 0;
  #liveBytes = 0;

  constructor(memoryLimitBytes = Infinity) {
    this.#slackBytes = memoryLimitBytes * SLACK_SHARE;
    this.#isAmple = memoryLimitBytes > AMPLE_BYTES;
    setFlagsFromString('--expose-gc');
    this.#collect = runInNewContext('gc') as NodeJS.GCFunction;
  }

  /** This much has passed through buffers that will soon be dead. */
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
