import { expect, test } from 'vitest';
import { encodeJsonHead, splitUsualResponse } from './response-heads.ts';

const WORKERS = ['Connection: keep-alive', 'Keep-Alive: timeout=5'];
const OWN = ['Connection: keep-alive', 'Keep-Alive: timeout=620'];
const headOf = (lines) => ['HTTP/1.1 200 OK', ...lines, '', ''].join('\r\n');

test.each([
  {
    given: ['Set-Cookie: a=1', 'Content-Length: 2', 'Set-Cookie: b=\xe9', ...WORKERS],
    sent: ['Set-Cookie: a=1', 'Content-Length: 2', 'Set-Cookie: b=\xe9', ...OWN],
  },
  { given: ['ETag: "1"', ...WORKERS, 'Content-Length: 2'], sent: ['ETag: "1"', 'Content-Length: 2', ...OWN] },
])("a usual head keeps its lines, and gets the real connection's timeout", ({ given, sent }) => {
  expect(splitUsualResponse(`${headOf(given)}{}`)).toEqual({ head: headOf(sent), body: '{}' });
});

test.each([
  ['no length', WORKERS],
  ['too small a length', ['Content-Length: 1', ...WORKERS]],
  ['too large a length', ['Content-Length: 3', ...WORKERS]],
  ['two lengths', ['Content-Length: 2', 'content-length: 2', ...WORKERS]],
  ['a length on each side', ['Content-Length: 2', ...WORKERS, 'Content-Length: 9']],
  ['chunks', ['Content-Length: 2', 'Transfer-Encoding: chunked', ...WORKERS]],
  ['a close', ['Content-Length: 2', 'Connection: close']],
  ['a bare line feed', ['Content-Length: 2', 'X-Name: a\nb', ...WORKERS]],
  ['a space in a name', ['Content-Length: 2', 'X Name: a', ...WORKERS]],
])('a head with %s is left to Node', (_, lines) => {
  expect(splitUsualResponse(`${headOf(lines)}{}`)).toBeUndefined();
});

test.each([204, 304])('a response of status %i is left to Node, which drops its body', (status) => {
  const text = `${headOf(['Content-Length: 2', ...WORKERS])}{}`.replace('200', status);

  expect(splitUsualResponse(text)).toBeUndefined();
});

test("a JSON response's head has the present date", () => {
  const dates = [0, 999, 1000].map((ms) => /Date: (.*)/.exec(encodeJsonHead(2, Date.UTC(2030, 0) + ms))[1]);

  expect(dates).toEqual(['00', '00', '01'].map((second) => `Tue, 01 Jan 2030 00:00:${second} GMT`));
});
