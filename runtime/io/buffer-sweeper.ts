import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

/** V8 lets dead buffers pile up to several times 64 MiB, which only a container this large can afford. */
const AMPLE_BYTES = 1024 * 1024 * 1024;
const SLACK_SHARE = 1 / 16;
const LOOK_EVERY_BYTES = 1024 * 1024;

/** Collects a thread's dead buffers before they can take a small container to its limit. */
export class BufferSweeper {
  readonly #slackBytes: number;
  readonly #collect: NodeJS.GCFunction | undefined;
  #unseenBytes = 0;
  #liveBytes = 0;

  constructor(memoryLimitBytes = Infinity) {
    this.#slackBytes = memoryLimitBytes * SLACK_SHARE;
    if (memoryLimitBytes > AMPLE_BYTES) return;
    setFlagsFromString('--expose-gc');
    this.#collect = runInNewContext('gc') as NodeJS.GCFunction;
  }

  /** This much has passed through buffers that will soon be dead. */
  note(bytes: number): void {
    if (!this.#collect || (this.#unseenBytes += bytes) < LOOK_EVERY_BYTES) return;
    this.#unseenBytes = 0;
    const heldBytes = getHeapStatistics().external_memory;
    this.#liveBytes = Math.min(this.#liveBytes, heldBytes);
    if (heldBytes < this.#liveBytes + this.#slackBytes) return;
    const isOld = heldBytes >= this.#liveBytes + 2 * this.#slackBytes;
    this.#collect({ type: isOld ? 'major' : 'minor' });
    // The buffers of one collection are freed by the next.
    if (isOld) this.#collect({ type: 'minor' });
    if (isOld) this.#liveBytes = getHeapStatistics().external_memory;
  }
}
