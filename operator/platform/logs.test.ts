import { Readable } from 'node:stream';
import { expect, test } from 'vitest';
import { LineBuffer, splitLines } from './logs.ts';

test.each([
  { chunks: ['a\nb', 'c\r', '\n\nd'], lines: ['a', 'bc', '', 'd'] },
  { chunks: ['12345\n'], lines: ['12345'] },
  { chunks: ['1234', '5678', '9\nnext\n'], lines: ['12345 [4 characters left out]', 'next'] },
])('$chunks are split into $lines', async ({ chunks, lines }) => {
  expect(await Array.fromAsync(splitLines(Readable.from(chunks), 5))).toEqual(lines);
});

test('a buffer drops its oldest lines at its count, and at its size', () => {
  const [few, large] = [new LineBuffer(2), new LineBuffer()];

  for (const text of ['a', 'b', 'c']) few.add({ member: 'm', timeMs: 0, text });
  for (let count = 0; count < 20; count++) large.add({ member: 'm', timeMs: 0, text: 'x'.repeat(2 ** 20) });

  expect([...few.values()].map(({ text }) => text)).toEqual(['b', 'c']);
  expect([large.start, large.end]).toEqual([4, 20]);
});
