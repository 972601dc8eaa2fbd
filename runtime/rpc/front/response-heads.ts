// Node checks and joins a response's headers one by one, which takes a tenth of a small call. The two usual heads are
// written here as text, for a connection that stays open.
import type { ServerResponse } from 'node:http';
import { KEEP_ALIVE_TIMEOUT_MS } from '../model/limits.ts';

export const KEEP_ALIVE_HINT = `timeout=${KEEP_ALIVE_TIMEOUT_MS / 1000}`;
const HEAD_END = `Connection: keep-alive\r\nKeep-Alive: ${KEEP_ALIVE_HINT}\r\n\r\n`;

const PLAIN_HEADERS = String.raw`(?:(?!connection:|keep-alive:|transfer-encoding:|content-length:)[\w-]+: [\t -~\x80-\xff]*\r\n)*`;
/** This matches a valid head as `node:http` writes it, with the length that its application set or that Node added. */
const USUAL_HEAD = new RegExp(
  String.raw`^(HTTP/1\.1 (?!204|304)[2-5]\d\d [ -~]*\r\n${PLAIN_HEADERS}(?:content-length: (\d+)\r\n${PLAIN_HEADERS})?)` +
    String.raw`connection: keep-alive\r\n(?:keep-alive: timeout=\d+\r\n)?(content-length: (\d+)\r\n)?\r\n`,
  'i',
);

let dated = { second: 0, headEnd: '' };

export function encodeJsonHead(bytes: number, nowMs: number): string {
  const second = Math.floor(nowMs / 1000);
  if (second !== dated.second)
    dated = { second, headEnd: `Date: ${new Date(nowMs).toUTCString()}\r\n${HEAD_END}` };
  return `HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: ${bytes}\r\n${dated.headEnd}`;
}

/** Cuts a worker's whole response, unless its head is an unusual one or does not state the body's length exactly once. */
export function splitUsualResponse(text: string): { head: string; body: string } | undefined {
  const match = USUAL_HEAD.exec(text);
  if (!match) return undefined;
  const { 0: whole, 1: start, 2: set, 3: addedLine = '', 4: added } = match;
  const body = text.slice(whole.length);
  if ((set && added) || Number(set ?? added) !== body.length) return undefined;
  return { head: start + addedLine + HEAD_END, body };
}

/** Tells whether a response has nothing of its own to add to a head. */
export function takesHead(response: ServerResponse): boolean {
  return response.shouldKeepAlive && !response.headersSent && response.getHeaderNames().length === 0;
}

/** Node has no public way to take a head as text. It keeps its own in this field, and sends that with the body. */
export function setHead(response: ServerResponse & { _header?: string }, head: string): void {
  response._header = head;
}
