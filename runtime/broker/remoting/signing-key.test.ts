import { createHmac } from 'node:crypto';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { isSameSignature, SigningKey } from './signing-key.ts';

test("it agrees with Node's HMAC for keys and messages of any length", async () => {
  const text = fc.string({ unit: 'grapheme', maxLength: 100, size: 'max' });
  const body = fc.nat(140_000).map((length) => Buffer.alloc(length, String(length)));
  await fc.assert(
    fc.property(text, text, body, (secret, head, bytes) => {
      const expected = createHmac('sha1', secret).update(head).update(bytes).digest('base64');
      expect(new SigningKey(secret).sign(head, bytes, 'base64')).toBe(expected);
    }),
    { seed: 1, numRuns: 300 },
  );
});

test.each(['', 'abc', 'abcde', 'abcD', 'abcd\0'])('%j is not the signature abcd', (given) => {
  expect([isSameSignature(given, 'abcd'), isSameSignature('abcd', 'abcd')]).toEqual([false, true]);
});
