import pLimit from 'p-limit';
import type { Segments } from './segments.ts';
import type { Tail } from './tail.ts';
import { TrailingFlush } from './trailing-flush.ts';
import { UnwantedWriteError } from './volume.ts';

export interface LogListener {
  /** This is called at the end of a turn that appended. `changed` follows once those records are written. */
  appended(): void;
  /** This is called whenever more of the log is on disk, and at the end of a turn that took records back. */
  changed(): void;
  wrote(elapsedMs: number, bytes: number): void;
  /** A failed write or flush leaves the files in an unknown state. The log does nothing more. */
  failed(error: unknown): void;
}

export interface WritePolicy {
  /** When this is false, `durableEnd` means written, and only `sync` flushes. */
  readonly flushEachWrite: boolean;
  /** A write waits for what this returns, which frees room on a volume that is nearly full. */
  makeRoom(): Promise<void> | undefined;
}

interface Parts {
  readonly segments: Segments;
  readonly tail: Tail;
  readonly policy: WritePolicy;
  readonly listener: LogListener;
}

/** Takes a log's tail to its files, one write at a time. Each write takes all that has gathered since the last. */
export class LogWriter {
  durableEnd: number;
  generation = 0;
  /** The segments that are not yet written begin at these offsets. */
  newStarts: number[] = [];
  /** Cuts, deletions and repairs of the files run one at a time. */
  readonly changeFiles = pLimit(1);
  readonly #parts: Parts;
  readonly #trailingFlush = new TrailingFlush(() => this.changeFiles(() => this.#parts.segments.sync()));
  /** These cuts are made before anything more is written. */
  readonly #cuts: (() => Promise<void>)[] = [];
  readonly #syncWaiters: (() => void)[] = [];
  #isTurnEndScheduled = false;
  #isWriting = false;

  constructor(parts: Parts) {
    this.#parts = parts;
    this.durableEnd = parts.tail.end;
  }

  writeAtTurnEnd(): void {
    if (this.#isTurnEndScheduled) return;
    this.#isTurnEndScheduled = true;
    setImmediate(this.#endTurn);
  }

  /** Resolves once all that was appended before the call is flushed. */
  sync(): Promise<void> {
    return new Promise((resolve) => {
      this.#syncWaiters.push(resolve);
      this.#startWriting();
    });
  }

  async syncWritten(): Promise<void> {
    if (!this.#parts.policy.flushEachWrite) await this.#trailingFlush.run();
  }

  truncate(offset: number, prepared: Promise<unknown>): void {
    const writtenEnd = Math.min(this.durableEnd, offset);
    this.newStarts = this.newStarts.filter((start) => start < offset);
    this.#takeBack(writtenEnd, prepared, () => this.#parts.segments.cut(writtenEnd));
  }

  restart(offset: number, prepared: Promise<unknown>, cut: () => Promise<void>): void {
    this.newStarts = [];
    this.#takeBack(offset, prepared, cut);
  }

  #takeBack(durableEnd: number, prepared: Promise<unknown>, cut: () => Promise<void>): void {
    this.durableEnd = durableEnd;
    this.generation++;
    this.#cuts.push(() => prepared.then(() => this.changeFiles(cut)));
    setImmediate(() => {
      this.#startWriting();
      this.#parts.listener.changed();
    });
  }

  readonly #endTurn = (): void => {
    this.#isTurnEndScheduled = false;
    // A master ships first, since a replica's copy has the longer way to go.
    this.#parts.listener.appended();
    this.#startWriting();
  };

  #startWriting(): void {
    if (this.#isWriting) return;
    this.#isWriting = true;
    this.#writeAll().catch((error: unknown) => this.#parts.listener.failed(error));
  }

  async #writeAll(): Promise<void> {
    while (this.durableEnd < this.#parts.tail.end || this.#cuts.length > 0 || this.#syncWaiters.length > 0)
      await (this.#cuts.shift()?.() ?? this.#writeBatch());
    this.#isWriting = false;
  }

  async #writeBatch(): Promise<void> {
    const { segments, tail, policy, listener } = this.#parts;
    const { overdue } = this.#trailingFlush;
    if (overdue) await overdue;
    const room = policy.makeRoom();
    if (room) await room;
    if (this.#cuts.length > 0) return;
    const startedMs = performance.now();
    const { durableEnd, generation } = this;
    // A backlog is written a segment at a time, so that a slow disk shows progress and is not taken for a stuck one.
    const end = this.newStarts.filter((start) => start > durableEnd)[1] ?? tail.end;
    const waiters = end === tail.end ? this.#syncWaiters.splice(0) : [];
    const isWanted = (): boolean => generation === this.generation;
    const isFlushed = policy.flushEachWrite || waiters.length > 0;
    try {
      await segments.write(durableEnd, tail.views(durableEnd, end), [...this.newStarts], {
        isWanted,
        isFlushed,
      });
    } catch (error) {
      if (!(error instanceof UnwantedWriteError)) throw error;
    }
    // A cut came during the write. It takes this batch off the files, and what remains of the batch is written again.
    if (!isWanted()) return void this.#syncWaiters.push(...waiters);
    this.durableEnd = end;
    while ((this.newStarts[0] ?? end) < end) this.newStarts.shift();
    tail.evict(end);
    if (!isFlushed)
      this.#trailingFlush.wrote(end - durableEnd)?.catch((error: unknown) => listener.failed(error));
    // The listener's note of a write may run the collector, for which an acknowledgement should not wait.
    const elapsedMs = performance.now() - startedMs;
    listener.changed();
    listener.wrote(elapsedMs, end - durableEnd);
    for (const resolve of waiters) resolve();
  }
}
