import type { AcknowledgedState } from '../model/shard-state.ts';
import { hasRecords } from '../storage/log-files.ts';
import type { LogFile } from '../storage/log-files.ts';
import { liveRecords } from './live-records.ts';
import type { LiveParts } from './live-records.ts';
import type { Projection } from './projection.ts';
import { readPassingLosses } from './rebuild-index.ts';

const PASS_INTERVAL_MS = 3_600_000;
const STEP_BYTES = 1024 * 1024;

interface Parts extends LiveParts {
  readonly projection: Projection;
}

/** Reads the stored files again, a little at a time, so that damage is met while the peers still have sound copies. */
export class Scrubber {
  readonly #parts: Parts;
  #state: AcknowledgedState | undefined;
  #offset = 0;
  #passEnd = 0;
  #passedAtMs = -Infinity;
  #reading: { readonly file: LogFile; readonly steps: AsyncIterator<unknown> } | undefined;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  async step(): Promise<void> {
    const { catalog, indexes, repairs, projection } = this.#parts;
    await repairs.retry();
    const { state } = projection;
    if (!projection.isCurrent || state.appliedOffset === 0) return;
    if (this.#isPassDue(state)) {
      [this.#offset, this.#passEnd, this.#passedAtMs] = [0, state.appliedOffset, performance.now()];
      [this.#state, this.#reading] = [state, undefined];
    }
    while (this.#offset < this.#passEnd && !hasRecords(catalog.fileAt(this.#offset)))
      this.#offset = catalog.fileAt(this.#offset).end;
    if (this.#offset >= this.#passEnd) return;
    const file = catalog.fileAt(this.#offset);
    if (catalog.isInLog(file))
      this.#offset = (
        await readPassingLosses(this.#parts, file, this.#offset, Math.min(file.end, this.#passEnd))
      ).next;
    else if (await this.#readLive(file, state)) this.#offset = file.end;
    if (this.#offset === file.end) await indexes.check(file);
  }

  /** A cut of the log replaces the state, and the offsets of an unfinished pass may then be inside records. */
  #isPassDue(state: AcknowledgedState): boolean {
    if (this.#offset < this.#passEnd) return state !== this.#state;
    return performance.now() - this.#passedAtMs > PASS_INTERVAL_MS;
  }

  /** Before the log's start only the live records matter. Tells whether all of the file's have been read. */
  async #readLive(file: LogFile, state: AcknowledgedState): Promise<boolean> {
    if (this.#reading?.file !== file)
      this.#reading = {
        file,
        steps: liveRecords(this.#parts, state, [file], { batchBytes: STEP_BYTES, mayPass: () => true }),
      };
    const { done = false } = await this.#reading.steps.next();
    if (done) this.#reading = undefined;
    return done;
  }
}
