import type { LogRange } from '../model/shard-state.ts';

/** Every file of the log's folder begins with a header of this size, which positions in it do not count. */
export const HEADER_BYTES = 12;

/**
 * A `log` file has every record of its range, and a `sorted` one the messages that were live when it was written. An
 * `empty` one says by its name alone that nothing is live there. For a `missing` range the folder has no file, and it
 * has yet to be copied from a peer.
 */
export type FileKind = 'log' | 'sorted' | 'empty' | 'missing';

export interface LogFile extends LogRange {
  readonly kind: FileKind;
  /** A file takes the place of those of lower generations that begin in its range. A `log` file's is 0. */
  readonly generation: number;
  readonly bytes: number;
}

const SEGMENT_NAME = /^(\d{20})\.log$/;
const RANGE_NAME = /^(\d{20})-(\d+)-(\d+)\.(sorted|empty)$/;

export function isGap({ kind }: LogFile): boolean {
  return kind === 'missing';
}

export function hasRecords({ kind }: LogFile): boolean {
  return kind === 'log' || kind === 'sorted';
}

export function segmentFile(start: number, end: number): LogFile {
  return { kind: 'log', start, end, generation: 0, bytes: HEADER_BYTES + end - start };
}

export function missingFile(start: number, end: number): LogFile {
  return { kind: 'missing', start, end, generation: 0, bytes: 0 };
}

/** Names begin with a log offset, so that they sort as the log does. */
export function segmentName(start: number): string {
  return `${pad(start)}.log`;
}

export function rangeName({ start, end, generation }: Omit<LogFile, 'bytes'>): string {
  return `${pad(start)}-${end}-${generation}`;
}

export function fileName(file: Omit<LogFile, 'bytes'>): string {
  return file.kind === 'log' ? segmentName(file.start) : `${rangeName(file)}.${file.kind}`;
}

export function parseFileName(name: string, bytes: number): LogFile | undefined {
  const [, start, end, generation, kind] = RANGE_NAME.exec(name) ?? SEGMENT_NAME.exec(name) ?? [];
  if (start === undefined) return undefined;
  if (!kind) return segmentFile(Number(start), Number(start) + Math.max(0, bytes - HEADER_BYTES));
  return {
    kind: kind as FileKind,
    start: Number(start),
    end: Number(end),
    generation: Number(generation),
    bytes,
  };
}

/** Tells apart the files that count, in order, from those whose replacement was made just before a crash. */
export function findCurrent(found: readonly LogFile[]): { current: LogFile[]; replaced: LogFile[] } {
  const current: LogFile[] = [];
  const replaced: LogFile[] = [];
  for (const file of found.toSorted((a, b) => a.start - b.start || b.generation - a.generation)) {
    const last = current.at(-1);
    const isCovered = last && last.generation > file.generation && file.start < last.end;
    (isCovered ? replaced : current).push(file);
  }
  return { current, replaced };
}

/** Returns files that cover the log up to `end` with no overlap, by adding `missing` ones. */
export function coverUpTo(end: number, files: readonly LogFile[]): LogFile[] {
  const missing = (start: number, upTo: number): LogFile[] =>
    start < upTo ? [missingFile(start, upTo)] : [];
  return [
    ...missing(0, files[0]?.start ?? end),
    ...files.flatMap((file, at) => {
      const next = files[at + 1]?.start ?? end;
      return [file.end > next ? { ...file, end: next } : file, ...missing(file.end, next)];
    }),
  ];
}

function pad(offset: number): string {
  return String(offset).padStart(20, '0');
}
