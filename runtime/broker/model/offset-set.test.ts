import { expect, test } from 'vitest';
import { countOffsets, hasOffset, joinOffsetSets, toOffsetSet } from './offset-set.ts';

test.each([0, 2 ** 40])('a set agrees with a list at every edge of its words, from %d on', (base) => {
  const [some, more] = [
    [0, 31, 32, 63],
    [1, 31, 64, 95, 130],
  ].map((list) => list.map((it) => base + it));
  const all = [...new Set([...some, ...more])];
  const set = JSON.parse(JSON.stringify(joinOffsetSets(toOffsetSet(some), toOffsetSet(more))));

  for (let from = base; from < base + 140; from++) {
    const later = all.filter((offset) => offset >= from);
    expect(hasOffset(set, from)).toBe(all.includes(from));
    expect(countOffsets(set, from, from + 33)).toBe(later.filter((offset) => offset < from + 33).length);
    expect(joinOffsetSets(set, {}, from)).toEqual(later.length > 0 ? toOffsetSet(later) : undefined);
  }
});
