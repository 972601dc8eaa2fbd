import { BodyKind, readTarget, type RequestText, splitHead, toHeaders } from '../model/http-text.ts';
import type { ClientSocket } from '../model/messages.ts';
import type { HttpIo } from './http-io.ts';

/** Makes the Fetch API's view of a request. */
export function toWebRequest(
  { bodyKind, message }: RequestText,
  { isEncrypted }: ClientSocket,
  io: HttpIo,
  signal: AbortSignal,
): Request {
  const { verb, url } = readTarget(message);
  const { rawHeaders, body: whole } = splitHead(message);
  const headers = toHeaders(rawHeaders);
  const scheme = isEncrypted ? 'https' : 'http';
  const host = URL.parse(`${scheme}://${headers.get('host') ?? ''}`)?.host ?? 'localhost';
  // The path is joined as text, since resolving `//other.example/` against a base would change the host.
  const href = url.startsWith('/') ? `${scheme}://${host}${url}` : (URL.parse(url) ?? `${scheme}://${host}/`);
  const init = { method: verb, headers, signal };
  if (verb === 'GET' || verb === 'HEAD' || bodyKind === BodyKind.upgrade) return new Request(href, init);
  const body =
    bodyKind === BodyKind.whole ? Buffer.from(whole, 'latin1') : ReadableStream.from(io.readBody());
  return new Request(href, { ...init, body, duplex: 'half' });
}
