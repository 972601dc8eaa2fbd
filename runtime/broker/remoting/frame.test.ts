import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { SEEDED, anyRequest } from '../../../test/support/any-request.ts';
import { Refusal } from '../model/failure.ts';
import { decodeCommand, encodeCommand } from './frame.ts';
import { decodeBatch } from './batch-body.ts';
import { readRequest } from './requests.ts';

const text = fc.string({ unit: 'grapheme' });
const bytes = fc.uint8Array().map((array) => Buffer.from(array));

function attempt(work) {
  try {
    return work();
  } catch (error) {
    return error;
  }
}

test('a command survives both encodings', async () => {
  const content = fc.record({
    code: fc.nat(30_000),
    remark: text.filter(Boolean),
    fields: fc.dictionary(fc.stringMatching(/^[a-zA-Z]{1,12}$/), text, { noNullPrototype: true }),
    body: bytes,
  });
  await fc.assert(
    fc.property(fc.boolean(), fc.integer(), content, (binary, opaque, given) => {
      expect(decodeCommand(encodeCommand(binary, opaque, 1, given))).toMatchObject({
        binary,
        opaque,
        ...given,
      });
    }),
  );
});

test('a frame with any bytes changed, or cut short, is a command or an error', async () => {
  const changes = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { maxLength: 4 });
  await fc.assert(
    fc.property(fc.boolean(), changes, fc.option(fc.nat(200)), (binary, edits, length) => {
      const frame = encodeCommand(binary, 1, 0, {
        code: 10,
        remark: 'why',
        fields: { topic: 'a', b: 'c' },
        body: Buffer.from('hi'),
      });
      for (const [at, byte] of edits) frame[at % frame.length] = byte;
      const cut = frame.subarray(0, length ?? frame.length);

      const outcome = attempt(() => decodeCommand(cut));

      expect(outcome instanceof Error || outcome.body.length < cut.length).toBe(true);
    }),
    { ...SEEDED, numRuns: 5000 },
  );
});

test('whatever a header and body hold, the request becomes an operation or a refusal', async () => {
  const shard = {
    shardName: 'broker',
    messageIdPrefix: '',
    addresses: new Map([['broker', '']]),
    settings: { autoCreateTopics: true },
  };
  await fc.assert(
    fc.property(anyRequest, (given) => {
      const outcome = attempt(() => readRequest(given, { bornHost: new Uint8Array(8), address: '' }, shard));

      expect(outcome instanceof Refusal || typeof outcome.type === 'string', String(outcome)).toBe(true);
    }),
    { ...SEEDED, numRuns: 5000 },
  );
});

test('any bytes are no batch, or messages that lie within them', async () => {
  const small = fc.array(fc.constantFrom(0, 0, 0, 0, 0, 0, 0, 1, 2, 255), { maxLength: 120, size: 'max' });
  await fc.assert(
    fc.property(small, (given) => {
      const entries = decodeBatch(Buffer.from(given), 10) ?? [];

      expect(entries.reduce((sum, { body }) => sum + 22 + body.length, 0)).toBeLessThanOrEqual(given.length);
    }),
    { ...SEEDED, numRuns: 5000 },
  );
});

test('a batch that is cut short anywhere is no batch', () => {
  const entry = Buffer.from([0, 0, 0, 25, ...Array(8).fill(0), 0, 0, 0, 7, 0, 0, 0, 2, 104, 105, 0, 1, 112]);

  expect(decodeBatch(entry, 10)).toEqual([
    { flag: 7, body: new TextEncoder().encode('hi'), properties: new TextEncoder().encode('p') },
  ]);
  for (let length = 0; length < entry.length; length++)
    expect(decodeBatch(entry.subarray(0, length), 10)).toBeUndefined();
});
