import { randomBytes } from 'node:crypto';
import { deflateSync, zstdCompressSync } from 'node:zlib';
import * as fc from 'fast-check';
import lz4 from 'lz4js';
import { describe, expect, test } from 'vitest';
import { decompressBody } from './compression.ts';

const TEXT = Buffer.from('compressible, grüße '.repeat(5000));
const toLz4 = (bytes) => Buffer.from(lz4.compress(bytes));

describe.each([
  ['zlib from an older client', 0x001, deflateSync],
  ['LZ4', 0x101, toLz4],
  ['zstd', 0x201, zstdCompressSync],
  ['zlib', 0x301, deflateSync],
])('%s', (_, flag, compress) => {
  test('is decompressed up to the limit, and no further', () => {
    for (const body of [TEXT, randomBytes(1000), Buffer.alloc(5 * 2 ** 20, TEXT)]) {
      const compressed = compress(body);

      expect(decompressBody(compressed, flag, body.length)?.equals(body)).toBe(true);
      expect(decompressBody(compressed, flag, body.length - 1)).toBeUndefined();
    }
  });

  test('is not given in part when it is cut short', () => {
    const compressed = compress(TEXT);

    for (let length = 0; length < compressed.length; length++)
      expect(
        decompressBody(compressed.subarray(0, length), flag, 2 ** 20),
        `${length} bytes`,
      ).toBeUndefined();
  });
});

test('an LZ4 frame with any bytes changed stays within the limit', async () => {
  const changes = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 4 });
  const frame = toLz4(TEXT);
  await fc.assert(
    fc.property(changes, (edits) => {
      const changed = Buffer.from(frame);
      for (const [at, byte] of edits) changed[at % changed.length] = byte;

      expect(decompressBody(changed, 0x101, TEXT.length)?.length ?? 0).toBeLessThanOrEqual(TEXT.length);
    }),
    { seed: 1, numRuns: 500 },
  );
});

test('a body that is not flagged is left as it is, and one of an unknown kind is not decompressed', () => {
  expect(decompressBody(TEXT, 0x100, 1)).toEqual(TEXT);
  expect(decompressBody(deflateSync(TEXT), 0x701, 2 ** 20)).toBeUndefined();
});
