import pLimit from 'p-limit';
import type { Indexes } from '../index/indexes.ts';
import { estimateFreeBytes } from '../model/free-space.ts';
import type { Writes } from '../model/free-space.ts';
import type { Catalog } from '../storage/catalog.ts';
import type { Log } from '../storage/log.ts';
import type { Segments } from '../storage/segments.ts';
import type { Volume } from '../storage/volume.ts';

/** A rewrite puts the next look off for at most this long, since something else may be filling the volume. */
const MAX_AGE_MS = 1000;

interface Parts {
  readonly log: Log;
  readonly segments: Segments;
  readonly catalog: Catalog;
  readonly indexes: Indexes;
  readonly volume: Volume;
  readonly isRewriting: () => boolean;
}

/** Knows how much of the volume is free, from its last look and from what the store has taken since. */
export class FreeSpace {
  readonly #parts: Parts;
  /** A look may write the reserve, which another look would take for someone else's file. */
  readonly #looks = pLimit(1);
  #last: Writes & { readonly segments: number; readonly atMs: number };

  /** The volume must just have been looked at. */
  constructor(parts: Parts) {
    this.#parts = parts;
    this.#last = this.#mark();
  }

  /** This much is free now. */
  get bytes(): number {
    return estimateFreeBytes(this.#parts.volume.freeBytes, this.#last, this.#written());
  }

  /** This much is free once all that has been appended is written. */
  get bytesAfterWrites(): number {
    const { log, segments, catalog, volume } = this.#parts;
    const { indexBytes, files } = this.#written();
    const { unwrittenStarts } = log;
    // A segment ends when the next begins, but gets its index only once that is applied.
    const unindexed =
      countAfter(segments.starts, catalog.open.start) + countAfter(unwrittenStarts, catalog.open.start);
    const now = { logEnd: log.end, indexBytes, files: files + unindexed + unwrittenStarts.length };
    return estimateFreeBytes(volume.freeBytes, this.#last, now);
  }

  look(): Promise<void> {
    const { log, volume } = this.#parts;
    return this.#looks(async () => {
      const [mark, { generation }] = [this.#mark(), log];
      await volume.look();
      this.#last = generation === log.generation ? mark : { ...mark, logEnd: log.durableEnd };
    });
  }

  /** The limits already leave room for the copy that a rewrite makes, so a look that saw it would count it twice. */
  lookUnlessRewriting(): Promise<void> | undefined {
    const mayWait = this.#parts.isRewriting() && performance.now() - this.#last.atMs < MAX_AGE_MS;
    return mayWait ? undefined : this.look();
  }

  /** The estimate errs by up to a block for each new file, and a fast producer makes many between two ticks. */
  lookIfSegmentIsNew(): Promise<void> | undefined {
    return this.#parts.segments.madeCount === this.#last.segments ? undefined : this.lookUnlessRewriting();
  }

  logRestarted(offset: number): void {
    this.#last = { ...this.#last, logEnd: offset };
  }

  #mark(): Writes & { segments: number; atMs: number } {
    return { ...this.#written(), segments: this.#parts.segments.madeCount, atMs: performance.now() };
  }

  #written(): Writes {
    const { log, segments, indexes } = this.#parts;
    // The files may have part of a write that is not durable yet, or records that are about to be cut.
    const logEnd = Math.max(log.durableEnd, Math.min(segments.end, log.end));
    return { logEnd, indexBytes: indexes.written.bytes, files: segments.madeCount + indexes.written.files };
  }
}

function countAfter(starts: readonly number[], offset: number): number {
  return starts.length - 1 - starts.findLastIndex((start) => start <= offset);
}
