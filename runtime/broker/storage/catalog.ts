import { rename, rm, truncate, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Skip } from '../model/log-history.ts';
import type { LogRange } from '../model/shard-state.ts';
import { exists, syncFolder } from './durable-file.ts';
import { FileWriter } from './file-writer.ts';
import type { Log } from './log.ts';
import {
  HEADER_BYTES,
  coverUpTo,
  fileName,
  hasRecords,
  isGap,
  missingFile,
  segmentFile,
} from './log-files.ts';
import type { LogFile } from './log-files.ts';
import type { OpenFiles } from './open-files.ts';
import type { Readable } from './recovery.ts';

/**
 * Knows which file has each part of the log that is applied, and replaces the files before the log's start. Their names
 * are the only record of that, so a crash at any step leaves either the old files or the new one.
 */
export class Catalog {
  /** The segment that is being applied. It has no end yet. */
  open: LogFile;
  /** This rises whenever files are replaced or deleted. */
  replacements = 0;
  readonly #folder: string;
  readonly #handles: OpenFiles;
  readonly #log: Log;
  #files: readonly LogFile[] = [];
  #gaps: readonly LogFile[] = [];
  #releasedBytes = 0;
  #generation: number;

  /** `released` covers the log up to its start. */
  constructor(folder: string, handles: OpenFiles, log: Log, released: readonly LogFile[]) {
    this.#folder = folder;
    this.#handles = handles;
    this.#log = log;
    this.#generation = released.reduce((last, { generation }) => Math.max(last, generation), 0);
    this.open = segmentFile(log.start, Infinity);
    this.#setFiles(released);
  }

  /** These cover the log up to the open segment. The array is replaced and never changed, so a read can keep using it. */
  get files(): readonly LogFile[] {
    return this.#files;
  }

  get gaps(): readonly LogFile[] {
    return this.#gaps;
  }

  /** The size of the files before the log's start. */
  get releasedBytes(): number {
    return this.#releasedBytes;
  }

  fileAt(offset: number): LogFile {
    return this.#files[this.indexAt(offset)] ?? this.open;
  }

  /** Returns the place in `files` of the one that covers an offset, or their count if the open segment does. */
  indexAt(offset: number): number {
    let low = 0;
    for (let high = this.#files.length; low < high;) {
      const middle = (low + high) >> 1;
      if (this.#files[middle]!.end <= offset) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  has(file: LogFile): boolean {
    return this.fileAt(file.start) === file;
  }

  /** Tells whether an index of this range is of a file that exists. */
  isIndexed({ start, end, generation }: LogRange & { readonly generation: number }): boolean {
    if (start >= this.#log.start) return generation === 0 && end <= this.#log.end;
    const file = this.fileAt(start);
    return file.start === start && file.end === end && file.generation === generation && !isGap(file);
  }

  isInLog({ start }: LogFile): boolean {
    return start >= this.#log.start;
  }

  pathOf(file: Omit<LogFile, 'bytes'>): string {
    return join(this.#folder, fileName(file));
  }

  /** Reads by positions in a file, without checking anything. */
  async read(
    file: LogFile,
    from: number,
    to: number,
    into: Buffer = Buffer.allocUnsafe(to - from),
  ): Promise<Buffer> {
    if (this.isInLog(file)) return this.#log.read(file.start + from, file.start + to, into);
    await this.#handles.read(this.pathOf(file), into, HEADER_BYTES + from);
    return into;
  }

  /** Reads a `log` file by log offsets, and a sorted one by positions. */
  sourceOf(file: LogFile): Readable {
    const base = file.kind === 'log' ? file.start : 0;
    return { read: (from, to) => this.read(file, from - base, to - base) };
  }

  /** Writes sound bytes over damaged ones, in a file before the log's start. */
  patch(file: LogFile, position: number, bytes: Buffer): Promise<boolean> {
    return this.#log.changeFiles(async () => {
      if (!this.has(file)) return false;
      const handle = await this.#handles.get(this.pathOf(file));
      await handle.write(bytes, 0, bytes.length, HEADER_BYTES + position);
      await handle.datasync();
      return true;
    });
  }

  /** Makes a gap of a file that someone has deleted, unless the state needs it. Tells whether it did. */
  noticeDeleted(file: LogFile): Promise<boolean> {
    return this.#log.changeFiles(async () => {
      const { snapshotStarts, durableEnd } = this.#log;
      const isNeeded =
        this.isInLog(file) && !snapshotStarts.some((start) => start >= file.end && start < durableEnd);
      if (isNeeded || !hasRecords(file) || (await exists(this.pathOf(file)))) return false;
      return this.#swap([file], [missingFile(file.start, file.end)]);
    });
  }

  /** Ends the open segment where the next begins, and returns its file. */
  seal(end: number): LogFile {
    const sealed = segmentFile(this.open.start, end);
    this.open = segmentFile(end, Infinity);
    this.#setFiles([...this.#files, sealed]);
    return sealed;
  }

  /** Makes the segment at `offset` the open one, for a state that is taken from there. */
  rewind(offset: number): void {
    const starts = this.#log.segmentStarts.filter((start) => start < offset);
    const released = coverUpTo(
      this.#log.start,
      this.#files.filter((file) => !this.isInLog(file) && file.kind !== 'missing'),
    );
    this.open = segmentFile(offset, Infinity);
    this.#setFiles([...released, ...starts.map((start, at) => segmentFile(start, starts[at + 1] ?? offset))]);
  }

  createFile({ start, end }: LogRange): Promise<FileWriter> {
    return FileWriter.create(this.pathOf({ kind: 'sorted', start, end, generation: ++this.#generation }));
  }

  /** Puts a new file in the place of consecutive files. It does nothing if any of them has gone meanwhile. `onPlaced` is called before anyone can read the file. */
  replace(
    old: readonly LogFile[],
    kind: 'log' | 'sorted',
    writer: FileWriter,
    onPlaced: (made: LogFile) => void,
  ): Promise<void> {
    return this.#log.changeFiles(async () => {
      if (!old.every((file) => this.has(file))) return;
      const made =
        kind === 'log'
          ? segmentFile(old[0]!.start, old.at(-1)!.end)
          : this.#cover(kind, old, HEADER_BYTES + writer.position);
      await writer.rename(this.pathOf(made));
      // A segment that was deleted may still be open under this name.
      this.#handles.forget(this.pathOf(made));
      await syncFolder(this.#folder);
      const isInPlace = this.#swap(old, [made]);
      if (isInPlace) onPlaced(made);
      await this.#remove(isInPlace ? old : [made]);
    });
  }

  /** Deletes a file with nothing live. It becomes the marker of its range, so this takes no free space. */
  discard(dead: LogFile): Promise<void> {
    return this.#log.changeFiles(async () => {
      if (!this.has(dead)) return;
      const at = this.indexAt(dead.start);
      const old = this.#files
        .slice(Math.max(0, at - 1), at + 2)
        .filter((file) => file === dead || file.kind === 'empty');
      const made = this.#cover('empty', old, 0);
      this.#swap(old, [made]);
      if (dead.kind === 'missing') await writeFile(this.pathOf(made), '');
      else await rename(this.pathOf(dead), this.pathOf(made));
      await syncFolder(this.#folder);
      await truncate(this.pathOf(made));
      await this.#remove(old);
    });
  }

  /** Deletes the files that end by `offset` and leaves no marker, which is how release 0.1 expects to find a volume. */
  dropBefore(offset: number): Promise<void> {
    return this.#log.changeFiles(async () => {
      const old = this.#files.slice(0, this.indexAt(offset));
      if (old.length > 0 && this.#swap(old, coverUpTo(old.at(-1)!.end, []))) await this.#remove(old);
    });
  }

  /** Makes the log begin anew. The files from `skip.keptEnd` on are deleted after `prepared`, and leave a gap. */
  restartLog(skip: Skip, prepared: Promise<unknown>): void {
    const at = this.indexAt(skip.keptEnd);
    const older = this.#files.slice(at).filter((file) => !this.isInLog(file));
    const keptEnd = this.#files[at - 1]?.end ?? 0;
    this.#log.restart({ ...skip, keptEnd }, prepared, () => this.#remove(older));
    this.replacements++;
    this.open = segmentFile(skip.start, Infinity);
    this.#setFiles(coverUpTo(skip.start, this.#files.slice(0, at)));
  }

  /** Divides a gap at an offset, and returns the part before it. */
  splitGap(gap: LogFile, end: number): LogFile {
    if (end >= gap.end || !this.has(gap)) return gap;
    const first = { ...gap, end };
    this.#setFiles(this.#files.toSpliced(this.indexAt(gap.start), 1, first, { ...gap, start: end }));
    return first;
  }

  #cover(kind: LogFile['kind'], old: readonly LogFile[], bytes: number): LogFile {
    return { kind, start: old[0]!.start, end: old.at(-1)!.end, generation: ++this.#generation, bytes };
  }

  /** Returns false if the catalog has been cleared or rewound since `old` was taken from it. */
  #swap(old: readonly LogFile[], made: readonly LogFile[]): boolean {
    if (!old.every((file) => this.has(file))) return false;
    this.replacements++;
    this.#log.release(old.at(-1)!.end);
    this.#setFiles(this.#files.toSpliced(this.indexAt(old[0]!.start), old.length, ...made));
    return true;
  }

  async #remove(files: readonly LogFile[]): Promise<void> {
    for (const file of files.filter(({ kind }) => kind !== 'missing')) {
      await rm(this.pathOf(file), { force: true });
      this.#handles.forget(this.pathOf(file));
    }
    await syncFolder(this.#folder);
  }

  #setFiles(files: readonly LogFile[]): void {
    this.#files = files;
    this.#gaps = files.filter(isGap);
    this.#releasedBytes = files.reduce((sum, file) => sum + (this.isInLog(file) ? 0 : file.bytes), 0);
  }
}
