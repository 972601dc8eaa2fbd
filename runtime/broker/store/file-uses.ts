import type { AcknowledgedState, LogRange } from '../model/shard-state.ts';
import { hasRecords } from '../storage/log-files.ts';
import type { LogFile } from '../storage/log-files.ts';
import { ID_BYTES } from '../storage/sorted-file.ts';
import { measureLive } from './live-records.ts';
import type { Live, LiveParts } from './live-records.ts';
import type { FileUse } from './rewrite-policy.ts';

/** A sorted file's index has one more number for each record than a segment's. */
const ID_ENTRY_BYTES = 8;
/** With fewer queues than this, a reader passes over little enough of a file as it is. */
const MIN_SCATTERED_QUEUES = 16;
const MIN_RUN_BYTES = 16 * 1024;
const NO_USE: FileUse = { bytes: 0, liveBytes: 0, liveMessages: 0, isScattered: false, steadyMs: Infinity };

interface Measured extends Live {
  readonly allMessages: number;
  readonly isScattered: boolean;
  readonly changedAtMs: number;
}

/** Remembers how much of each file is live, and measures a file again only after something in it may have died. */
export class FileUses {
  readonly #parts: LiveParts;
  readonly #measured = new WeakMap<LogFile, Measured>();
  readonly #untouched = new WeakSet<LogFile>();

  constructor(parts: LiveParts) {
    this.#parts = parts;
  }

  touch({ start, end }: LogRange): void {
    const { catalog } = this.#parts;
    for (const file of catalog.files.slice(catalog.indexAt(start), catalog.indexAt(end) + 1))
      this.#untouched.delete(file);
  }

  isStale(file: LogFile, { lastTimer, preparedMessages }: AcknowledgedState): boolean {
    if (!hasRecords(file)) return false;
    const measured = this.#untouched.has(file) ? this.#measured.get(file) : undefined;
    return (
      !measured ||
      measured.nextDueMs <= lastTimer.dueMs ||
      measured.preparedIds.some((id) => !preparedMessages.has(id))
    );
  }

  async measure(file: LogFile, state: AcknowledgedState): Promise<void> {
    const before = this.#measured.get(file);
    this.#untouched.add(file);
    try {
      const live = await measureLive(this.#parts, state, file);
      const { messages, queues, runs } = await this.#parts.indexes.summaryOf(file);
      this.#measured.set(file, {
        ...live,
        allMessages: messages,
        isScattered: queues >= MIN_SCATTERED_QUEUES && runs > 2 * queues && file.bytes / runs < MIN_RUN_BYTES,
        changedAtMs: before?.messages === live.messages ? before.changedAtMs : performance.now(),
      });
    } catch (error) {
      this.#untouched.delete(file);
      throw error;
    }
  }

  /** Returns what the last measurement showed. Since then messages can only have died. */
  of(file: LogFile): FileUse | undefined {
    if (file.kind === 'empty') return NO_USE;
    const measured = this.#measured.get(file);
    if (!measured) return undefined;
    const { messages, bytes, allMessages, isScattered, changedAtMs } = measured;
    const indexBytes = this.#parts.indexes.bytesOf(file);
    const added = ID_BYTES + (file.kind === 'log' ? ID_ENTRY_BYTES : 0);
    return {
      bytes: file.bytes + indexBytes,
      liveBytes:
        messages === allMessages && file.kind === 'sorted'
          ? file.bytes + indexBytes
          : bytes + messages * (added + indexBytes / Math.max(1, allMessages)),
      liveMessages: messages,
      isScattered,
      steadyMs: performance.now() - changedAtMs,
    };
  }
}
