// The operator and each member keep a copy of the history. Any one may lack some points, so all are asked.
import {
  HISTORY_PAGE_ENTRIES,
  type HistoryCommand,
  HistoryEntry,
  Kept,
  Span,
} from '../../runtime/control/history.ts';

export interface Keeper {
  command(command: HistoryCommand): Promise<unknown>;
}

export interface Copy {
  readonly keeper: Keeper;
  /** These are the spans that the keeper has, keyed by their ends. */
  readonly spans: ReadonlyMap<number, Span>;
}

export async function listCopy(keeper: Keeper): Promise<Copy> {
  const spans = Span.array().parse(await keeper.command({ name: 'listHistory' }));
  return { keeper, spans: new Map(spans.map((span) => [span.toMs, span])) };
}

/** Returns the spans that any copy has, the oldest first. */
export function spansOf(copies: readonly Copy[]): Span[] {
  return [...new Map(copies.flatMap(({ spans }) => [...spans])).values()].sort((a, b) => a.toMs - b.toMs);
}

export function toPages(spans: readonly Span[]): Span[][] {
  return [...Map.groupBy(spans, (_, at) => Math.floor(at / HISTORY_PAGE_ENTRIES)).values()];
}

/** Reads each entry of a page from the first copy that has it. `failed` is told of a keeper that does not answer. */
export async function readPage(
  copies: readonly Copy[],
  page: readonly Span[],
  failed: (copy: Copy, error: unknown) => void,
): Promise<HistoryEntry[]> {
  const found = new Map<number, HistoryEntry>();
  for (const copy of copies) {
    const times = page.map(({ toMs }) => toMs).filter((toMs) => copy.spans.has(toMs) && !found.has(toMs));
    if (times.length === 0) continue;
    try {
      const entries = HistoryEntry.array().parse(await copy.keeper.command({ name: 'readHistory', times }));
      for (const entry of entries) found.set(entry.toMs, entry);
    } catch (error) {
      failed(copy, error);
    }
  }
  return page.flatMap(({ toMs }) => found.get(toMs) ?? []);
}

/**
 * Gives each keeper the entries that only others have, the latest first. It resolves to whether every keeper answered.
 * One that does not is left out from then on, so that it cannot keep the history from the rest.
 */
export async function refill(keepers: readonly Keeper[], now: () => number): Promise<boolean> {
  const listed = await Promise.allSettled(keepers.map(listCopy));
  const sources = new Set(listed.flatMap((it) => (it.status === 'fulfilled' ? it.value : [])));
  const full = new Set<Copy>();
  const lacks = (copy: Copy, { toMs }: Span): boolean => !full.has(copy) && !copy.spans.has(toMs);
  const isWanted = (span: Span): boolean => sources.values().some((copy) => lacks(copy, span));
  for (const page of toPages(
    spansOf([...sources])
      .filter(isWanted)
      .reverse(),
  )) {
    const read = await readPage([...sources], page.filter(isWanted), (copy) => sources.delete(copy));
    for (const copy of sources) {
      const entries = read.filter((entry) => lacks(copy, entry));
      if (entries.length === 0) continue;
      try {
        const kept = Kept.parse(await copy.keeper.command({ name: 'keepHistory', entries, nowMs: now() }));
        if (kept.isFull) full.add(copy);
      } catch {
        sources.delete(copy);
      }
    }
  }
  return sources.size === keepers.length;
}
