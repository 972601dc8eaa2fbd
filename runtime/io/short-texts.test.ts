import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { readText, writeText } from './short-texts.ts';

test('texts are written and read as UTF-8, whatever was read before', async () => {
  const text = fc.string({ unit: fc.constantFrom('a', 'é', 'Ã', '©', '世'), maxLength: 50 });
  await fc.assert(
    fc.property(text, (given) => {
      const bytes = Buffer.alloc(200);
      const length = writeText(bytes, given, 1);
      expect([bytes.toString('utf8', 1, 1 + length), readText(bytes, 1, 1 + length)]).toEqual([given, given]);
    }),
    { seed: 1, numRuns: 20_000 },
  );
});
