import type { RepairKind } from '../../control/report.ts';
import { VOLUME_FORMAT } from '../model/shard-state.ts';
import type { AcknowledgedState, LogRange } from '../model/shard-state.ts';
import { hasRecords, isGap } from '../storage/log-files.ts';
import type { LogFile } from '../storage/log-files.ts';
import { NO_ROOM } from '../storage/volume.ts';
import type { Volume } from '../storage/volume.ts';
import { Chore } from './chore.ts';
import { describeRange } from './gaps.ts';
import type { Gaps, Miss } from './gaps.ts';
import type { LiveParts } from './live-records.ts';
import type { Page, PageRequest } from './pages.ts';
import { replaceFiles } from './replace-files.ts';

/** To ask for a missing file again costs one message, but to ask for an incomplete one costs a copy of it. */
const RETRY_MS = { first: 1000, missing: 10_000, noRoom: 10_000, incomplete: 300_000 };
/** A range that no member has is reported for this long, in which someone may restore its file. */
const LOST_FOR_MS = 24 * 3_600_000;
/** A peer's copy may have this much that is dead here. With more, the peer is left to free it first. */
const MAX_GROWTH_BYTES = 128 * 1024 * 1024;

export type PageSource = (request: PageRequest) => Promise<Page>;

/** A copy is `interrupted` when a file or a link has changed, and `lacking` when the source does not have it all. */
type Outcome = 'copied' | 'interrupted' | 'lacking';

type Tries = Pick<Miss, 'tries' | 'lastAtMs'>;

interface Parts extends LiveParts {
  readonly gaps: Gaps;
  readonly volume: Volume;
  readonly reclaimer: { readonly isRunning: boolean };
  readonly state: () => AcknowledgedState;
  readonly listener: { repaired(kind: RepairKind, message: string): void };
  /** Called after each file that has been written. */
  readonly onWritten: () => Promise<void>;
}

/** Copies from the peers, a file at a time, the messages before the log's start that this member lacks. */
export class Backfiller extends Chore {
  /** Returns the peers whose logs agree with this one. */
  peers = (): PageSource[] => [];
  readonly #parts: Parts;
  /** The last copies found no room, the last of them at this time. None of them had more than `freeBytes`. */
  #shortage: (Tries & { readonly freeBytes: number }) | undefined;

  constructor(parts: Parts) {
    super();
    this.#parts = parts;
    parts.repairs.askForFile = (file) => parts.gaps.askFor(file);
  }

  get lacksRoom(): boolean {
    return this.#shortage !== undefined;
  }

  protected async runSteps(): Promise<void> {
    const { gaps, log, state, onWritten } = this.#parts;
    if (this.#awaitsRoom()) return;
    // Timers wait until a range is filled or known to be lost, and one try that reaches all the replicas settles that.
    const isDue = (range: LogRange, mostMs: number): boolean =>
      (this.#reachesAll() && !gaps.isLost(range)) ||
      isRetryDue(gaps.missOf(range), mostMs, performance.now());
    while (!this.isClosed && !log.isRestarting && (log.skippedFrom || state().format >= VOLUME_FORMAT)) {
      const gap = gaps.missing.find((range) => isDue(range, RETRY_MS.missing));
      const incomplete = gaps.incomplete.find((range) => isDue(range, RETRY_MS.incomplete));
      if (!(gap ? await this.#fill(gap) : incomplete && (await this.#complete(incomplete)))) return;
      await onWritten();
    }
  }

  /** Tells whether it has got any further. */
  async #fill(whole: LogFile): Promise<boolean> {
    const { catalog, gaps, log, listener } = this.#parts;
    const peers = this.peers();
    const wasComplete = this.#reachesAll();
    const isRepair = !log.skippedFrom;
    let [gap, isLost] = [whole, false];
    for (const peer of peers) {
      const first = await peer({ start: gap.start, end: gap.end, takesSegment: true });
      if (first.outcome === 'changed' || !catalog.has(gap)) return false;
      gap = catalog.splitGap(gap, first.end);
      isLost ||= first.outcome === 'lost';
      if (first.outcome === 'missing' || first.outcome === 'lost') continue;
      if (!(await this.#copyInto(gap, peer, first))) return false;
      if (isRepair && hasRecords(catalog.fileAt(gap.start)))
        listener.repaired(
          'range',
          `the messages ${describeRange(gap)} were missing, and are copied from a peer`,
        );
      return true;
    }
    if (peers.length === 0 && !wasComplete) return false;
    gaps.noteMiss(gap, isLost || (wasComplete && this.#reachesAll()));
    if (this.#isGivenUp(gap)) await catalog.discard(gap);
    return true;
  }

  async #complete(range: LogRange): Promise<boolean> {
    const { catalog, gaps, listener, reclaimer } = this.#parts;
    const file = catalog.fileAt(range.start);
    const peers = this.peers();
    const wasComplete = this.#reachesAll();
    // A rewrite marks its range before it puts its file in place.
    if (catalog.isInLog(file) && reclaimer.isRunning) return false;
    // The file has been dropped since, or was never put in place.
    if (catalog.isInLog(file) || isGap(file)) return gaps.markWhole(range, file.end).then(() => true);
    for (const peer of peers) {
      const outcome = await this.#copy(file, peer, await peer({ start: file.start, end: file.end }));
      if (outcome === 'interrupted') return false;
      if (outcome === 'lacking') continue;
      await gaps.markWhole(range, file.end);
      listener.repaired(
        'range',
        `some messages ${describeRange(file)} were missing, and a peer's copy takes their place`,
      );
      return true;
    }
    if (peers.length === 0 && !wasComplete) return false;
    gaps.noteMiss(range, wasComplete && this.#reachesAll());
    if (this.#isGivenUp(range)) await gaps.markWhole(range, range.end);
    return true;
  }

  /** Only a sorted file can do without a record, so a segment that lacks one is copied again as that. */
  async #copyInto(gap: LogFile, peer: PageSource, first: Page): Promise<boolean> {
    const outcome = await this.#copy(gap, peer, first);
    if (outcome !== 'lacking') return outcome === 'copied';
    return (await this.#copy(gap, peer, await peer({ start: gap.start, end: gap.end }))) === 'copied';
  }

  /** An incomplete copy is better than a gap, but it does not take the place of a file. */
  async #copy(file: LogFile, peer: PageSource, first: Page): Promise<Outcome> {
    const { gaps, log, volume } = this.#parts;
    const { generation } = log;
    let outcome: Outcome = 'copied';
    let [isWhole, bytes] = [true, 0];
    const mustBeWhole = !isGap(file) || first.isSegment === true;
    const mostBytes = isGap(file) ? Infinity : file.bytes + MAX_GROWTH_BYTES;
    const isClosed = (): boolean => this.isClosed;
    async function* batches(): AsyncGenerator<Buffer> {
      for await (const page of pagesOf(peer, file, first)) {
        bytes += page.frames.length;
        isWhole &&= page.outcome === 'whole';
        if (page.outcome === 'changed' || isClosed()) return void (outcome = 'interrupted');
        if ((mustBeWhole && !isWhole) || bytes > mostBytes) return void (outcome = 'lacking');
        await log.makeRoom();
        if (page.frames.length > 0) yield page.frames;
      }
    }
    const mayReplace = async (): Promise<boolean> => {
      if (outcome !== 'copied' || generation !== log.generation) return false;
      if (!isWhole) await gaps.markIncomplete(file);
      return true;
    };
    const write = (): Promise<boolean> => {
      [isWhole, bytes] = [true, 0];
      return replaceFiles(this.#parts, [file], {
        kind: first.isSegment ? 'log' : 'sorted',
        batches: batches(),
        mayReplace,
      });
    };
    const isPlaced = await volume.ifRoom(write);
    this.#noteRoom(isPlaced !== NO_ROOM);
    if (outcome !== 'copied') return outcome;
    return isPlaced === true ? 'copied' : 'interrupted';
  }

  #noteRoom(wasEnough: boolean): void {
    const { tries = 0, freeBytes = 0 } = this.#shortage ?? {};
    const mostBytes = Math.max(freeBytes, this.#parts.volume.freeBytes);
    this.#shortage = wasEnough
      ? undefined
      : { tries: tries + 1, lastAtMs: performance.now(), freeBytes: mostBytes };
  }

  /** A copy that fails for room has taken all of it for a moment, and has cost the peer a read. */
  #awaitsRoom(): boolean {
    const shortage = this.#shortage;
    if (!shortage || this.#parts.volume.freeBytes > shortage.freeBytes) return false;
    return !isRetryDue(shortage, RETRY_MS.noRoom, performance.now());
  }

  #reachesAll(): boolean {
    return this.#parts.repairs.copies?.isComplete === true;
  }

  #isGivenUp(range: LogRange): boolean {
    const { isLost, tries, firstAtMs, lastAtMs } = this.#parts.gaps.missOf(range)!;
    if (isLost && tries === 1)
      this.#parts.listener.repaired('loss', `no replica has all the messages ${describeRange(range)}`);
    return isLost && lastAtMs - firstAtMs >= LOST_FOR_MS;
  }
}

function isRetryDue(miss: Tries | undefined, mostMs: number, nowMs: number): boolean {
  return !miss || nowMs - miss.lastAtMs >= Math.min(mostMs, RETRY_MS.first * 2 ** (miss.tries - 1));
}

/** Yields the pages of a range, from as many of the peer's files as it takes. The next is asked for while one is written. */
async function* pagesOf(peer: PageSource, range: LogRange, first: Page): AsyncGenerator<Page> {
  for (let page = first, { start } = range; ;) {
    const { cursor } = page;
    if (!cursor) start = page.end;
    const next =
      start < range.end && page.outcome !== 'changed'
        ? peer({ start, end: range.end, cursor, takesSegment: first.isSegment })
        : undefined;
    try {
      yield page;
    } finally {
      await next;
    }
    if (!next) return;
    page = await next;
  }
}
