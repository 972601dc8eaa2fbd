// An HTTP request or response crosses threads as one string of latin1 text, which is copied as fast as bytes are and
// costs far less than an object. Node's server has parsed and checked the request, so its lines need only be cut apart.
import { type IncomingMessage, STATUS_CODES } from 'node:http';

const CRLF = '\r\n';
const HEAD_END = '\r\n\r\n';
const RESPONSE_START = 'HTTP/1.1 ';
const STATUS_END = RESPONSE_START.length + 3;

/** This says how a request's body reaches the worker. All but a whole one come in items, as the worker asks. */
export const BodyKind = { whole: 'W', sized: 'S', chunked: 'C', upgrade: 'U' } as const;
export type BodyKind = (typeof BodyKind)[keyof typeof BodyKind];

export interface RequestText {
  readonly bodyKind: BodyKind;
  /** These are the params that a route takes from the URL. A request for an application has none. */
  readonly paramsJson: string;
  /** This is the request as HTTP/1 writes it: the head, and then the body if that is whole. */
  readonly message: string;
}

export interface Head {
  readonly firstLine: string;
  /** Names and values alternate. */
  readonly rawHeaders: string[];
  readonly body: string;
}

/** Writes a request's head. A whole body follows it directly. `omitted` has lower-case names of headers. */
export function encodeRequestHead(
  {
    method,
    url,
    httpVersion,
    rawHeaders,
  }: Pick<IncomingMessage, 'method' | 'url' | 'httpVersion' | 'rawHeaders'>,
  { bodyKind, paramsJson }: Omit<RequestText, 'message'>,
  omitted: readonly string[],
): string {
  let text = `${bodyKind}${paramsJson}\n${method} ${url} HTTP/${httpVersion}${CRLF}`;
  for (let at = 0; at < rawHeaders.length; at += 2) {
    const name = rawHeaders[at]!;
    if (omitted.length === 0 || !omitted.includes(name.toLowerCase()))
      text += `${name}: ${rawHeaders[at + 1]}${CRLF}`;
  }
  return text + CRLF;
}

export function decodeRequest(text: string): RequestText {
  const paramsEnd = text.indexOf('\n');
  return {
    bodyKind: text[0] as BodyKind,
    paramsJson: text.slice(1, paramsEnd),
    message: text.slice(paramsEnd + 1),
  };
}

export function readTarget(message: string): { readonly verb: string; readonly url: string } {
  const verbEnd = message.indexOf(' ');
  return {
    verb: message.slice(0, verbEnd),
    url: message.slice(verbEnd + 1, message.indexOf(' ', verbEnd + 1)),
  };
}

/** Cuts a request or a response. It throws on a malformed head, which an application can write to its socket. */
export function splitHead(message: string): Head {
  const end = message.indexOf(HEAD_END);
  if (end < 0) throw new SyntaxError('its head has no end');
  const rawHeaders: string[] = [];
  const firstEnd = message.indexOf(CRLF);
  for (let start = firstEnd + CRLF.length; start < end;) {
    const colon = message.indexOf(':', start);
    const lineEnd = message.indexOf(CRLF, start);
    if (colon < 0 || colon > lineEnd) throw new SyntaxError('a header has no colon');
    const valueAt = colon + (message[colon + 1] === ' ' ? 2 : 1);
    rawHeaders.push(message.slice(start, colon), message.slice(valueAt, lineEnd));
    start = lineEnd + CRLF.length;
  }
  return { firstLine: message.slice(0, firstEnd), rawHeaders, body: message.slice(end + HEAD_END.length) };
}

export function toHeaders(rawHeaders: readonly string[]): Headers {
  const headers = new Headers();
  for (let at = 0; at < rawHeaders.length; at += 2) headers.append(rawHeaders[at]!, rawHeaders[at + 1]!);
  return headers;
}

/** Returns a request's headers by lower-case name. */
export function readHeaders(message: string): Record<string, string> {
  return Object.fromEntries(toHeaders(splitHead(message).rawHeaders));
}

/** Returns the request with these headers in place of any that have their lower-case names. */
export function replaceHeaders(message: string, headers: Readonly<Record<string, string>>): string {
  const end = message.indexOf(HEAD_END);
  const kept = message
    .slice(0, end)
    .split(CRLF)
    .filter((line) => !Object.hasOwn(headers, line.slice(0, line.indexOf(':')).toLowerCase()));
  const added = Object.entries(headers).map(([name, value]) => `${name}: ${value}`);
  return [...kept, ...added].join(CRLF) + message.slice(end);
}

export function encodeResponseHead(
  status: number,
  headers: Iterable<readonly [string, string | number]>,
  statusText = '',
): string {
  let text = `${RESPONSE_START}${status} ${statusText || (STATUS_CODES[status] ?? '')}${CRLF}`;
  for (const [name, value] of headers) text += `${name}: ${value}${CRLF}`;
  return text + CRLF;
}

/** Returns the status that a response begins with, or 0 for any other text. No JSON begins as a response does. */
export function readStatus(text: string): number {
  return text.startsWith(RESPONSE_START) ? Number(text.slice(RESPONSE_START.length, STATUS_END)) : 0;
}

export function readStatusText(firstLine: string): string {
  return firstLine.slice(STATUS_END + 1);
}
