import type { AcknowledgedState, LogRange } from '../model/shard-state.ts';
import { VOLUME_FORMAT } from '../model/shard-state.ts';
import type { Catalog } from '../storage/catalog.ts';
import type { DiskIdentity } from '../storage/disk-identity.ts';
import type { LogFile } from '../storage/log-files.ts';
import { UnrepairedError } from '../storage/repairs.ts';

const MAX_INCOMPLETE_RANGES = 64;

/** The peers that were asked for a range did not have all of it. */
export interface Miss {
  /** Every replica has been asked. */
  readonly isLost: boolean;
  readonly tries: number;
  readonly firstAtMs: number;
  readonly lastAtMs: number;
}

interface Parts {
  readonly catalog: Catalog;
  readonly disk: DiskIdentity;
  readonly state: () => AcknowledgedState;
}

/** Knows the ranges before the log's start of which this member lacks some messages, or all. */
export class Gaps {
  readonly #parts: Parts;
  readonly #misses = new WeakMap<LogRange, Miss>();

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** A log of format 1 has no files before `keptFrom`, and needs none. */
  get missing(): readonly LogFile[] {
    const { catalog, state } = this.#parts;
    return catalog.gaps.filter(({ end }) => end > state().keptFrom);
  }

  get incomplete(): readonly LogRange[] {
    return this.#parts.disk.value.incomplete ?? [];
  }

  /** Tells whether some file is missing that a peer may have. Under a master of format 1, none can be asked for. */
  get hasFillable(): boolean {
    return this.#parts.state().format >= VOLUME_FORMAT && this.missing.some((gap) => !this.isLost(gap));
  }

  get hasUnasked(): boolean {
    return this.missing.some((gap) => !this.#misses.has(gap));
  }

  /** Describes the first range that the peers could not supply. */
  get fault(): UnrepairedError | undefined {
    const gap = [...this.missing, ...this.incomplete].find((range) => this.#misses.has(range));
    return gap && new UnrepairedError(`messages are missing ${describeRange(gap)}`, this.isLost(gap));
  }

  /** Returns a range that may yet be filled, so that a message which is absent cannot be called lost. */
  findOpen(): LogRange | undefined {
    if (this.#parts.catalog.gaps.length === 0 && this.incomplete.length === 0) return undefined;
    return [...this.missing, ...this.incomplete].find((range) => !this.isLost(range));
  }

  missOf(range: LogRange): Miss | undefined {
    return this.#misses.get(range);
  }

  isLost(range: LogRange): boolean {
    return this.#misses.get(range)?.isLost === true;
  }

  noteMiss(range: LogRange, isLost: boolean): void {
    const lastAtMs = performance.now();
    const before = this.#misses.get(range);
    const since = before && (before.isLost || !isLost) ? before : { tries: 0, firstAtMs: lastAtMs };
    this.#misses.set(range, {
      isLost: isLost || this.isLost(range),
      tries: since.tries + 1,
      firstAtMs: since.firstAtMs,
      lastAtMs,
    });
  }

  /** This must finish before a file with a message missing is put in place. */
  async markIncomplete({ start, end }: LogRange): Promise<void> {
    if (this.incomplete.some((range) => range.start <= start && range.end >= end)) return;
    const ranges = [...this.incomplete, { start, end }].sort((a, b) => a.start - b.start);
    const hull = { start: ranges[0]!.start, end: Math.max(...ranges.map((range) => range.end)) };
    await this.#parts.disk.save({ incomplete: ranges.length > MAX_INCOMPLETE_RANGES ? [hull] : ranges });
  }

  /** Marks a range as incomplete, and tells whether a peer may yet have all of it. */
  async askFor(range: LogRange): Promise<boolean> {
    await this.markIncomplete(range);
    return this.incomplete.some((it) => it.start < range.end && it.end > range.start && !this.isLost(it));
  }

  /** Notes that the first part of an incomplete range, up to `end`, needs no more copying. */
  markWhole(range: LogRange, end: number): Promise<void> {
    const rest = end < range.end ? [{ start: end, end: range.end }] : [];
    const incomplete = this.incomplete.flatMap((other) => (other === range ? rest : [other]));
    return this.#parts.disk.save({ incomplete: incomplete.length > 0 ? incomplete : undefined });
  }
}

export function describeRange({ start, end }: LogRange): string {
  return `between log offsets ${start} and ${end}`;
}
