import type { Extent } from '../model/record.ts';

/** Returns the first extents that fit the limit. The very first is taken whatever its size. */
export function takeUpTo<Sized extends Extent>(extents: readonly Sized[], maxBytes: number): Sized[] {
  let total = 0;
  return extents.filter((extent, at) => (total += extent.size) <= maxBytes || at === 0);
}
