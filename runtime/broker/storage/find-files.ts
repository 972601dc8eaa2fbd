import { rm, truncate } from 'node:fs/promises';
import { join } from 'node:path';
import { VOLUME_FORMAT } from '../model/shard-state.ts';
import { listFiles, syncFolder } from './durable-file.ts';
import { UNFINISHED } from './file-writer.ts';
import { HEADER_BYTES, coverUpTo, fileName, findCurrent, parseFileName } from './log-files.ts';
import type { LogFile } from './log-files.ts';
import type { OpenFiles } from './open-files.ts';
import { findSoundRecord, readSound } from './recovery.ts';
import type { Readable } from './recovery.ts';
import { readFormat, writeFormat } from './segment-header.ts';
import type { FoundSegments } from './segments.ts';

export interface FoundFiles {
  readonly files: readonly LogFile[];
  /** These are the `log` files after the last file of any other kind. */
  readonly segments: FoundSegments;
  /** The segments that begin at these offsets were written by a master of format 1. */
  readonly format1Starts: ReadonlySet<number>;
}

/** Lists the log's folder, and finishes whatever replacement of files a crash has interrupted. */
export async function findFiles(
  folder: string,
  handles: OpenFiles,
  repaired: (message: string) => void,
): Promise<FoundFiles> {
  const sizes = [...(await listFiles(folder))];
  const { current, replaced } = findCurrent(
    sizes.flatMap(([name, bytes]) => parseFileName(name, bytes) ?? []),
  );
  const unfinished = sizes.map(([name]) => name).filter((name) => name.endsWith(UNFINISHED));
  const unused = endsInEmptySegment(current) ? current.splice(-1) : [];
  // A process that was killed may have left new names unflushed, and all that follows relies on them.
  await syncFolder(folder);
  const unwanted = [...unfinished, ...[...replaced, ...unused].map(fileName)];
  for (const name of unwanted) await rm(join(folder, name));
  if (unwanted.length > 0) await syncFolder(folder);
  for (const file of current)
    if (file.kind === 'empty' && file.bytes > 0) await truncate(join(folder, fileName(file)));

  const format1Starts = new Set<number>();
  const logFiles = current.filter(({ kind }) => kind === 'log');
  let format = logFiles.length < current.length ? VOLUME_FORMAT : 1;
  const damaged = [];
  for (const file of logFiles) {
    const found = await readFormat(handles, join(folder, fileName(file)));
    if (found === undefined) damaged.push(join(folder, fileName(file)));
    if (found === 1) format1Starts.add(file.start);
    format = Math.max(format, found ?? 1);
  }
  // A damaged header is simply written again, since the records have their own checksums.
  for (const path of damaged) {
    await writeFormat(handles, path, format);
    repaired(`the header of ${path} was damaged, and is written again`);
  }
  const starts = current
    .slice(current.findLastIndex(({ kind }) => kind !== 'log') + 1)
    .map(({ start }) => start);
  const files = current.map((file) => (file.kind === 'empty' ? { ...file, bytes: 0 } : file));
  return { files, segments: { starts, end: current.at(-1)?.end ?? 0, format }, format1Starts };
}

/** A crash can leave a segment with no record. The log may then go on with one that does not begin a segment. */
function endsInEmptySegment(files: readonly LogFile[]): boolean {
  const [before, last] = [files.at(-2), files.at(-1)];
  return before?.kind === 'log' && last?.kind === 'log' && last.end === before.end;
}

/** Returns where the files up to `offset` go on without a break. */
export function findUnbrokenStart(files: readonly LogFile[], offset: number): number {
  return (
    files.findLast(({ start }, at) => start <= offset && (files[at - 1]?.end ?? start) < start)?.start ?? 0
  );
}

/** Covers the log up to its start. A file that a gap follows may be cut short, so it ends with its last sound record. */
export async function coverReleased(
  folder: string,
  handles: OpenFiles,
  files: readonly LogFile[],
  start: number,
): Promise<LogFile[]> {
  const released = [];
  for (const [at, file] of files.entries()) {
    if (file.start >= start) break;
    const read = async (from: number, to: number): Promise<Buffer> => {
      const bytes = Buffer.allocUnsafe(to - from);
      await handles.read(join(folder, fileName(file)), bytes, HEADER_BYTES + from - file.start);
      return bytes;
    };
    const isBeforeGap = file.kind === 'log' && file.end < (files[at + 1]?.start ?? start);
    const end = isBeforeGap ? await findSoundEnd({ read }, file) : file.end;
    if (end > file.start) released.push({ ...file, end });
    else await rm(join(folder, fileName(file)));
  }
  return coverUpTo(start, released);
}

async function findSoundEnd(source: Readable, { start, end }: LogFile): Promise<number> {
  let soundEnd = start;
  for (let from = start; from < end;) {
    const { length } = await readSound(source, from, end);
    if (length > 0) soundEnd = from += length;
    else from = await findSoundRecord(source, from + 1, end);
  }
  return soundEnd;
}
