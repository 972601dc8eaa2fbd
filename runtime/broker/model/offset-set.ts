/**
 * A set of queue offsets, as a sparse bitmap that is plain JSON. Each key stands for 32 offsets, so a set stays small
 * however its members are scattered among their neighbours.
 */
export type OffsetSet = Readonly<Record<number, number>>;

const WORD_BITS = 32;

export function hasOffset(set: OffsetSet | undefined, offset: number): boolean {
  return (((set?.[Math.floor(offset / WORD_BITS)] ?? 0) >>> (offset % WORD_BITS)) & 1) === 1;
}

export function toOffsetSet(offsets: readonly number[]): OffsetSet {
  const set: Record<number, number> = {};
  for (const offset of offsets) {
    const key = Math.floor(offset / WORD_BITS);
    set[key] = (set[key] ?? 0) | (1 << (offset % WORD_BITS));
  }
  return set;
}

/** Joins two sets, and leaves out the offsets before `from`. It returns undefined for an empty set. */
export function joinOffsetSets(a: OffsetSet = {}, b: OffsetSet = {}, from = 0): OffsetSet | undefined {
  const words = Object.keys({ ...a, ...b })
    .map(Number)
    .map((key) => [key, ((a[key] ?? 0) | (b[key] ?? 0)) & bitsFrom(key, from)] as const)
    .filter(([, word]) => word !== 0);
  return words.length > 0 ? Object.fromEntries(words) : undefined;
}

/** Counts the members from the offset `from` to before `end`. */
export function countOffsets(set: OffsetSet | undefined, from: number, end: number): number {
  let count = 0;
  for (const name in set) {
    const key = Number(name);
    for (let word = set[key]! & bitsFrom(key, from) & ~bitsFrom(key, end); word !== 0; word &= word - 1)
      count++;
  }
  return count;
}

/** Returns the bits of a word that stand for this offset and later ones. */
function bitsFrom(key: number, offset: number): number {
  const skipped = offset - key * WORD_BITS;
  return skipped >= WORD_BITS ? 0 : -1 << Math.max(0, skipped);
}
