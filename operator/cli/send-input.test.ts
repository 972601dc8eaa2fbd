import { Readable } from 'node:stream';
import { inflateSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { readDrafts } from './send-input.ts';

const MIB = 2 ** 20;
const facts = {
  shard: 's',
  queueId: 1,
  queueOffset: 2,
  storedAt: 't',
  reconsumeTimes: 0,
  properties: { TAGS: 'a' },
};
const printed = JSON.stringify({ ...facts, body: 'größe' });

const utf16 = (text: string) => Buffer.from(`\ufeff${text}`, 'utf16le');

/** Returns each draft's body, with a + for a copy, and then the error if there is one. */
async function read(text: string | Buffer, options = {}, chunkBytes = 65_536) {
  const bytes = Buffer.from(text);
  const chunks = Array.from({ length: Math.ceil(bytes.length / chunkBytes) }, (_, at) =>
    bytes.subarray(at * chunkBytes, (at + 1) * chunkBytes),
  );
  const seen = [];
  try {
    for await (const drafts of readDrafts(Readable.from(chunks), options))
      for (const draft of drafts)
        seen.push(('properties' in draft ? '+' : '') + Buffer.from(draft.bodyBase64, 'base64').toString());
  } catch (error) {
    seen.push(error.message);
  }
  return seen;
}

test.each([
  ['printed messages', `\ufeff${printed}\r\n\r\n${printed}`, {}, ['+größe', '+größe']],
  ['printed messages after an empty line', `\n${printed}\n`, { lines: true }, ['+größe']],
  ['printed messages as bodies', `${printed}\n`, { raw: true, lines: true }, [printed]],
  [
    'JSON bodies that have a field named body',
    '{"body":"a","properties":{}}\n',
    { lines: true },
    ['{"body":"a","properties":{}}'],
  ],
  ['the same as messages', '{"body":"a"}\n', { messages: true }, ['+a']],
  ['one body with all its bytes', `\ufeffa\r\n\n${printed}\n`, {}, [`\ufeffa\r\n\n${printed}\n`]],
  ['a BOM only at the start', '\ufeffa\r\n\ufeffb', { lines: true }, ['a', '\ufeffb']],
  [
    'a line that is cut short',
    `${printed}\n\n${printed.slice(0, 20)}`,
    {},
    ['+größe', expect.stringMatching(/^line 3: /)],
  ],
  [
    'a separator in a property',
    '{"body":"","properties":{"a":"\\u0002"}}',
    { messages: true },
    [expect.stringMatching(/^line 1: .*bytes 1 and 2/)],
  ],
  ['printed messages in UTF-16', utf16(`${printed}\r\n${printed}\r\n`), {}, ['+größe', '+größe']],
  ['lines in UTF-16', utf16('a\r\n\u010a😀\r\n'), { lines: true }, ['a', '\u010a😀']],
  ['lines in big-endian UTF-16', utf16('a\nb').swap16(), { lines: true }, ['a', 'b']],
  ['the bytes of one body in UTF-16', utf16('a\r\nb'), {}, [String(utf16('a\r\nb'))]],
  ['raw bytes in UTF-16', utf16(printed), { raw: true }, [String(utf16(printed))]],
  [
    'lines in UTF-16 that is cut short',
    utf16('a\nb').subarray(0, -1),
    { lines: true },
    ['a', expect.stringContaining('not valid UTF-16')],
  ],
  ['bad Base64', '{"bodyBase64":"!"}', { messages: true }, [expect.stringMatching(/^line 1: .*bodyBase64/)]],
])('%s are read alike in any chunks', async (_, text, options, expected) => {
  for (const chunkBytes of [1, 7, 65_536]) expect(await read(text, options, chunkBytes)).toEqual(expected);
});

test('a body that is too large is refused, and no part of it is sent', async () => {
  const large = 'x'.repeat(5 * MIB);

  expect(await read(large)).toEqual(['a body is at most 4194304 bytes']);
  expect(await read(`a\n${large}\nb`, { lines: true })).toEqual([
    'a',
    expect.stringMatching(/^line 2: a body is at most/),
  ]);
});

test('a copy that fits only compressed is compressed again', async () => {
  const line = JSON.stringify({ ...facts, body: 'x'.repeat(5 * MIB) });

  const [[copy]] = await Array.fromAsync(readDrafts(Readable.from([Buffer.from(line)]), {}));

  expect([copy.systemFlag, inflateSync(Buffer.from(copy.bodyBase64, 'base64')).length]).toEqual([1, 5 * MIB]);
});
