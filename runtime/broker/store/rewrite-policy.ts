/** A file is rewritten once that frees a share of it, and nothing in it has died for a time. One that is dying will soon need no rewriting. */
const WORTH_REWRITING = [
  { share: 0.5, steadyMs: 2000 },
  { share: 0.1, steadyMs: 5000 },
  { share: 0.02, steadyMs: 60_000 },
];
const MIN_SHARE_WHEN_SHORT = 0.01;
/** A file with less than this share of a segment is merged with a neighbour that is rewritten. */
const SMALL_SHARE = 1 / 4;
/** This many small files in a row are merged for that reason alone. */
const MANY_SMALL_FILES = 8;
const MAX_MERGED_FILES = 64;
/** A file's index is in memory while the file is written. */
const MAX_MERGED_MESSAGES = 128 * 1024;
const STEADY_BEFORE_SORTING_MS = 2000;

/** This says how one file is used. Both sizes include the index. */
export interface FileUse {
  readonly bytes: number;
  /** The file would be about this large if it were rewritten. */
  readonly liveBytes: number;
  readonly liveMessages: number;
  /** A reader of one queue finds only a few of its messages in each place. */
  readonly isScattered: boolean;
  /** Nothing in the file has died for this long. */
  readonly steadyMs: number;
}

export interface Conditions {
  /** The volume is nearly full, so every gain counts. */
  readonly isShort: boolean;
  /** Little is being written to the log. */
  readonly isQuiet: boolean;
  readonly segmentBytes: number;
  readonly freeBytes: number;
}

/** Chooses consecutive files to rewrite as one. A file with no known use is left alone, and nothing is merged across it. */
export function planRewrite(
  files: readonly (FileUse | undefined)[],
  conditions: Conditions,
): { from: number; to: number } | undefined {
  const isSmall = (use: FileUse | undefined): boolean =>
    use !== undefined && use.liveBytes < conditions.segmentBytes * SMALL_SHARE;
  const fitting = files.map((use) => (use && use.liveBytes <= conditions.freeBytes ? use : undefined));
  const widen = (at: number): { from: number; to: number } => addNeighbours(fitting, at, conditions, isSmall);
  const gains = fitting.map((use) => (use && isWorthRewriting(use, conditions) ? shareFreed(use) : 0));
  const best = gains.reduce((most, gain) => Math.max(most, gain), 0);
  if (best > 0) return widen(gains.indexOf(best));
  if (conditions.isShort || !conditions.isQuiet) return undefined;
  const scattered = fitting.findIndex((use) => use?.isScattered && use.steadyMs >= STEADY_BEFORE_SORTING_MS);
  if (scattered >= 0) return widen(scattered);
  for (let at = 0; at < fitting.length; at++) {
    const run = isSmall(fitting[at]) ? widen(at) : undefined;
    if (run && fitting.slice(run.from, run.to).filter((use) => use!.bytes > 0).length >= MANY_SMALL_FILES)
      return run;
  }
  return undefined;
}

function shareFreed({ bytes, liveBytes }: FileUse): number {
  return bytes > 0 ? 1 - liveBytes / bytes : 0;
}

function isWorthRewriting(use: FileUse, { isShort }: Conditions): boolean {
  const freed = shareFreed(use);
  return isShort
    ? freed >= MIN_SHARE_WHEN_SHORT
    : WORTH_REWRITING.some(({ share, steadyMs }) => freed >= share && use.steadyMs >= steadyMs);
}

function addNeighbours(
  files: readonly (FileUse | undefined)[],
  at: number,
  { segmentBytes, freeBytes }: Conditions,
  isSmall: (use: FileUse | undefined) => boolean,
): { from: number; to: number } {
  let [from, to] = [at, at + 1];
  let { liveBytes, liveMessages } = files[at]!;
  const take = (use: FileUse | undefined): boolean => {
    if (!use || !isSmall(use) || to - from >= MAX_MERGED_FILES) return false;
    if (
      liveBytes + use.liveBytes > Math.min(segmentBytes, freeBytes) ||
      liveMessages + use.liveMessages > MAX_MERGED_MESSAGES
    )
      return false;
    liveBytes += use.liveBytes;
    liveMessages += use.liveMessages;
    return true;
  };
  while (take(files[from - 1])) from--;
  while (take(files[to])) to++;
  return { from, to };
}
